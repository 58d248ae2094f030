"""Predicts with a logistic regression, which is a graph like any other."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpcore.compiler.ports import TENSOR
from kpcore.errors import InputError
from kpcore.graph.value import Array, Shape, Value, apply, variable
from kpcore.runtime.function import RowFunction
from kpcore.runtime.passes import Cost

# What a GPU gains on each class of each row, and on each multiply-add.
CLASS_SECONDS = 30e-9
PRODUCT_SECONDS = 0.05e-9
GPU_CALL_SECONDS = 100e-6


def logits(rows: int, outputs: int, features: int) -> Value:
    """From the port "x" and the model's tensors."""
    shapes = {"weights": (outputs, features), "bias": (outputs,), "mean": (features,)}
    weights, bias, mean = (variable(TENSOR + name, shape) for name, shape in shapes.items())
    return (variable("x", (rows, features)) - mean) @ weights.transpose(1, 0) + bias


class Predictor:
    """For weights of one shape. Any number of threads may call it, and a copy starts empty."""

    def __init__(self, shape: Shape, gives_logits: bool = False) -> None:
        self.shape, self._gives_logits = shape, gives_logits
        outputs, features = shape
        build = partial(_outputs, shape, gives_logits)
        gain = max(outputs, 2) * (CLASS_SECONDS + PRODUCT_SECONDS * features)
        self._function = RowFunction(build, Cost.of(build(1), ["x"]), gain, GPU_CALL_SECONDS)

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self.shape, self._gives_logits)

    def answer(
        self, parameters: Mapping[str, Array], rows: NDArray[np.float32], device: object
    ) -> NDArray[np.float32]:
        """Each row's probability of each class, or its logits."""
        (answers,), _ = self._function(parameters, {"x": rows}, len(rows), device)
        if not np.isfinite(answers).all():
            raise InputError(
                f"The score of row {np.argwhere(~np.isfinite(answers))[0][0]} overflows: its "
                "features are far larger than those the model was trained on. Check that row."
            )
        return answers


def _outputs(shape: Shape, gives_logits: bool, rows: int | None) -> list[Value]:
    found = logits(rows or 1, *shape)
    if gives_logits:
        return [found]
    scores = found * np.array([0, 1], np.float32) if shape[0] == 1 else found
    powers = apply("exp", scores - apply("max", scores, axes=(1,)))
    return [powers / powers.sum(1)]
