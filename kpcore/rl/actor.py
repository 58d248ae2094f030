"""Decides for a batch of agents."""

from __future__ import annotations

from functools import partial
from typing import Any

from kpcore.compiler.rl.design import Design
from kpcore.graph.value import Array, Value, constant, variable
from kpcore.rl.state import State
from kpcore.runtime.backends import Backend
from kpcore.runtime.function import RowFunction
from kpcore.runtime.passes import Cost

NUMPY_PRODUCT_SECONDS = 0.06e-9
GPU_SECONDS = 0.5e-3


class Actor:
    """Any number of threads may call it. A copy or a pickle of it starts afresh."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._likeliest, self._sampling = (_function(design, samples) for samples in (False, True))

    def __reduce__(self) -> tuple[Any, ...]:
        return Actor, (self._design,)

    def decide(
        self, state: State, rows: Array, uniform: Array | None, device: object
    ) -> tuple[Array, Array, Backend]:
        """The actions and the records. Without random numbers, only the likeliest actions."""
        device = device if len(rows) else "cpu"
        if uniform is None:
            (actions,), ready = self._likeliest(state.tensors, {"x": rows}, len(rows), device)
            return actions, rows[:0], ready.backend
        given = {"x": rows, "uniform": uniform}
        (actions, records), ready = self._sampling(state.tensors, given, len(rows), device)
        return actions, records, ready.backend


def _function(design: Design, samples: bool) -> RowFunction:
    build = partial(_outputs, design, samples)
    cost = Cost.of(build(1), ["x", "uniform"])
    # Timing would let the machine's load choose the device, and a seeded run would not repeat.
    return RowFunction(build, cost, NUMPY_PRODUCT_SECONDS * cost.products, GPU_SECONDS, False)


def _outputs(design: Design, samples: bool, rows: int | None) -> list[Value]:
    tensors = {name: variable(name, shape) for name, shape in design.tensors.items()}
    x = variable("x", (rows or 1, design.inputs))
    if not samples:
        return [design.likeliest_actions(tensors, x)]
    return design.decide(tensors, x, variable("uniform", (rows or 1, design.uniforms)), constant(1))
