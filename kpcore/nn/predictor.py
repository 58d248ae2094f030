"""Predicts with a network that takes rows, and checks what goes in and what comes out."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.value import Array, Value, apply, variables_in
from kpcore.inputs import MAX_FEATURE_VALUE
from kpcore.nn.network import INPUT, Network, Rows, Structure
from kpcore.onnx.operators.tensor import FLOAT
from kpcore.runtime import backends
from kpcore.runtime.backends import Backend
from kpcore.runtime.function import RowFunction
from kpcore.runtime.inference import Inference

SQUARES = MAX_FEATURE_VALUE**2


class Predictor:
    """For one structure. Any number of threads may call it, and a copy of it starts empty."""

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        self.inference: Inference | None = None
        """What served the latest call, unless that was numpy alone."""
        cost = structure.cost
        self._function = RowFunction(partial(_outputs, structure), cost, cost.gain)

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self.structure,)

    def answer(
        self, network: Network, data: Rows, device: object, precision: str
    ) -> tuple[Array, Backend]:
        structure = self.structure
        # Scanning the values would take longer than a small network, so bad ones are noticed later.
        plain = type(data) is np.ndarray and data.dtype == FLOAT and not structure.lookups
        rows: Any = data
        fits = plain and rows.ndim and rows.shape[1:] == structure.input_shape and len(rows)
        if not (fits and network.features.is_plain):
            rows = network.encoded(network.checked_rows(data))
        given = {INPUT: rows}
        (answers,), compiled = self._function(network.weights, given, len(rows), device, precision)
        self.inference = compiled.runner if isinstance(compiled.runner, Inference) else None
        if self.inference is None and not np.vdot(rows, rows) < SQUARES:
            structure.checked_rows(rows)
        if not np.vdot(answers, answers) < math.inf and not np.isfinite(answers).all():
            structure.checked_rows(rows)
            hint = backends.OUT_OF_RANGE if compiled.backend.mixed else ""
            raise InputError(
                f"The output for row {np.argwhere(~np.isfinite(answers))[0][0]} overflows: its "
                f"features are far larger than the model can take. Check that row.{hint}"
            )
        return answers, compiled.backend


def _outputs(structure: Structure, rows: int | None) -> list[Value]:
    """On a GPU, the output is not finite for a row whose input is not, or is far too large."""
    output = structure.output_for(rows or 1)
    if rows is None:
        return [output]
    x = variables_in([output])[INPUT]
    flat = x if len(x.shape) == 2 else x.reshape(x.shape[0], -1)
    sound = apply("greater", SQUARES, (flat * flat).sum(1))
    return [output / sound.reshape(-1, *[1] * (len(output.shape) - 1))]
