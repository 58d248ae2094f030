"""Decides for a batch of agents."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np

from kpcore.compiler.rl.design import Design
from kpcore.graph.value import Array, Value, constant, variable
from kpcore.rl.state import State
from kpcore.runtime.backends import Backend
from kpcore.runtime.function import RowFunction
from kpcore.runtime.passes import Cost

NUMPY_PRODUCT_SECONDS = 0.06e-9
GPU_SECONDS = 0.5e-3

Names = tuple[str, ...]


class Actor:
    """Any number of threads may call it. A copy or a pickle of it starts afresh."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._functions: dict[tuple[Names, Names], RowFunction] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Actor, (self._design,)

    def decide(
        self, state: State, given: Mapping[str, Array], wanted: Names, device: object
    ) -> tuple[dict[str, Array], Backend]:
        """The `wanted` ports of compiler/rl/acting.py, from rows of the design's `row_inputs`.

        The actions are the likeliest unless `given` has random numbers, as "uniform". The
        temperature is then 1, unless it has a column of that name.
        """
        key, rows = (tuple(given), wanted), len(given["x"])
        if not rows:
            blank = {name: np.zeros((1, own.shape[1]), np.float32) for name, own in given.items()}
            one, backend = self.decide(state, blank, wanted, "cpu")
            return {name: own[:0] for name, own in one.items()}, backend
        function = self._functions.get(key) or self._function(*key)
        found, compiled = function(state.tensors, given, rows, device)
        return dict(zip(wanted, found, strict=True)), compiled.backend

    def _function(self, given: Names, wanted: Names) -> RowFunction:
        build = partial(_outputs, self._design, given, wanted)
        cost = Cost.of(build(1), given)
        # Timing would let the machine's load choose the device, and a seeded run would not repeat.
        made = RowFunction(build, cost, NUMPY_PRODUCT_SECONDS * cost.products, GPU_SECONDS, False)
        return self._functions.setdefault((given, wanted), made)


@lru_cache(maxsize=8)
def products_for(design: Design) -> int:
    """The multiply-adds of one decision."""
    given = tuple(design.row_inputs)
    return Cost.of(_outputs(design, given, ("actions",), 1), given).products


def _outputs(design: Design, given: Names, wanted: Names, rows: int | None) -> list[Value]:
    tensors = {name: variable(name, shape) for name, shape in design.tensors.items()}
    widths = design.row_inputs | {"uniform": design.uniforms, "temperature": 1}
    widths["no_mask"] = design.choices
    inputs = {name: variable(name, (rows or 1, widths[name])) for name in given}
    if wanted == ("stored",):
        return [design.stored(inputs["x"])]
    temperature = inputs.get("temperature", constant(1)) if "uniform" in inputs else None
    ports = design.decide(tensors, inputs, temperature)
    return [ports[name] for name in wanted]
