"""Standardising a network's input: the graph that measures its rows, a pass at a time."""

from __future__ import annotations

import math

import numpy as np

from kpcore.graph.statistics import Moments
from kpcore.graph.value import Array, Shape, Value, apply, evaluate, variable

PASS_FLOATS = 1 << 18


def statistics_shape(input_shape: Shape) -> Shape:
    """An image has a mean and a scale for each channel, and any other row for each feature."""
    return (1, input_shape[0], 1, 1) if len(input_shape) == 3 else (1, *input_shape)


def pass_rows(input_shape: Shape) -> int:
    return max(1, PASS_FLOATS // math.prod(input_shape))


def measurement(x: Value, count: Value) -> tuple[dict[str, Value], Value, Value]:
    """Adds the first `count` rows of `x` to running moments, which are variables that start at 0.

    It gives the new moments by name, and the mean and the scale so far.
    """
    rows, shape = x.shape[0], statistics_shape(x.shape[1:])
    live, width = apply("greater", count, np.arange(rows)[:, None]), math.prod(shape)
    if len(x.shape) == 4:
        live = apply("expand", live, shape=(rows, math.prod(x.shape[2:]))).reshape(-1, 1)
        x = x.transpose(0, 2, 3, 1)
    sizes = {"seen": (1, 1), "mean": (1, width), "variance": (1, width)}
    new = Moments.of(x.reshape(-1, width), live).after(
        Moments(*map(variable, sizes, sizes.values()))
    )
    scale = new.scale(noise=1e-7, least=1e-30)
    return dict(zip(sizes, new, strict=True)), new.mean.reshape(shape), scale.reshape(shape)


def measure(rows: Array) -> tuple[Array, Array]:
    """The mean and the scale, worked out in float64."""
    step = pass_rows(rows.shape[1:])
    known: dict[str, Array] = {}
    for top in range(0, len(rows), step):
        part = rows[top : top + step].astype(np.float64)
        moments, *results = measurement(variable("x", part.shape), variable("count", (1,)))
        known = known or {name: np.zeros(value.shape) for name, value in moments.items()}
        given = known | {"x": part, "count": np.array([len(part)], np.float64)}
        mean, scale, *state = evaluate([*results, *moments.values()], given)
        known = dict(zip(moments, state, strict=True))
    return mean.astype(np.float32), scale.astype(np.float32)
