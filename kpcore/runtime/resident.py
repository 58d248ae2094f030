"""A graph that stays on one GPU. Each run is a single submission, transfers included."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kpcore.graph.value import Array, Shape, Value, ancestry
from kpcore.plan.format import Span
from kpcore.plan.network.inference import compile_inference
from kpcore.plan.network.kernels import ARENA
from kpcore.runtime.backends import Backend
from kpcore.vk.device import Batch


@dataclass(frozen=True)
class _Lane:
    """A submission with host memory of its own, which is valid only while `batch` lives."""

    batch: Batch
    inputs: Mapping[str, Array]
    outputs: Sequence[Array]


class Resident:
    def __init__(self, outputs: Sequence[Value], backend: Backend) -> None:
        self._plan = compile_inference(outputs, backend.target)
        self._executor = backend.load_on_gpu(self._plan)
        self._results = [value.shape for value in outputs]
        self._shapes = {
            value.attributes["name"]: value.shape
            for value in ancestry(outputs)
            if value.op == "variable"
        }
        self._lanes: dict[tuple[object, ...], _Lane] = {}

    def set(self, tensors: Mapping[str, Array]) -> None:
        for name in tensors.keys() & self._shapes.keys():
            data = np.asarray(tensors[name], np.float32)
            self._executor.write(ARENA, data, self._plan.variables[name])

    def run(self, inputs: Mapping[str, Array]) -> list[Array]:
        lane = self._lane(0, inputs)
        for name, window in lane.inputs.items():
            window[...] = inputs[name]
        lane.batch.start()
        lane.batch.wait_eagerly()
        return [window.copy() for window in lane.outputs]

    def run_rows(self, inputs: Mapping[str, Array]) -> list[Array]:
        """In passes. The host copies the next pass's rows while the device works on this one."""
        count, size = len(next(iter(inputs.values()))), self._results[0][0]
        if count == size:
            return self.run(inputs)
        results = [np.empty((count, *shape[1:]), np.float32) for shape in self._results]
        running: list[tuple[_Lane, int]] = []
        for index, top in enumerate(range(0, count, size)):
            lane = self._lane(index % 2, inputs)
            for name, window in lane.inputs.items():
                window[: count - top] = inputs[name][top : top + size]
            lane.batch.start()
            running.append((lane, top))
            while len(running) > (top + size < count):
                lane, first = running.pop(0)
                lane.batch.wait_eagerly()
                for result, window in zip(results, lane.outputs, strict=True):
                    result[first : first + size] = window[: count - first]
        return results

    def _lane(self, index: int, inputs: Mapping[str, Array]) -> _Lane:
        key = (index, *inputs)
        if key not in self._lanes:
            names = [name for name in inputs if name in self._shapes]
            shapes = [*(self._shapes[name] for name in names), *self._results]
            offsets = [*(self._plan.variables[name] for name in names), *self._plan.outputs]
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


def _floats(window: Array, shape: Shape) -> Array:
    return window.view(np.float32).reshape(shape)
