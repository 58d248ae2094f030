"""`PaddedFunction`: a graph with free lengths, for any of them on any device.

numpy computes with the lengths as they are. A GPU gets a plan for each bucket of sizes, all
compiled in the first call, so that a new length compiles nothing.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kpcore.compiler.buckets import FreeGraph, PaddedGraph
from kpcore.compiler.sizes import power_of_two_above
from kpcore.errors import InputError, OutOfMemoryError
from kpcore.graph.lengths import TYPICAL, Lengths, assuming, extremes, has_free, names_by_shape
from kpcore.graph.value import Array, Shape, Value, ancestry, length_variables
from kpcore.runtime.backends import Backend
from kpcore.runtime.cache import PlanCache, PlanRequest
from kpcore.runtime.direct import Direct
from kpcore.runtime.inference import Inference
from kpcore.runtime.passes import WIDEST_FLOATS, Compiled, Cost, prepare

MOST_FAMILIES = 24


@dataclass(eq=False)
class State:
    """The carried values between two calls."""

    shapes: Mapping[str, Shape] = field(default_factory=dict)
    arrays: Mapping[str, Array] = field(default_factory=dict)
    holder: Inference | None = None
    """The plan that has them on its device, in which case `arrays` is empty."""

    @classmethod
    def of(cls, arrays: Mapping[str, Array]) -> State:
        return cls({name: array.shape for name, array in arrays.items()}, arrays)

    def fetch(self) -> Mapping[str, Array]:
        if holder := self.holder:
            self.arrays = {n: _cropped(holder.get(n), own) for n, own in self.shapes.items()}
            self.holder = None
        return self.arrays


class Where(NamedTuple):
    device: object
    precision: str


class Result(NamedTuple):
    outputs: dict[str, Array] | None
    """None if they cannot be trusted."""
    state: State
    compiled: Compiled


class Call(NamedTuple):
    """What follows from a call's lengths."""

    lengths: Lengths
    rows: int
    """The batch's bucket."""
    ones: frozenset[str]
    bucket: int
    """For the other lengths. It is 0 if they get a plan that fits just them."""
    family: Hashable
    """Equal for the calls that differ only in `bucket`."""


class _Plan(NamedTuple):
    compiled: Compiled
    graph: PaddedGraph
    lengths: Mapping[str, int]
    """The free length that each such variable is."""


@dataclass(eq=False)
class _Family:
    """The plans on one device, by bucket."""

    backend: Backend
    plans: dict[int, _Plan] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)


