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
from kpcore.errors import DeviceError
from kpcore.graph.value import Array, Value, ancestry
from kpcore.nn import feeds
from kpcore.nn.network import Network, Structure
from kpcore.nn.passes import Cost, Ready, prepare
from kpcore.onnx.operators.limits import require_size
from kpcore.onnx.operators.lowering import computed, stored
from kpcore.onnx.operators.program import Program
from kpcore.onnx.operators.rows import Batch, batch_choices
from kpcore.onnx.operators.split import Split
from kpcore.onnx.operators.tensor import EXACT, FLOAT, Tensor, is_exact, known, resized
from kpcore.runtime import backends, trials
from kpcore.runtime.backends import Backend
from kpcore.runtime.inference import Inference

MOST_PLANS = 24
HELD_WEIGHTS = 1 << 27
"""Each plan has its own copy of the weights, so a large model keeps fewer."""
MOST_ROUTES = 4096
FEWEST_SHARED = 2
"""Up to this many rows get a plan of their own, since a batch of one may lose its axis."""
NO_WORK = Backend("cpu", "numpy, because none of the model's nodes is work for a GPU.")
INEXACT = Backend(
    "cpu", f"numpy, because an integer overflowed or passed {EXACT:,}, or a NaN had to be sorted."
)


@dataclass
class _Plan:
    split: Split
    ready: Ready[Inference] | None
    input_axes: Mapping[str, int]
    """Where the rows are. Without any, it fits exactly one set of shapes."""


