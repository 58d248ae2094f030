"""Pooling, over any number of axes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from kpcore.onnx.operators.arithmetic import power
from kpcore.onnx.operators.limits import counting
from kpcore.onnx.operators.reductions import largest, limit
from kpcore.onnx.operators.table import CONVERTERS, converts
from kpcore.onnx.operators.tensor import INDEX, Tensor, known, op, padded, places, where
from kpcore.onnx.operators.windows import (
    AutoPad,
    Ints,
    Window,
    require_narrow,
    slid,
    tap,
    windows_of,
)


def _framed(
    x: Tensor, windows: Sequence[Window], ceil: int, fill: float, margin: float | None = None
) -> tuple[Tensor, list[int]]:
    """`x` as far as its windows reach, and their counts. `margin` fills the declared padding."""
    counts = [window.stops(n, ceil) for window, n in zip(windows, x.shape[2:], strict=True)]
    for axis, (window, count) in enumerate(zip(windows, counts, strict=True), 2):
        before = window.before
        if margin is not None:
            x, before = padded(x, axis, before, window.after, margin), 0
        needed = (count - 1) * window.stride + window.reach
        x = padded(x, axis, before, needed - before - x.shape[axis], fill)
    return x, counts


def _pooled(name: str, x: Tensor, counts: Ints, windows: Sequence[Window]) -> Tensor:
    if len(windows) <= 3 and all(v.size == v.stride == v.reach for v in windows):
        pairs = ((count, window.size) for count, window in zip(counts, windows, strict=True))
        tiles = x.reshape(*x.shape[:2], *itertools.chain(*pairs))
        reduce = largest if name == "maximum" else Tensor.sum
        return reduce(tiles, *range(3, tiles.rank, 2)).reshape(*x.shape[:2], *counts)
    for axis, (count, window) in enumerate(zip(counts, windows, strict=True), 2):
        x = slid(name, x, axis, count, window)
    return x


@converts("MaxPool")
def _max_pool(
    x: Tensor,
    /,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    pads: Ints = (),
    storage_order: int = 0,
    strides: Ints = (),
    outputs: int,
) -> list[Tensor]:
    windows = windows_of(x, kernel_shape, strides, dilations, pads, auto_pad)
    framed, counts = _framed(x, windows, ceil_mode, limit(x.dtype, False))
    y = _pooled("maximum", framed, counts, windows)
    if outputs == 1:
        return [y]
    area, found = math.prod(x.shape[2:]), known(0, INDEX)
    require_narrow(math.prod(kernel_shape))
    grid = counting(area).reshape(x.shape[2:], order="F" if storage_order else "C")
    spots, _ = _framed(known(grid[None, None]), windows, ceil_mode, -1)
    for offsets in reversed(list(np.ndindex(*kernel_shape))):
        number, place = framed, spots
        for axis, step in enumerate(zip(counts, windows, offsets, strict=True), 2):
            number, place = tap(number, axis, *step), tap(place, axis, *step)
        found = where(number.equals(y) & (place > -1), place, found)
    starts = op("multiply", places(math.prod(x.shape[:2])), area)
    return [y, found + starts.reshape(*x.shape[:2], *(1,) * len(windows))]


@converts("AveragePool")
def _average_pool(
    x: Tensor,
    /,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    windows = windows_of(x, kernel_shape, strides, dilations, pads, auto_pad)
    ones = known(1, x.dtype).expand(1, 1, *x.shape[2:])
    counted = _pooled("add", *_framed(ones, windows, ceil_mode, 0, count_include_pad), windows)
    return _pooled("add", *_framed(x, windows, ceil_mode, 0), windows) * (1 / counted)


@converts("LpPool")
def _norm_pool(
    x: Tensor,
    /,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    p: int = 2,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    windows = windows_of(x, kernel_shape, strides, dilations, pads, auto_pad)
    framed = _framed(power(op("abs", x), known(p)), windows, ceil_mode, 0)
    return power(_pooled("add", *framed, windows), known(1 / p))


@converts("GlobalLpPool")
def _global_norm(x: Tensor, /, *, p: int = 2) -> Tensor:
    return power(power(op("abs", x), known(p)).sum(*range(2, x.rank)), known(1 / p))


CONVERTERS.update(
    GlobalAveragePool=lambda x, /: x.mean(*range(2, x.rank)),
    GlobalMaxPool=lambda x, /: largest(x, *range(2, x.rank)),
)
