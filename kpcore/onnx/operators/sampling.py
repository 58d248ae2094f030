"""The random draws of a stochastic policy. numpy makes them afresh in each call."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kpcore.onnx.operators.limits import require_size
from kpcore.onnx.operators.table import converts
from kpcore.onnx.operators.tensor import TYPES, NeedsNumpy, Tensor, known


def _generator(shape: Sequence[int], final: bool) -> np.random.Generator:
    require_size(shape)
    if not final:
        raise NeedsNumpy("it draws random numbers")
    return np.random.default_rng()


@converts("RandomNormal")
def _normal(
    *, shape: Sequence[int], dtype: int = 1, mean: float = 0.0, scale: float = 1.0, final: bool
) -> Tensor:
    return known(_generator(shape, final).normal(mean, scale, shape), TYPES[dtype])


@converts("RandomNormalLike")
def _normal_like(
    x: Tensor, /, *, dtype: int = 0, mean: float = 0.0, scale: float = 1.0, final: bool
) -> Tensor:
    drawn = _generator(x.shape, final).normal(mean, scale, x.shape)
    return known(drawn, TYPES[dtype] if dtype else x.dtype)


@converts("Multinomial")
def _multinomial(logits: Tensor, /, *, dtype: int = 6, sample_size: int = 1, final: bool) -> Tensor:
    rows, classes = logits.shape
    shape = rows, sample_size, classes
    scores = _generator(shape, final).gumbel(size=shape) + logits.setting[:, None]
    return known(scores.argmax(2), TYPES[dtype])
