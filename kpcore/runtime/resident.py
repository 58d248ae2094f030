"""A graph that stays on one GPU. Each run is a single submission, transfers included."""

from __future__ import annotations

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from kpcore.compiler.format import Plan, Span
from kpcore.compiler.network.inference import output_port
from kpcore.compiler.network.kernels import ARENA
from kpcore.compiler.sizes import divide_up
from kpcore.graph.value import Array, Shape, Value, variables_in
from kpcore.runtime.backends import Backend
from kpcore.runtime.profile import Profile
from kpcore.vk.device import Batch

SHARED_BYTES = 1 << 19 if (os.cpu_count() or 1) > 2 else math.inf
"""Passes this large are worth waking a second thread for, which copies half of them."""
SHARED_PASSES = 4

_helper = ThreadPoolExecutor(1, "kpcore-copy")


@dataclass(frozen=True)
class _Lane:
    """A submission with host memory of its own, which is valid only while `batch` lives."""

    batch: Batch
    inputs: Mapping[str, Array]
    outputs: Sequence[Array]


class Resident:
    """It fetches the outputs that have ports of their own. The rest are carried."""

    def __init__(self, outputs: Sequence[Value], plan: Plan, backend: Backend) -> None:
        self._plan = plan
        self._backend, self._executor = backend, backend.load_on_gpu(plan, shares=True)
        self._fetched = [index for index in range(len(outputs)) if output_port(index) in plan.ports]
        self._results = [outputs[index].shape for index in self._fetched]
        self._shapes = {name: value.shape for name, value in variables_in(outputs).items()}
        self._lanes: dict[tuple[object, ...], _Lane] = {}

    def set(self, tensors: Mapping[str, Array]) -> None:
        """An array of large weights must never change, since other plans may share its copy."""
        names, ports = tensors.keys() & self._shapes.keys(), self._plan.ports
        large = {n: tensors[n] for n in names if ports[n].places[0].buffer in self._plan.shared}
        if large:
            lanes, self._lanes = self._lanes, {}
            if not self._executor.hold(large):
                self._lanes = lanes
        for name in names - large.keys():
            data = np.asarray(tensors[name], np.float32)
            self._executor.write(ARENA, data, self._offset(name))

    def get(self, name: str) -> Array:
        shape = self._shapes[name]
        data = self._executor.read(ARENA, np.float32, math.prod(shape), self._offset(name))
        return data.reshape(shape)

    def record(self, inputs: Collection[str]) -> None:
        self._lane(0, inputs)

    def run(self, inputs: Mapping[str, Array]) -> list[Array]:
        lane = self._lane(0, inputs)
        for name, window in lane.inputs.items():
            window[...] = inputs[name]
        lane.batch.start()
        lane.batch.wait_eagerly()
        return [window.copy() for window in lane.outputs]

    def run_rows(self, inputs: Mapping[str, Array]) -> list[Array]:
        """In passes. The host copies later passes' rows while the device works on this one."""
        count, size = len(next(iter(inputs.values()))), self._results[0][0]
        if count == size:
            return self.run(inputs)
        results = [np.empty((count, *shape[1:]), np.float32) for shape in self._results]
        is_shared = sum(data[:size].nbytes for data in inputs.values()) >= SHARED_BYTES
        together, tops = SHARED_PASSES if is_shared else 1, range(0, count, size)
        passes = [(self._lane(i % (2 * together), inputs), top) for i, top in enumerate(tops)]
        running: deque[tuple[_Lane, int]] = deque()

        def fill(some: Sequence[tuple[_Lane, int]]) -> None:
            for lane, top in some:
                for name, window in lane.inputs.items():
                    window[: count - top] = inputs[name][top : top + size]

        def start(some: Sequence[tuple[_Lane, int]]) -> None:
            for lane, top in some:
                lane.batch.start()
                running.append((lane, top))

        def finish_all_but(most: int) -> None:
            while len(running) > most:
                lane, top = running.popleft()
                lane.batch.wait_eagerly()
                for result, window in zip(results, lane.outputs, strict=True):
                    result[top : top + size] = window[: count - top]

        for first in range(0, len(passes), together):
            finish_all_but(together)
            group = passes[first : first + together]
            half = divide_up(len(group), 2)
            with _meanwhile(partial(fill, group[half:])) if group[half:] else nullcontext():
                for item in group[:half]:
                    fill([item])
                    start([item])
                finish_all_but(1 if group[half:] else len(running))
            start(group[half:])
        finish_all_but(0)
        return results

    def profile(self, rows: int) -> Profile:
        return Profile.of(self._executor, self._plan, "predict", self._backend, rows)

    def _offset(self, port: str) -> int:
        return self._plan.ports[port].places[0].offset

    def _lane(self, index: int, inputs: Collection[str]) -> _Lane:
        key = (index, *inputs)
        if key not in self._lanes:
            names = [name for name in inputs if name in self._shapes]
            shapes = [*(self._shapes[name] for name in names), *self._results]
            offsets = map(self._offset, [*names, *map(output_port, self._fetched)])
            spans = [
                Span(ARENA, offset, offset + 4 * math.prod(shape), writes=place < len(names))
                for place, (offset, shape) in enumerate(zip(offsets, shapes, strict=True))
            ]
            batch, windows = self._executor.round_trip("predict", spans)
            views = list(map(_floats, windows, shapes))
            self._lanes[key] = _Lane(
                batch, dict(zip(names, views, strict=False)), views[len(names) :]
            )
        lane = self._lanes[key]
        if lane.batch in lane.batch.device.running:  # An interrupt cut its last run short.
            lane.batch.wait()
        return lane


@contextmanager
def _meanwhile(work: Callable[[], None]) -> Iterator[None]:
    """Have `work` done by the end of the block: by the helper, unless that has not got to it."""
    pending, lock = [work], threading.Lock()

    def claim() -> None:
        with lock:
            if pending:
                pending[0]()
                pending.clear()

    with suppress(RuntimeError):  # No thread can start, as when Python is shutting down.
        _helper.submit(claim)
    try:
        yield
        claim()
    finally:
        with lock:
            pending.clear()


def _floats(window: Array, shape: Shape) -> Array:
    return window.view(np.float32).reshape(shape)
