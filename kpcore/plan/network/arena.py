"""One buffer for all of a plan's tensors: lasting ones first, and then shared scratch space."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from kpcore.errors import OutOfMemoryError
from kpcore.graph.value import Array, Shape, Value
from kpcore.plan.format import Contents, Dispatch
from kpcore.plan.network.kernels import ARENA, Launch
from kpcore.plan.network.lowering import lower
from kpcore.plan.network.views import Block, View
from kpcore.plan.sizes import round_up
from kpcore.plan.target import Target

ALIGNMENT = 4


class Arena:
    """Reserve and lower all that the plan needs, and only then schedule its programs."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._lasting = self._size = 0
        self._held: dict[bytes, Block] = {}

    @property
    def bytes(self) -> int:
        return 4 * self._size

    @property
    def contents(self) -> tuple[Contents, ...]:
        return tuple(
            Contents(ARENA, 4 * (block.offset or 0), data) for data, block in self._held.items()
        )

    def reserve(self, shape: Shape) -> View:
        block = Block(math.prod(shape), self._lasting)
        self._lasting += round_up(block.size, ALIGNMENT)
        self._grow(self._lasting)
        return View.dense(shape, block)

    def lower(
        self, outputs: Sequence[tuple[Value, View]], variables: Mapping[str, View]
    ) -> list[Launch]:
        return lower(outputs, variables, self._hold, self._target)

    def schedule(self, launches: Sequence[Launch]) -> tuple[Dispatch, ...]:
        """Order the launches in waves, and give each temporary a place for as long as it lives.

        Nothing in a wave depends on, or shares a temporary's memory with, anything else in it. So
        barriers fall only between waves.
        """
        waves = _waves(launches)
        last = {
            view.block: index
            for index, wave in enumerate(waves)
            for launch in wave
            for view in (*launch.sources, *launch.writes)
        }
        live: list[Block] = []
        for index, wave in enumerate(waves):
            live = [block for block in live if last[block] >= index]
            for view in (view for launch in wave for view in launch.writes):
                if view.block.offset is None:
                    view.block.offset = self._first_gap(live, view.block.size)
                    live.append(view.block)
        return tuple(launch.dispatch() for wave in waves for launch in wave)

    def _hold(self, data: Array) -> View:
        key = np.asarray(data, "<f4").tobytes()
        if key not in self._held:
            self._held[key] = self.reserve(data.shape).block
        return View.dense(data.shape, self._held[key])

    def _first_gap(self, live: Sequence[Block], size: int) -> int:
        start = self._lasting
        for offset, taken in sorted((block.offset or 0, block.size) for block in live):
            if offset - start >= size:
                break
            start = round_up(offset + taken, ALIGNMENT)
        self._grow(start + size)
        return start

    def _grow(self, size: int) -> None:
        self._size = max(self._size, size)
        if self.bytes > self._target.buffer_bytes:
            raise OutOfMemoryError(
                f"The network needs a buffer of at least {self.bytes >> 20:,} MiB, and the device "
                f"allows {self._target.buffer_bytes >> 20:,}. Use smaller batches or layers."
            )


def _waves(launches: Sequence[Launch]) -> list[list[Launch]]:
    """Each launch goes in the first wave after all those whose memory it must wait for."""
    waves: defaultdict[int, list[Launch]] = defaultdict(list)
    uses: list[tuple[int, Block | str | tuple[int, int], bool]] = []
    for launch in launches:
        own = [(_extent(view), False) for view in launch.sources]
        own += [(_extent(view), True) for view in launch.writes]
        own += [(name, name in launch.changes) for name in launch.buffers]
        wave = 1 + max(
            (
                earlier
                for earlier, old, wrote in uses
                for new, writes in own
                if (wrote or writes) and _overlap(old, new)
            ),
            default=-1,
        )
        waves[wave].append(launch)
        uses += [(wave, extent, writes) for extent, writes in own]
    return [waves[index] for index in range(len(waves))]


def _extent(view: View) -> Block | str | tuple[int, int]:
    return view.block if view.block.offset is None else view.span


def _overlap(a: object, b: object) -> bool:
    if isinstance(a, tuple) and isinstance(b, tuple):
        return bool(a[0] < b[1] and b[0] < a[1])
    return a == b
