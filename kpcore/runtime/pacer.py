"""Cuts work into slices that each take no more than a budget of device time."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Hashable
from functools import partial
from typing import Any, TypeAlias

from numpy.typing import NDArray

from kpcore.compiler.format import Plan
from kpcore.compiler.sizes import clamp
from kpcore.runtime.executor import MOST_REPEATS, Executor

Sliced: TypeAlias = Generator[None, None, None]
"""Work that yields at the end of each slice."""

# Operating systems reset a GPU whose submission takes about two seconds.
LONGEST_SUBMISSION = 0.1
# Left over for the short reads between submissions, and for costs that rise.
HEADROOM = 0.9
FIRST_REPEATS = 4


class Pacer:
    """Predicts each piece of work from the last of its kind, and pauses before it would overrun."""

    def __init__(self, plan: Plan, executor: Executor, budget_seconds: float = math.inf) -> None:
        self.budget_seconds = budget_seconds
        self._plan = plan
        self._executor = executor
        self._costs: dict[Hashable, float] = {}
        self._slice_began = 0.0
        self._repeats = 0

    def write(self, buffer: str, data: NDArray[Any], offset: int = 0) -> Sliced:
        kind = ("write", data.nbytes.bit_length())
        yield from self._do(kind, partial(self._executor.write, buffer, data, offset))

    def run(self, program: str, most: int = 1) -> Generator[None, None, int]:
        """Run a program at least once, and up to `most` times if they fit in one submission.

        It returns how many times that was.
        """
        cost = self._costs.get(program, math.inf)
        if cost > min(self.budget_seconds / 4, LONGEST_SUBMISSION):
            began = self._executor.busy_seconds
            for index, dispatch in enumerate(self._plan.programs[program]):
                yield from self._do(
                    dispatch.kernel, partial(self._executor.run_dispatch, program, index)
                )
            self._costs[program] = self._executor.busy_seconds - began
            return 1
        yield from self._make_room(cost)
        # Staking half of what is left keeps the slice within budget if the device slows twofold.
        room = min(self._left() / 2, LONGEST_SUBMISSION)
        # Recording a repeat costs the host more than running it, so long submissions come late.
        earned = clamp(self._repeats // 8, FIRST_REPEATS, MOST_REPEATS)
        repeats = max(1, min(most, earned, int(room / max(cost, 1e-7))))
        self._repeats += repeats
        self._costs[program] = self._time(partial(self._executor.run, program, repeats)) / repeats
        return repeats

    def has_room(self, program: str) -> bool:
        """Whether another run of a program would begin in this slice."""
        return self._left() >= max(self._costs.get(program, math.inf), self.budget_seconds / 10)

    def begin_slice(self) -> None:
        self._slice_began = self._executor.busy_seconds

    def _do(self, kind: Hashable, work: Callable[[], None]) -> Sliced:
        yield from self._make_room(self._costs.get(kind, self.budget_seconds / 4))
        self._costs[kind] = self._time(work)

    def _make_room(self, cost: float) -> Sliced:
        used = self._executor.busy_seconds > self._slice_began
        if used and self._left() < max(cost, self.budget_seconds / 10):
            yield
            self.begin_slice()

    def _left(self) -> float:
        return HEADROOM * self.budget_seconds - (self._executor.busy_seconds - self._slice_began)

    def _time(self, work: Callable[[], None]) -> float:
        began = self._executor.busy_seconds
        work()
        return self._executor.busy_seconds - began