_Chooser = Callable[[float, Callable[[Backend], _Plan]], _Plan]
"""From the seconds that a GPU should save, and a maker of plans, to the plan to keep."""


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
        self._most_plans = clamp(HELD_WEIGHTS // (count + 1), 3, MOST_PLANS)
        self._lock = threading.Lock()
        self._plans: dict[Hashable, _Plan | None] = {}
        self._routes: dict[Hashable, _Plan] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, (self.structure,)

    def run(
        self, network: Network, given: Mapping[str, ArrayLike], device: object
    ) -> tuple[dict[str, Array], Backend]:
        if type(given) is not dict or not self._real <= given.keys() <= self._ports.keys():
            feeds.require_names(given, self._program.inputs, self._program.real_inputs)
        arrays = {name: feeds.as_input(data, self._ports[name]) for name, data in given.items()}
        key = str(device), *arrays, *[array.shape for array in arrays.values()]
        if route := self._routes.get((key, self._numbers(arrays))):
            try:
                return self._through(route, network, arrays)
            except DeviceError:
                self._forget()
        for name, array in arrays.items():
            feeds.require_shape(array, self._ports[name])

        def choose(estimate: float, plan_on: Callable[[Backend], _Plan]) -> _Plan:
            made = functools.cache(plan_on)
            saved = trials.seconds_saved(
                device, estimate, lambda where: self._through(made(where), network, arrays)
            )
            return made(backends.choose(device, saved))

        def attempt(choose: _Chooser) -> tuple[dict[str, Array], Backend]:
            with self._lock:
                plan = self._plan(self._filled(arrays), str(device), choose)
                routes = self._routes if len(self._routes) < MOST_ROUTES else {}
                self._routes = routes | {(key, self._numbers(arrays)): plan}
            return self._through(plan, network, arrays)

        try:
            return attempt(choose)
        except DeviceError as error:
            self._forget()
            if device != "auto":
                raise
            fallback = Backend("cpu", f"numpy, because the GPU could not be used: {error}")
        return attempt(lambda _, plan_on: plan_on(fallback))

    def _forget(self) -> None:
        self._plans, self._routes = {}, {}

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

    def _through(
        self, plan: _Plan, network: Network, given: Mapping[str, Array]
    ) -> tuple[dict[str, Array], Backend]:
        arrays, ready, results = self._filled(given), plan.ready, list[Array]()
        sound = ready is None or all(is_exact(arrays[name]) for name in plan.split.sent)
        if ready is not None and sound:
            results = self._on_device(plan, ready, network, arrays)
            sound = not (plan.split.may_be_inexact and results.pop().any())
        if sound:
            found = plan.split.finish(results, arrays, network.weights)
            return found, NO_WORK if ready is None else ready.backend
        tensors = stored(self._program, {**self.structure.constants, **network.weights})
        tensors |= {name: known(array) for name, array in arrays.items()}
        return computed(self._program.runnable, tensors, self._program.outputs), INEXACT

    def _on_device(
        self, plan: _Plan, ready: Ready[Inference], network: Network, arrays: Mapping[str, Array]
    ) -> list[Array]:
        inference, axes = ready.runner, plan.input_axes
        sent = {name: _floats(arrays[name]) for name in plan.split.sent}
        with ready.lock:
            self.inference = inference
            if ready.holds is not network:
                ready.holds = None
                inference.set(network.weights)
                ready.holds = network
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

    def _plan(self, arrays: Mapping[str, Array], device: str, choose: _Chooser) -> _Plan:
        """One that serves all batches up to a power of two, if the rows are independent."""
        shapes = {name: array.shape for name, array in arrays.items() if name in self._real}
        free = {name: shape for name, shape in shapes.items() if name not in self._settings}
        for axes in [*batch_choices(self._program, free), {}]:
            rows = max((shapes[name][axis] for name, axis in axes.items()), default=1)
            if axes and rows <= FEWEST_SHARED:
                continue
            size = power_of_two_above(rows)
            rounded = shapes | {name: resized(shapes[name], at, size) for name, at in axes.items()}
            key = device, *sorted(rounded.items()), *axes.items(), self._numbers(arrays)
            if key not in self._plans:
                batch = self._batch(arrays, axes)
                if found := (batch.lowered(rows).settings & self._real) - {*self._settings}:
                    self._settings = (*self._settings, *found)
                    return self._plan(arrays, device, choose)
                if len(self._plans) >= self._most_plans:
                    del self._plans[next(iter(self._plans))]
                    self._routes = {}
                self._plans[key] = _compile(batch, size, choose)
            if plan := self._plans[key]:
                return plan
        raise AssertionError("A plan without a batch always exists.")

    def _batch(self, arrays: Mapping[str, Array], axes: Mapping[str, int]) -> Batch:
        settings: dict[str, Tensor] = {name: known(arrays[name].copy()) for name in self._settings}
        # A dummy is only ever handed back, so its shape does not matter.
        shapes = {name: array.shape if name in self._real else () for name, array in arrays.items()}
        return Batch(self._program, self.structure.tensors() | settings, shapes, axes)


def _compile(batch: Batch, size: int, choose: _Chooser) -> _Plan | None:
    axes: Mapping[str, int] | None = {}
    if batch.axes:
        axes = batch.result_axes([port.name for port in batch.program.outputs], size)
        if not axes:
            return None
    split = Split.of(batch, size, axes or {})
    if not split.values:
        return _Plan(split, None, {})

    def build(rows: int) -> list[Value]:
        nonlocal split
        split = split if rows == split.rows else Split.of(batch, rows, axes or {})
        require_size(max(ancestry(split.values), key=lambda value: value.size).shape)
        return split.values

    def plan_on(backend: Backend) -> _Plan:
        wanted = range(min(FEWEST_SHARED, size), size + 1)
        ready = prepare(build, cost.most_rows(backend), wanted, backend)
        return _Plan(split, ready, batch.axes)

    cost = Cost.of(split.values, batch.shapes, size)
    return choose(size * cost.gain, plan_on)


def _floats(array: Array) -> Array:
    if array.dtype == FLOAT:
        return array
    with np.errstate(all="ignore"):
        return array.astype(FLOAT)


def _rows_first(array: Array, axis: int) -> Array:
    return np.moveaxis(array, axis, 0) if axis else array
