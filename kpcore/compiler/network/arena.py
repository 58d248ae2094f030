"""One buffer for a plan's tensors: lasting ones first, and then shared scratch space.

Only large weights lie outside it, in buffers that plans can share.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kpcore.compiler.format import Contents, Dispatch
from kpcore.compiler.network.kernels import ARENA, ZEROS, Launch
from kpcore.compiler.network.lowering import lower
from kpcore.compiler.network.scratch import end_of, packed
from kpcore.compiler.network.splitting import split
from kpcore.compiler.network.views import Block, View
from kpcore.compiler.network.weights import Weights
from kpcore.compiler.ports import TYPES, Place, Port, Role
from kpcore.compiler.sizes import round_up
from kpcore.compiler.target import Target
from kpcore.errors import OutOfMemoryError
from kpcore.graph.value import OPERATORS, Array, Shape, Value, ancestry, variable, variables_in

ALIGNMENT = 4
QUAD_BYTES = 16


class Arena:
    """Reserve and lower all that the plan needs, and only then schedule its programs.

    Its first `taken` bytes are left to another plan's programs.
    """

    def __init__(self, target: Target, taken: int = 0) -> None:
        self.views: dict[str, View] = {}
        """Of the tensors that have names."""
        self.ports: dict[str, Port] = {}
        self._target = target
        self._lasting = self._size = round_up(max(taken // 4, ZEROS.size), ALIGNMENT)
        self._held: dict[bytes, Block] = {}
        self.shared: dict[str, int] = {}
        """The bytes of each buffer that holds weights."""
        self._weights: dict[str, Weights] = {}
        self._pieces: dict[str, dict[str, int]] = {}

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

    def port(
        self, name: str, role: Role, shape: Shape, view: View | None = None, **details: Any
    ) -> Value:
        """Name a tensor, in new room or in `view`. It returns the tensor as a variable."""
        view = self.views[name] = view or self.reserve(shape)
        self.ports[name] = Port.at(role, shape, ARENA, 4 * view.offset, **details)
        return variable(name, shape)

    def weights(self, name: str, shape: Shape, type: str, together: int = 1) -> None:
        """Name a tensor that has buffers of its own, each with a multiple of `together` rows."""
        row_bytes = math.prod(shape[1:]) * TYPES[type].itemsize
        most = self._target.buffer_bytes // QUAD_BYTES * QUAD_BYTES // row_bytes
        step = shape[0] if shape[0] <= most else most // together * together
        if not step:
            raise self._too_large(together * row_bytes)
        tops = range(0, shape[0], step)
        places = [Place(f"{name} from {top}", 0, min(step, shape[0] - top)) for top in tops]
        self.ports[name] = Port(Role.PARAMETER, shape, tuple(places), type)
        for buffer, _, rows in places:
            self.shared[buffer] = round_up(rows * row_bytes, QUAD_BYTES)
            view = View.dense((rows, *shape[1:]), Block(rows * math.prod(shape[1:]), 0))
            self._weights[buffer if len(places) > 1 else name] = Weights(buffer, type, view)
        if len(places) > 1:
            self._pieces[name] = {buffer: rows for buffer, _, rows in places}

    def assign(self, values: Mapping[str, Value]) -> list[Launch]:
        """Compute each value into the port of its name, which the values may depend on."""
        read = ancestry(values.values())
        names = variables_in(read)
        # A launch cannot write over what a later one reads, so such results wait in a place apart.
        waiting = (n for n in values if n in names and not _is_update(values, n, read))
        apart = {name: self.reserve(values[name].shape) for name in waiting}
        places = self.views | apart
        launches = self.lower([(value, places[name]) for name, value in values.items()], self.views)
        copies = [(variable(name, view.shape), self.views[name]) for name, view in apart.items()]
        return launches + (self.lower(copies, apart) if copies else [])

    def lower(
        self, outputs: Sequence[tuple[Value, View]], variables: Mapping[str, View]
    ) -> list[Launch]:
        if self._pieces:
            values, places = zip(*outputs, strict=True)
            outputs = list(zip(split(values, self._pieces), places, strict=True))
        return lower(outputs, {**variables, **self._weights}, self._hold, self._target)

    def schedule(self, launches: Sequence[Launch]) -> tuple[Dispatch, ...]:
        return tuple(launch.dispatch() for launch in self.order(launches))

    def order(self, launches: Sequence[Launch]) -> list[Launch]:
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
        lives: dict[Block, range] = {}
        for index, wave in enumerate(waves):
            for block in (view.block for launch in wave for view in launch.writes):
                if block.offset is None:
                    lives.setdefault(block, range(index, last[block] + 1))
        offsets = packed(lives, ALIGNMENT)
        self._grow(self._lasting + end_of(offsets))
        for block, offset in offsets.items():
            block.offset = self._lasting + offset
        # Small launches that went first would keep a large one from spreading evenly.
        return [launch for wave in waves for launch in sorted(wave, key=_size, reverse=True)]

    def _hold(self, data: Array) -> View:
        key = np.asarray(data, "<f4").tobytes()
        if key not in self._held:
            self._held[key] = self.reserve(data.shape).block
        return View.dense(data.shape, self._held[key])

    def _grow(self, size: int) -> None:
        self._size = max(self._size, size)
        if self.bytes > self._target.buffer_bytes:
            raise self._too_large(self.bytes)

    def _too_large(self, needed: int) -> OutOfMemoryError:
        return OutOfMemoryError(
            f"The network needs a buffer of at least {needed >> 20:,} MiB, and the device "
            f"allows {self._target.buffer_bytes >> 20:,}. Use smaller batches or layers."
        )


def _size(launch: Launch) -> int:
    return max(launch.operations, sum(view.size for view in launch.writes))


def _is_update(values: Mapping[str, Value], name: str, order: Sequence[Value]) -> bool:
    """Whether a variable is read only element by element, and only for its own next value."""
    new = values[name]
    old = {v for v in order if v.op == "variable" and v.attributes["name"] == name}
    for value in order:
        if value is not new and not old.isdisjoint(value.inputs):
            old.add(value)
    others = {value for key, value in values.items() if key != name}
    steps = (value for value in (*old, new) if value.inputs)
    is_elementwise = all(OPERATORS[v.op].kernel == "map" and v.shape == new.shape for v in steps)
    return is_elementwise and others.isdisjoint({*old, new})


def _waves(launches: Sequence[Launch]) -> list[list[Launch]]:
    """Each launch goes in the first wave after all those whose memory it must wait for."""
    waves: defaultdict[int, list[Launch]] = defaultdict(list)
    # What has no place yet gets a range of its own, below zero.
    unplaced: dict[Block | str, tuple[int, int]] = {}

    def extent(item: View | str) -> tuple[int, int]:
        if isinstance(item, View) and item.block.offset is not None:
            return item.span
        key = item.block if isinstance(item, View) else item
        return unplaced.setdefault(key, (-len(unplaced) - 1, -len(unplaced)))

    uses = [
        [
            *((*extent(view), False) for view in launch.sources),
            *((*extent(view), True) for view in launch.writes),
            *((*extent(name), name in launch.changes) for name in launch.buffers),
        ]
        for launch in launches
    ]
    starts, ends, writes = np.array([use for own in uses for use in own], np.int64).reshape(-1, 3).T
    after, done = np.zeros(len(starts), np.int64), 0
    for launch, own in zip(launches, uses, strict=True):
        old, new = slice(done), slice(done, done := done + len(own))
        overlap = (starts[old] < ends[new, None]) & (starts[new, None] < ends[old])
        wave = int((overlap * (writes[old] | writes[new, None]) * after[old]).max(initial=0))
        waves[wave].append(launch)
        after[new] = wave + 1
    return [waves[index] for index in range(len(waves))]
