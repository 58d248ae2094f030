"""The host's part in an update: feed the plan, replay it, and read back the policy."""

from __future__ import annotations

import math
from collections.abc import Generator, Mapping
from functools import partial
from typing import Any

from kpcore.compiler.network.control import HISTORY, Phase
from kpcore.compiler.network.training import CLIPPED_STEP
from kpcore.compiler.ports import TENSOR
from kpcore.compiler.rl.updates import Sizes
from kpcore.compiler.sizes import divide_up
from kpcore.errors import DivergenceError
from kpcore.graph.value import Array
from kpcore.rl.actor import products_for
from kpcore.rl.policy import Policy
from kpcore.rl.settings import Settings
from kpcore.rl.state import State
from kpcore.runtime.backends import Backend
from kpcore.runtime.fit import Fit
from kpcore.runtime.pacer import Sliced
from kpcore.runtime.session import Session

# What numpy takes for a step: in any case, and for each multiply-add of a decision.
NUMPY_STEP_SECONDS = 0.5e-3
NUMPY_WEIGHT_SECONDS = 0.15e-9
MOST_SETBACKS = 5
"""An update that makes the policy worse is dropped. So many in a row are an error."""
WORSE = (
    "Learning diverged: its updates make the policy worse, and have been dropped. The policy is as "
    "it was before them. Lower the learning rate."
)


def seconds_saved(state: State, sizes: Sizes) -> float:
    """On an epoch. It rests on sizes that never change, so Adam's state stays on one device."""
    steps = sizes.rows / sizes.batch
    products = sizes.rows * max(state.weights.size, products_for(state.design))
    return NUMPY_STEP_SECONDS * steps * sizes.steps + NUMPY_WEIGHT_SECONDS * products


class Updater:
    """Keeps one plan loaded from update to update, and with it the optimiser's state."""

    def __init__(self, policy: Policy, settings: Settings, imitates: bool) -> None:
        self.policy = policy
        self.sizes = settings.sizes(policy._state.design, imitates)
        self.session: Session | None = None
        self.setbacks = 0
        """The latest updates in a row that were dropped."""
        self._settings, self._imitates = settings, imitates

    def __reduce__(self) -> tuple[Any, ...]:
        return Updater, (self.policy, self._settings, self._imitates)

    def begin(
        self, given: Mapping[str, Array], rows: int, epochs: int, budget_ms: float | None
    ) -> Fit:
        """`given` is what to write to the plan's ports."""
        saved = seconds_saved(self.policy._state, self.sizes)
        return Fit(
            partial(_Update, self, given, rows, epochs), self.policy.device, saved, budget_ms
        )

    def session_on(self, backend: Backend) -> Session:
        session = self.session
        if session is None or session.backend.id != backend.id or session.executor.lost:
            plan = self._settings.compile(self.policy._state.design, self._imitates, backend.target)
            session = self.session = Session(plan, backend)
        return session


class _Update:
    def __init__(
        self,
        updater: Updater,
        given: Mapping[str, Array],
        rows: int,
        epochs: int,
        backend: Backend,
        budget_seconds: float,
    ) -> None:
        self.session = updater.session_on(backend)
        self.loss, self.iteration = math.nan, 0
        self._updater, self._given, self._epochs = updater, given, epochs
        self._rows = divide_up(rows, updater.sizes.steps)

    def slices(self) -> Sliced:
        policy, session = self._updater.policy, self.session
        old = policy._state
        tensors = {TENSOR + name: data for name, data in old.tensors.items()}
        # A cancelled update may have stopped in the middle of an epoch.
        start = {"rows": self._rows, "cursor": 0, "loss_sum": 0}
        yield from session.write_paced({**tensors, **self._given, **start})
        for _ in range(session.plan.sizes["chunks"]):
            yield from session.pacer.run("estimate")
        yield from session.pacer.run("prepare")
        yield from session.pacer.run("check")
        is_finite = yield from self._steps()
        yield from session.pacer.run("check")
        found = session.read("non_finite", "is_worse", *tensors)
        if not is_finite or found["non_finite"].item():
            raise DivergenceError(
                "The update diverged: its loss or its weights became NaN or infinite. The policy "
                "is as it was before. Lower the learning rate."
            )
        if found["is_worse"].item():
            self._updater.setbacks += 1
            if self._updater.setbacks >= MOST_SETBACKS:
                raise DivergenceError(WORSE)
            return
        self._updater.setbacks = 0
        policy._state = State.of(old.design, {name: found[TENSOR + name] for name in old.tensors})

    def publish(self) -> None:
        """Agents get an update whole or not at all, so `slices` hands it over at its end."""

    def abandon(self) -> None:
        self._updater.session = None

    def _steps(self) -> Generator[None, None, bool]:
        """Returns whether the loss stayed finite."""
        session, batch = self.session, self._updater.sizes.sequences
        first, done = session.read("epoch")["epoch"].item(), 0
        steps = self._epochs * divide_up(self._rows, batch)
        while done < steps:
            done += yield from session.pacer.run(CLIPPED_STEP, steps - done)
            found = session.read("phase", "epoch", "history")
            if found["phase"].item() != Phase.TRAINING:
                return False
            self.iteration = found["epoch"].item() - first
            if self.iteration:
                self.loss = float(found["history"][(first + self.iteration - 1) % HISTORY, 0])
        return True
