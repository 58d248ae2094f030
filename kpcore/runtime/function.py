"""`RowFunction`: a graph that treats rows independently, for any number of them on any device."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from kpcore.compiler.sizes import power_of_two_above
from kpcore.graph.value import Array, Value
from kpcore.runtime import trials
from kpcore.runtime.backends import Backend
from kpcore.runtime.cache import PlanCache, PlanRequest
from kpcore.runtime.direct import Direct
from kpcore.runtime.inference import Inference
from kpcore.runtime.passes import FEWEST_ROWS, Compiled, Cost, prepare

Result = tuple[list[Array], Compiled]
"""The outputs, and what computed them."""


class RowFunction:
    """Any number of threads may call it.

    Args:
        build: Gives the outputs for a number of rows. With None, it gives the graph for numpy,
            which must fit any number.
        cost: Of one row.
        gain: The seconds that a GPU saves on each row, and `overhead` what it loses on a call.
        is_timed: Whether "auto" settles a close choice by timing both sides.
    """

    def __init__(
        self,
        build: Callable[[int | None], Sequence[Value]],
        cost: Cost,
        gain: float,
        overhead: float = 0.0,
        is_timed: bool = True,
    ) -> None:
        self._build, self._cost, self._is_timed = build, cost, is_timed
        self._gain, self._overhead = gain, overhead
        self._cache = PlanCache[Compiled]()

    def __call__(
        self,
        parameters: Mapping[str, Array],
        inputs: Mapping[str, Array],
        rows: int,
        device: object,
        precision: str = "float32",
    ) -> Result:
        """`parameters` must not change: they are sent again only if they are another object."""

        def use(compiled: Compiled) -> Result:
            runner = compiled.runner
            with compiled.lock:
                compiled.hold(parameters)
                if isinstance(runner, Inference):
                    return runner.run_rows(inputs), compiled
                assert runner is not None
                return _in_numpy(runner, inputs, rows, compiled.rows), compiled

        cache, route = self._cache, (str(device), precision, rows)
        if result := cache.run(route, use):
            return result
        near = *route[:2], trials.bracket(rows)
        if not (result := cache.run(near, use)):
            result = cache.start(near, device, self._request(rows, route, {*parameters}), use)
        cache.add_route(route, result[1])
        return result

    def _request(
        self, rows: int, route: tuple[str, str, int], weights: set[str]
    ) -> PlanRequest[Compiled]:
        # Sizes are powers of two, so a batch that changes each frame meets only a few plans.
        size, precision = max(power_of_two_above(rows), FEWEST_ROWS), route[1]

        def key(backend: Backend) -> tuple[object, ...]:
            return *route[:2], min(size, self._cost.most_rows(backend)) if backend.adapter else 0

        def compile_for(backend: Backend) -> Compiled:
            backend, most = backend.at(precision), self._cost.most_rows(backend)
            if backend.adapter is None:
                return Compiled(Direct(self._build(None)), backend, most)
            return prepare(self._build, most, range(1, size + 1), backend, weights=weights)

        return PlanRequest(key, compile_for, rows * self._gain - self._overhead, self._is_timed)


def _in_numpy(graph: Direct, inputs: Mapping[str, Array], rows: int, most: int) -> list[Array]:
    if rows <= most:
        return [output.copy() for output in graph.run(inputs)]
    passes = [
        graph.run({name: data[top : top + most] for name, data in inputs.items()})
        for top in range(0, rows, most)
    ]
    return [np.concatenate(parts) for parts in zip(*passes, strict=True)]
