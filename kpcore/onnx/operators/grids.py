"""GridSample: reads an image between its pixels, at places that are computed."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.lengths import agree
from kpcore.onnx.operators.arithmetic import cast, clip
from kpcore.onnx.operators.table import call, converts
from kpcore.onnx.operators.tensor import BOOL, DOUBLE, FLOAT, INDEX, Tensor, known, op, where

Mode = Literal["linear", "nearest", "cubic", "bilinear", "bicubic"]
Padding = Literal["zeros", "border", "reflection"]
CUBIC = -0.75
FARTHEST = 1 << 22
"""Up to here float32 tells a pixel from its neighbours."""


@converts("GridSample")
def _grid_sample(
    x: Tensor,
    grid: Tensor,
    /,
    *,
    align_corners: int = 0,
    mode: Mode = "linear",
    padding_mode: Padding = "zeros",
) -> Tensor:
    batch, channels, *sides = x.shape
    if (
        not sides
        or grid.rank != x.rank
        or not agree(grid.shape[0], batch)
        or not agree(grid.shape[-1], len(sides))
    ):
        raise InputError("Its grid needs the same batch, and a coordinate for each axis of pixels.")
    count, dtype = math.prod(grid.shape[1:-1]), DOUBLE if x.dtype == DOUBLE else FLOAT
    points = cast(grid, dtype).reshape(batch, count, len(sides))
    # The last axis lists the pixels around each point. Each axis of the image multiplies them.
    places, weights = known([[[0]]], INDEX), known([[[1]]], dtype)
    for axis, side in enumerate(sides):
        # A point has its coordinates in reverse: x before y.
        shifted = points.slice(2, len(sides) - 1 - axis, len(sides) - axis) + 1
        position = (shifted * (side - 1) if align_corners else shifted * side - 1) * 0.5
        pixels, shares = _taps(clip(position, -FARTHEST, FARTHEST), mode)
        if padding_mode == "zeros":
            shares = op("mask", shares, (pixels > -1) & (pixels < side))
        elif padding_mode == "reflection":
            pixels = _reflected(pixels, side, align_corners)
        pixels = op("mask", clip(pixels, 0, side - 1), ~op("is_nan", pixels, dtype=BOOL))
        starts = op("multiply", places, side, bounded=True)
        places = _paired("add", starts, pixels.retyped(INDEX))
        weights = _paired("multiply", weights, shares)
    table = x.reshape(batch, channels, math.prod(sides)).transpose(0, 2, 1)
    near = call("GatherND", table, places.reshape(*places.shape, 1), batch_dims=1)
    weights = weights.reshape(*weights.shape, 1)
    y = (op("mask", cast(near, dtype), ~weights.equals(0)) * weights).sum(2)
    return cast(y.transpose(0, 3, 1, 2).reshape(batch, channels, *grid.shape[1:-1]), x.dtype)


def _taps(position: Tensor, mode: Mode) -> tuple[Tensor, Tensor]:
    """The pixels along one axis that count, and the share of each."""
    if mode == "nearest":
        return op("round", position), known([[[1]]], position.dtype)
    is_linear = mode.endswith("linear")
    pixels = op("floor", position) + (np.arange(2) if is_linear else np.arange(-1, 3))
    gap = op("abs", position - pixels)
    if is_linear:
        # Not 1 - gap, whose slope is 0 where a point lies on a pixel.
        return pixels, (position - op("floor", position)) * np.array([-1, 1]) + np.array([1, 0])
    inner = (gap * (CUBIC + 2) - (CUBIC + 3)) * gap * gap + 1
    outer = (((gap - 5) * gap + 8) * gap - 4) * CUBIC
    return pixels, where(gap > 1, outer, inner)


def _reflected(pixels: Tensor, side: int, align_corners: int) -> Tensor:
    """The mirrors stand on the outer pixels' centres if corners are aligned, or on their edges."""
    period = max(2 * side - 2, 1) if align_corners else 2 * side
    within = pixels - op("floor", op("quotient", pixels, period)) * period
    return op("minimum", within, period - (0 if align_corners else 1) - within)


def _paired(name: str, a: Tensor, b: Tensor) -> Tensor:
    """The operator on each of a's last axis with each of b's."""
    pairs = op(name, a.reshape(*a.shape, 1), b.reshape(*b.shape[:2], 1, b.shape[2]), bounded=True)
    return pairs.reshape(*pairs.shape[:2], a.shape[2] * b.shape[2])