class PaddedFunction:
    """Any number of threads may call it, but only one at a time with a state."""

    def __init__(self, graph: FreeGraph, weights: Collection[str]) -> None:
        self._graph, self._weights = graph, weights
        self._values = [*graph.outputs.values(), *filter(None, [graph.inexact])]
        self._carried = names_by_shape({n: graph.outputs[y].shape for y, n in graph.carry.items()})
        self._variables = length_variables(self._values)
        sizes = {value.size for value in ancestry(self._values)}
        free = {size for size in sizes if has_free(size)}
        self._sizes = [*free, max(sizes - free, default=0)]
        with assuming(None):
            self._cost = Cost.of(self._values, graph.inputs)
            self._direct = Direct(self._values)
        self._in_numpy = Compiled(self._direct, Backend("cpu", ""), 0)
        self._cache = PlanCache[_Family](MOST_FAMILIES)
        self._first_size: list[int] = []
        self._tensor_bounds: dict[tuple[int, ...], int] = {}

    def largest_tensor(self, lengths: Lengths) -> int:
        """Its elements, for one row if rows can go in passes."""
        return max(Lengths(self._for_one_row(lengths.by_name)).shape(self._sizes))

    def tensor_bound(self, lengths: Lengths) -> int:
        """At least `largest_tensor`, and far quicker: it is kept for each power of two."""
        key = tuple([size.bit_length() for size in lengths.by_name.values()])
        if key not in self._tensor_bounds:
            longest = {name: 1 << size.bit_length() for name, size in lengths.by_name.items()}
            longest = self._for_one_row(longest)
            self._tensor_bounds[key] = max(extremes(size, longest)[1] for size in self._sizes)
        return self._tensor_bounds[key]

    def call_for(self, lengths: Lengths) -> Call:
        graph = self._graph
        graph.require_room(lengths)
        rows = power_of_two_above(lengths.by_name.get(graph.batch, 1))
        if graph.takes_images and not graph.carry:
            # A game keeps to one size of picture, which should not pay for padding.
            own = [lengths.by_name[name] for name in graph.names]
            self._first_size = self._first_size or own
            if own == self._first_size:
                return Call(lengths, rows, frozenset(), 0, (rows, *own))
        ones = graph.ones_in(lengths)
        return Call(lengths, rows, ones, graph.bucket_for(lengths), (rows, ones))

    def __call__(
        self,
        parameters: Mapping[str, Array],
        inputs: Mapping[str, Array],
        call: Call,
        where: Where,
        state: State,
    ) -> Result:
        """`parameters` must not change: they are sent again only if they are another object."""

        def use(family: _Family) -> Result:
            if family.backend.adapter is None:
                return self._on_cpu(parameters, inputs, call.lengths, state, family.backend)
            plan = family.plans.get(call.bucket) or self._add_plans(family, call, parameters)
            with plan.compiled.lock:
                plan.compiled.hold(parameters)
                return self._on_gpu(plan, inputs, call.lengths, state)

        cache, route = self._cache, (str(where.device), where.precision, call.family)
        return cache.run(route, use) or cache.start(
            route, where.device, self._request(call, where), use
        )

    def _for_one_row(self, lengths: Mapping[str, int]) -> dict[str, int]:
        return {**lengths, self._graph.rows.name: 1} if self._graph.rows else dict(lengths)

    def _request(self, call: Call, where: Where) -> PlanRequest[_Family]:
        graph = self._graph
        # One device serves all the buckets, so the choice is made for a middling one at least.
        sizes = self._sizes_for(call, call.rows, call.bucket and max(call.bucket, TYPICAL))
        cost = self._cost_at(sizes)
        is_timed = not (graph.carry or (graph.names and call.bucket))
        key = call.family, where.precision
        return PlanRequest(
            lambda _: key, lambda own: _Family(own.at(where.precision)), cost.gain, is_timed
        )

    def _cost_at(self, sizes: Mapping[str, int]) -> Cost:
        return Cost(*Lengths(sizes).shape(self._cost))

    def _sizes_for(self, call: Call, rows: int, bucket: int) -> dict[str, int]:
        sizes = self._graph.sizes(rows, call.ones, bucket)
        return sizes if bucket else sizes | {n: call.lengths.by_name[n] for n in self._graph.names}

    def _add_plans(self, family: _Family, call: Call, parameters: Mapping[str, Array]) -> _Plan:
        """Compile the call's plan, and with a family's first also those of the other buckets."""
        with family.lock:
            others = [] if family.plans or not call.bucket else self._graph.buckets
            if call.bucket not in family.plans:
                family.plans[call.bucket] = self._compile(
                    call, call.bucket, family.backend, parameters
                )
            for bucket in (bucket for bucket in others if bucket != call.bucket):
                sizes = self._sizes_for(call, 1 if self._graph.rows else call.rows, bucket)
                if bucket < call.bucket or self._cost_at(sizes).widest <= 2 * WIDEST_FLOATS:
                    # A bucket may be too short for a filter, or too long for the device.
                    with contextlib.suppress(InputError, OutOfMemoryError):
                        family.plans[bucket] = self._compile(
                            call, bucket, family.backend, parameters
                        )
            return family.plans[call.bucket]

    def _compile(
        self, call: Call, bucket: int, backend: Backend, parameters: Mapping[str, Array]
    ) -> _Plan:
        graph, made = self._graph, list[PaddedGraph]()

        def build(rows: int) -> list[Value]:
            sizes = self._sizes_for(call, rows, bucket)
            made.append(padded := graph.padded(sizes, () if bucket else graph.names))
            flags = filter(None, [padded.inexact])
            return [*padded.outputs.values(), *flags, *padded.state.values()]

        in_passes = graph.rows is not None and not graph.carry
        most = self._cost_at(self._sizes_for(call, 1, bucket)).most_rows(backend)
        wanted = range(1 if in_passes else call.rows, call.rows + 1)
        compiled = prepare(build, most, wanted, backend, [*graph.carry.values()], self._weights)
        padded = made[-1]
        values = [*padded.outputs.values(), *padded.state.values(), *filter(None, [padded.inexact])]
        lengths = {name: own.attributes["length"] for name, own in length_variables(values).items()}
        if isinstance(compiled.runner, Inference) and graph.names:
            compiled.hold(parameters)
            compiled.runner.record([*(n for n in graph.inputs if n not in padded.state), *lengths])
        return _Plan(compiled, padded, lengths)

    def _on_cpu(
        self,
        parameters: Mapping[str, Array],
        inputs: Mapping[str, Array],
        lengths: Lengths,
        state: State,
        backend: Backend,
    ) -> Result:
        graph, parts = self._graph, []
        most = lengths.by_name.get(graph.batch, 1)
        if graph.rows and lengths[self._cost.widest] > WIDEST_FLOATS:
            most = self._cost_at({**lengths.by_name, graph.batch: 1}).most_rows(backend)
        with self._in_numpy.lock:
            self._in_numpy.hold(parameters)
            for given, own in self._passes({**inputs, **state.fetch()}, lengths, most):
                numbers = {name: _numbers(value, own) for name, value in self._variables.items()}
                parts.append(self._direct.run({**given, **numbers}, own))
        compiled = Compiled(None, backend, most)
        if graph.inexact and any(part[-1].any() for part in parts):
            return Result(None, state, compiled)
        outputs = self._joined([dict(zip(graph.outputs, part, strict=False)) for part in parts])
        # A result may be a view of an input, which its owner is free to change.
        outputs = {name: np.array(array, np.float32) for name, array in outputs.items()}
        carried = {name: outputs.pop(output) for output, name in graph.carry.items()}
        return Result(outputs, State.of(carried) if carried else state, compiled)

    def _on_gpu(
        self, plan: _Plan, inputs: Mapping[str, Array], lengths: Lengths, state: State
    ) -> Result:
        graph, (compiled, padded, variables) = self._graph, plan
        inference, rows = compiled.runner, graph.rows
        assert isinstance(inference, Inference)
        if rows and not (variables or graph.names or graph.carry or graph.inexact):
            axes = (*map(rows.input_axes.get, inputs), *map(rows.output_axes.get, graph.outputs))
            if all(axis == 0 for axis in axes):
                found = inference.run_rows(inputs)
                return Result(dict(zip(graph.outputs, found, strict=True)), state, compiled)
        if graph.carry and state.holder is not inference:
            inference.set({n: _padded(x, padded.inputs[n]) for n, x in state.fetch().items()})
        parts = []
        for given, own in self._passes(inputs, lengths, compiled.rows):
            sent = {name: _padded(array, padded.inputs[name]) for name, array in given.items()}
            found = inference.run(
                sent | {n: np.array(own[m], np.float32) for n, m in variables.items()}
            )
            if graph.inexact and found.pop().any():
                return Result(None, state, compiled)
            shapes = (own.shape(graph.outputs[name].shape) for name in padded.outputs)
            parts.append(dict(zip(padded.outputs, map(_cropped, found, shapes), strict=True)))
        if graph.carry:
            carried: dict[str, Shape] = {}
            for shape, names in self._carried.items():
                carried |= dict.fromkeys(names, lengths.shape(shape))
            state = State(carried, holder=inference)
        return Result(self._joined(parts), state, compiled)

    def _passes(
        self, inputs: Mapping[str, Array], lengths: Lengths, most: int
    ) -> Iterator[tuple[Mapping[str, Array], Lengths]]:
        rows = self._graph.rows
        if not rows or (count := lengths.by_name[rows.name]) <= most:
            yield inputs, lengths
            return
        for top in range(0, count, most):
            part = {
                name: inputs[name][(slice(None),) * axis + (slice(top, top + most),)]
                for name, axis in rows.input_axes.items()
                if name in inputs
            }
            own = Lengths({**lengths.by_name, rows.name: min(most, count - top)})
            yield {**inputs, **part}, own

    def _joined(self, parts: list[dict[str, Array]]) -> dict[str, Array]:
        if (rows := self._graph.rows) and parts[1:]:
            axes = {name: axis for name, axis in rows.output_axes.items() if name in parts[0]}
            whole = {n: np.concatenate([part[n] for part in parts], at) for n, at in axes.items()}
            return {name: whole.get(name, array) for name, array in parts[0].items()}
        return parts[0]


def _numbers(variable: Value, lengths: Lengths) -> Array:
    length = lengths[variable.attributes["length"]]
    return np.arange(length, dtype=np.float32) if variable.shape else np.array(length, np.float32)


def _padded(array: Array, shape: Shape) -> Array:
    if array.shape == shape:
        return array
    padded = np.zeros(shape, np.float32)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def _cropped(array: Array, shape: Shape) -> Array:
    return array if array.shape == shape else array[tuple(map(slice, shape))].copy()
