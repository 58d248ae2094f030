"""The random draws of a stochastic policy.

numpy makes them afresh in each call. A baked plan has no numpy, so `Program.keyed` gives each draw
one more input, with keys from which the device makes its numbers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from kpcore.onnx.operators.limits import require_size
from kpcore.onnx.operators.table import call, converts
from kpcore.onnx.operators.tensor import (
    FLOAT,
    TYPE_CODES,
    TYPES,
    NeedsNumpy,
    Tensor,
    known,
    op,
    places,
)

DRAWS = (
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
    "Multinomial",
    "Bernoulli",
)


def _uniform(shape: Sequence[int], keys: Tensor | None, final: bool) -> Tensor:
    """Numbers between 0 and 1. With a key for each row, no row depends on another."""
    require_size(shape)
    if keys is None and not final:
        raise NeedsNumpy("it draws random numbers")
    if keys is None:
        return known(np.random.default_rng().random(shape) + 2.0**-54)
    rows = keys.size if tuple(shape[:1]) == keys.shape else 1
    within = places(math.prod(shape) // rows).retyped(FLOAT)
    return (op("noise", keys.slice(0, 0, rows).reshape(rows, 1), within) + 2.0**-25).reshape(*shape)


def _exponential(uniform: Tensor) -> Tensor:
    # A GPU's logarithm may have the wrong sign near 1.
    return op("maximum", -op("log", uniform), 1e-7)


@converts("RandomNormal")
def _normal(
    keys: Tensor | None = None,
    /,
    *,
    shape: Sequence[int],
    dtype: int = 1,
    mean: float = 0.0,
    scale: float = 1.0,
    final: bool,
) -> Tensor:
    pairs, last = _uniform((*shape, 2), keys, final), len(shape)
    radius = op("sqrt", _exponential(pairs.slice(last, 0, 1)) * 2.0)
    normal = radius * op("cos", pairs.slice(last, 1, 2) * math.tau)
    return (normal * scale + mean).reshape(*shape).retyped(TYPES[dtype])


@converts("RandomNormalLike")
def _normal_like(
    x: Tensor,
    keys: Tensor | None = None,
    /,
    *,
    dtype: int = 0,
    mean: float = 0.0,
    scale: float = 1.0,
    final: bool,
) -> Tensor:
    code = dtype or TYPE_CODES[x.dtype]
    return _normal(keys, shape=x.shape, dtype=code, mean=mean, scale=scale, final=final)


@converts("Multinomial")
def _multinomial(
    logits: Tensor,
    keys: Tensor | None = None,
    /,
    *,
    dtype: int = 6,
    sample_size: int = 1,
    final: bool,
) -> Tensor:
    rows, classes = logits.shape
    gumbel = -op("log", _exponential(_uniform((rows, sample_size, classes), keys, final)))
    scores = gumbel + logits.reshape(rows, 1, classes).retyped(gumbel.dtype)
    return call("ArgMax", scores, axis=2, keepdims=0).retyped(TYPES[dtype])


@converts("RandomUniform")
def _between(
    keys: Tensor | None = None,
    /,
    *,
    shape: Sequence[int],
    dtype: int = 1,
    low: float = 0.0,
    high: float = 1.0,
    final: bool,
) -> Tensor:
    return (_uniform(shape, keys, final) * (high - low) + low).retyped(TYPES[dtype])


@converts("RandomUniformLike")
def _between_like(
    x: Tensor,
    keys: Tensor | None = None,
    /,
    *,
    dtype: int = 0,
    low: float = 0.0,
    high: float = 1.0,
    final: bool,
) -> Tensor:
    code = dtype or TYPE_CODES[x.dtype]
    return _between(keys, shape=x.shape, dtype=code, low=low, high=high, final=final)


@converts("Bernoulli")
def _bernoulli(
    chances: Tensor, keys: Tensor | None = None, /, *, dtype: int = 0, final: bool
) -> Tensor:
    # A draw is above 0 and may round to 1, so chances of 0 and 1 are both certain.
    hits = ~(_uniform(chances.shape, keys, final) > chances)
    return hits.retyped(TYPES[dtype] if dtype else chances.dtype)
