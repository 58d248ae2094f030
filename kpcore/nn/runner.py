"""Runs an imported model on named inputs, through plans that it keeps for the next call."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kpcore.compiler.sizes import clamp, power_of_two_above, round_up
from kpcore.graph.value import Array, Value, ancestry
from kpcore.nn import feeds
from kpcore.nn.network import Network, Structure
from kpcore.onnx.operators.limits import require_size
from kpcore.onnx.operators.lowering import computed, stored
from kpcore.onnx.operators.program import Program
from kpcore.onnx.operators.rows import Batch, batch_choices
from kpcore.onnx.operators.split import Split
from kpcore.onnx.operators.tensor import EXACT, FLOAT, Tensor, is_exact, known, resized
from kpcore.runtime.backends import Backend
from kpcore.runtime.cache import MOST_ROUTES, PlanCache, Wanted
from kpcore.runtime.inference import Inference
from kpcore.runtime.passes import Cost, Ready, prepare

MOST_PLANS = 24
HELD_WEIGHTS = 1 << 27
"""Each plan has its own copy of the weights, so a large model keeps fewer."""
FEWEST_SHARED = 2
"""Up to this many rows get a plan of their own, since a batch of one may lose its axis."""
NO_WORK = Backend("cpu", "numpy, because none of the model's nodes is work for a GPU.")
INEXACT = Backend(
    "cpu", f"numpy, because an integer overflowed or passed {EXACT:,}, or a NaN had to be sorted."
)


@dataclass(frozen=True)
class _Plan:
    split: Split
    ready: Ready
    input_axes: Mapping[str, int]
    """Where the rows are. Without any, it fits exactly one set of shapes."""


_Result = tuple[dict[str, Array], Backend]


class Runner:
    """For one structure. Any number of threads may call it, and a copy of it starts empty."""

    def __init__(self, structure: Structure) -> None:
        assert isinstance(structure.source, Program)
        self.structure, self._program = structure, structure.source
        self.inference: Inference | None = None
        """What served the latest call."""
        self._ports = {port.name: port for port in self._program.inputs}
        self._real = {port.name for port in self._program.real_inputs}
        self._settings: tuple[str, ...] = ()
        """The inputs whose numbers decide shapes."""
        count = sum(map(math.prod, structure.parameters.values()))
        self._cache = PlanCache[_Plan](clamp(HELD_WEIGHTS // (count + 1), 3, MOST_PLANS))
        self._entangled: set[Hashable] = set()
        """The routes whose rows turned out to depend on each other."""
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, (self.structure,)

    def run(self, network: Network, given: Mapping[str, ArrayLike], device: object) -> _Result:
        if type(given) is not dict or not self._real <= given.keys() <= self._ports.keys():
            feeds.require_names(given, self._program.inputs, self._program.real_inputs)
        arrays = {name: feeds.as_input(data, self._ports[name]) for name, data in given.items()}
        shapes = str(device), *arrays, *[array.shape for array in arrays.values()]
        use = functools.partial(self._through, network, arrays)
        if result := self._cache.run((shapes, self._numbers(arrays)), use):
            return result
        for name, array in arrays.items():
            feeds.require_shape(array, self._ports[name])
        with self._lock:
            route, result = self._start(self._filled(arrays), device, use)
            self._cache.add_route((shapes, self._numbers(arrays)), self._cache.routes.get(route))
        return result

    def _numbers(self, arrays: Mapping[str, Array]) -> tuple[bytes, ...]:
        return tuple([arrays[name].tobytes() for name in self._settings])

    def _filled(self, arrays: Mapping[str, Array]) -> Mapping[str, Array]:
        """With zeros for the dummies that were left out, as many as the first input has rows."""
        if len(arrays) == len(self._ports):
            return arrays
        rows, filled = (*arrays[self._program.real_inputs[0].name].shape, 1)[0], dict(arrays)
        for name, dtype, shape in self._program.inputs:
            if name not in arrays:
                lengths = [rows if isinstance(n, str) else n for n in shape or ()]
                require_size(lengths)
                filled[name] = np.zeros(lengths, dtype)
        return filled

    def _through(self, network: Network, given: Mapping[str, Array], plan: _Plan) -> _Result:
        arrays, ready, results = self._filled(given), plan.ready, list[Array]()
        sound = ready.runner is None or all(is_exact(arrays[name]) for name in plan.split.sent)
        if isinstance(ready.runner, Inference) and sound:
            results = self._on_device(plan, ready.runner, network, arrays)
            sound = not (plan.split.may_be_inexact and results.pop().any())
        if sound:
            found = plan.split.finish(results, arrays, network.weights)
            return found, ready.backend
        tensors = stored(self._program, {**self.structure.constants, **network.weights})
        tensors |= {name: known(array) for name, array in arrays.items()}
        return computed(self._program.runnable, tensors, self._program.outputs), INEXACT

    def _on_device(
        self, plan: _Plan, inference: Inference, network: Network, arrays: Mapping[str, Array]
    ) -> list[Array]:
        ready, axes = plan.ready, plan.input_axes
        sent = {name: _floats(arrays[name]) for name in plan.split.sent}
        with ready.lock:
            self.inference = inference
            ready.hold(network.weights)
            if not axes:
                return inference.run(sent)
            rows = {name: _rows_first(sent.pop(name), axes[name]) for name in axes if name in sent}
            if sent:
                inference.set(sent)
            count = len(next(iter(rows.values())))
            if count == ready.rows:
                return inference.run(rows)
            if not plan.split.may_be_inexact:
                return inference.run_rows(rows)
            # Padding that is left over from an earlier call could flag the result as inexact.
            whole = round_up(count, ready.rows)
            rows = {name: np.resize(x, (whole, *x.shape[1:])) for name, x in rows.items()}
            return [result[:count] for result in inference.run_rows(rows)]

    def _start(
        self, arrays: Mapping[str, Array], device: object, use: Callable[[_Plan], _Result]
    ) -> tuple[Hashable, _Result]:
        """One plan serves all batches up to a power of two, if the rows are independent.

        It returns that plan's route, and the result of the call.
        """
        shapes = {name: array.shape for name, array in arrays.items() if name in self._real}
        free = {name: shape for name, shape in shapes.items() if name not in self._settings}
        for axes in [*batch_choices(self._program, free), {}]:
            rows = max((shapes[name][axis] for name, axis in axes.items()), default=1)
            if axes and rows <= FEWEST_SHARED:
                continue
            size = power_of_two_above(rows)
            rounded = shapes | {name: resized(shapes[name], at, size) for name, at in axes.items()}
            route = str(device), *sorted(rounded.items()), *axes.items(), self._numbers(arrays)
            if route in self._entangled:
                continue
            if result := self._cache.run(route, use):
                return route, result
            batch = self._batch(arrays, axes)
            if found := (batch.lowered(rows).settings & self._real) - {*self._settings}:
                self._settings = (*self._settings, *found)
                return self._start(arrays, device, use)
            if wanted := _wanted(batch, size, route):
                return route, self._cache.start(route, device, wanted, use)
            if len(self._entangled) >= MOST_ROUTES:
                self._entangled.clear()
            self._entangled.add(route)
        raise AssertionError("A plan without a batch always exists.")

    def _batch(self, arrays: Mapping[str, Array], axes: Mapping[str, int]) -> Batch:
        settings: dict[str, Tensor] = {name: known(arrays[name].copy()) for name in self._settings}
        # A dummy is only ever handed back, so its shape does not matter.
        shapes = {name: array.shape if name in self._real else () for name, array in arrays.items()}
        return Batch(self._program, self.structure.tensors() | settings, shapes, axes)


def _wanted(batch: Batch, size: int, route: Hashable) -> Wanted[_Plan] | None:
    axes: Mapping[str, int] | None = {}
    if batch.axes:
        axes = batch.result_axes([port.name for port in batch.program.outputs], size)
        if not axes:
            return None
    split = Split.of(batch, size, axes or {})
    if not split.values:
        idle = _Plan(split, Ready(None, NO_WORK, size), {})
        return Wanted(lambda _: route, lambda _: idle, 0.0, is_timed=False)

    def build(rows: int) -> list[Value]:
        nonlocal split
        split = split if rows == split.rows else Split.of(batch, rows, axes or {})
        require_size(max(ancestry(split.values), key=lambda value: value.size).shape)
        return split.values

    def plan_on(backend: Backend) -> _Plan:
        wanted = range(min(FEWEST_SHARED, size), size + 1)
        ready = prepare(build, cost.most_rows(backend), wanted, backend, weights=batch.fixed)
        return _Plan(split, ready, batch.axes)

    cost = Cost.of(split.values, batch.shapes, size)
    return Wanted(lambda _: route, plan_on, size * cost.gain)


def _floats(array: Array) -> Array:
    if array.dtype == FLOAT:
        return array
    with np.errstate(all="ignore"):
        return array.astype(FLOAT)


def _rows_first(array: Array, axis: int) -> Array:
    return np.moveaxis(array, axis, 0) if axis else array
