"""Convolution and pooling, over any number of axes."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.onnx.arithmetic import power
from kpcore.graph.onnx.indexing import take
from kpcore.graph.onnx.limits import WIDEST_WINDOW, counting, require_count, require_size
from kpcore.graph.onnx.reductions import largest, limit
from kpcore.graph.onnx.table import CONVERTERS, converts
from kpcore.graph.onnx.tensor import INDEX, Tensor, known, op, padded, resized, where

AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]
Ints = Sequence[int]


class Window(NamedTuple):
    """How a window moves along one axis."""

    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def reach(self) -> int:
        return self.dilation * (self.size - 1) + 1

    def stops(self, length: int, ceil: int = 0) -> int:
        room = length + self.before + self.after - self.reach
        count = (-(-room // self.stride) if ceil else room // self.stride) + 1
        # Rounding up never adds a window that starts beyond the data.
        count -= bool(ceil) and (count - 1) * self.stride >= length + self.before
        if count < 1:
            raise InputError(
                f"An axis of length {length} is shorter than a window of {self.reach}."
            )
        return count

    def padding(self, total: int, auto_pad: AutoPad) -> Window:
        before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        return self._replace(before=before, after=total - before)


def _windows(
    x: Tensor, sizes: Ints, strides: Ints, dilations: Ints, pads: Ints, auto_pad: AutoPad = "NOTSET"
) -> list[Window]:
    count = len(sizes)
    if x.rank != count + 2:
        raise InputError(f"It takes a batch, channels and {count} more axes, not shape {x.shape}.")
    ones, pads = [1] * count, pads if pads and auto_pad == "NOTSET" else [0] * 2 * count
    columns = sizes, strides or ones, dilations or ones, pads[:count], pads[count:]
    windows = [Window(*row) for row in zip(*columns, strict=True)]
    if min(min(window[:3]) for window in windows) < 1:
        raise InputError("Its window's sizes, strides and dilations must be 1 or more.")
    if not auto_pad.startswith("SAME"):
        return windows
    return [
        w.padding(max((n - 1) // w.stride * w.stride + w.reach - n, 0), auto_pad)
        for w, n in zip(windows, x.shape[2:], strict=True)
    ]


def by_channel(vector: Tensor, x: Tensor) -> Tensor:
    return vector.reshape(-1, *(1,) * (x.rank - 2))


def _geometry(windows: Sequence[Window], groups: int) -> dict[str, Any]:
    _, stride, dilation, padding, _ = zip(*windows, strict=True)
    plain = groups == 1 and dilation == (1, 1)
    extra = {} if plain else {"dilation": dilation, "groups": groups}
    return {"stride": stride, "padding": padding, **extra}


def _flat_image(x: Tensor) -> Tensor:
    return x.reshape(*x.shape[:2], 1, x.shape[2])


def _require_narrow(size: int) -> None:
    require_count(size, "elements in its window", WIDEST_WINDOW)


def _require_room(shape: Ints, windows: Sequence[Window]) -> None:
    """numpy lays out an image with all its padding, and then the pixels under every window."""
    sides = (n + 2 * window.before for n, window in zip(shape[2:], windows, strict=True))
    require_size((shape[1], *sides), "A padded image")
    taps = (window.size * window.stops(n) for n, window in zip(shape[2:], windows, strict=True))
    require_size((shape[1], *taps), "The list of the pixels under its filter", times=4)


def _convolved(x: Tensor, w: Tensor, windows: list[Window], groups: int) -> Tensor:
    if len(windows) == 1:
        y = _convolved(_flat_image(x), _flat_image(w), [Window(1), *windows], groups)
        return y.reshape(*resized(y.shape, 2))
    for index, window in enumerate(windows):
        # The kernel pads both ends alike, which serves if it gives no more windows.
        length, even = x.shape[2 + index], window._replace(after=window.before)
        serves = 0 <= window.after <= window.before and even.stops(length) == window.stops(length)
        if len(windows) > 2 or not serves:
            x = padded(x, 2 + index, window.before, window.after)
            windows[index] = window._replace(before=0, after=0)
    if len(windows) == 2:
        _require_room(x.shape, windows)
        return op("conv2d", x, w, **_geometry(windows, groups))
    # A volume is a batch of planes, and each plane of the filter meets some of them.
    depth, count, parts = windows[0], windows[0].stops(x.shape[2]), []
    _require_narrow(depth.size)
    for index in range(depth.size):
        planes = _tap(x, 2, count, depth, index).move(2, 1).reshape(-1, *resized(x.shape, 2)[1:])
        plane = w.slice(2, index, index + 1).reshape(*resized(w.shape, 2))
        parts.append(_convolved(planes, plane, windows[1:], groups))
    y = functools.reduce(operator.add, parts)
    return y.reshape(x.shape[0], count, *y.shape[1:]).move(1, 2)


@converts("Conv")
def _conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    /,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    y = _convolved(x, w, _windows(x, w.shape[2:], strides, dilations, pads, auto_pad), group)
    return y if bias is None else y + by_channel(bias, y)


def _spread(x: Tensor, w: Tensor, windows: list[Window], groups: int) -> Tensor:
    """The transpose of `_convolved`. Here padding crops the result."""
    if len(windows) == 1:
        y = _spread(_flat_image(x), _flat_image(w), [Window(1), *windows], groups)
        return y.reshape(*resized(y.shape, 2))
    if len(windows) == 2:
        direct = [v.before >= 0 and 0 <= v.before - v.after < v.stride for v in windows]
        used = windows if all(direct) else [Window(*window[:3]) for window in windows]
        size = tuple(
            (n - 1) * v.stride + v.reach - v.before - v.after
            for n, v in zip(x.shape[2:], used, strict=True)
        )
        _require_room((1, w.shape[1] * groups, *size), used)
        y = op("conv2d_images", x, w, size=size, **_geometry(used, groups))
        for axis, window in enumerate([] if all(direct) else windows, 2):
            y = padded(y, axis, -window.before, -window.after)
        return y
    # With zeros between the elements, it is a plain convolution by the mirrored filters.
    plain = []
    for axis, v in enumerate(windows, 2):
        shape, w = x.shape, take(w, known(counting(v.size)[::-1]), axis)
        x = padded(x.reshape(*resized(shape, axis, -1, 1)), axis + 1, 0, v.stride - 1)
        x = x.reshape(*resized(shape, axis, -1))
        ends = v.reach - 1 - v.before, v.reach - v.stride - v.after
        plain.append(Window(v.size, 1, v.dilation, *ends))
    turned = w.reshape(groups, -1, *w.shape[1:]).move(2, 1)
    return _convolved(x, turned.reshape(-1, *turned.shape[2:]), plain, groups)


@converts("ConvTranspose")
def _conv_transpose(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    /,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    windows = _windows(x, w.shape[2:], strides, dilations, pads if auto_pad == "NOTSET" else ())
    for index, (window, length) in enumerate(zip(windows, x.shape[2:], strict=True)):
        extra = output_padding[index] if output_padding else 0
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[index - len(windows)] if output_shape else length * window.stride
            total = (length - 1) * window.stride + window.reach + extra - wanted
            window = window.padding(max(total, 0), auto_pad)
            extra -= min(total, 0)
        windows[index] = window._replace(after=window.after - extra)
    y = _spread(x, w, windows, group)
    return y if bias is None else y + by_channel(bias, y)


def _tap(x: Tensor, axis: int, count: int, window: Window, index: int) -> Tensor:
    """The element at `index` of each window."""
    start = index * window.dilation
    return x.slice(axis, start, start + (count - 1) * window.stride + 1, window.stride)


def slid(name: str, x: Tensor, axis: int, count: int, window: Window) -> Tensor:
    """Each window's elements along one axis, joined by a binary operator."""
    _require_narrow(window.size)
    taps = (_tap(x, axis, count, window, index) for index in range(window.size))
    return functools.reduce(lambda a, b: op(name, a, b), taps)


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
    windows = _windows(x, kernel_shape, strides, dilations, pads, auto_pad)
    framed, counts = _framed(x, windows, ceil_mode, limit(x.dtype, False))
    y = _pooled("maximum", framed, counts, windows)
    if outputs == 1:
        return [y]
    area, found = math.prod(x.shape[2:]), known(0, INDEX)
    _require_narrow(math.prod(kernel_shape))
    grid = counting(area).reshape(x.shape[2:], order="F" if storage_order else "C")
    places, _ = _framed(known(grid[None, None]), windows, ceil_mode, -1)
    for offsets in reversed(list(np.ndindex(*kernel_shape))):
        number, place = framed, places
        for axis, step in enumerate(zip(counts, windows, offsets, strict=True), 2):
            number, place = _tap(number, axis, *step), _tap(place, axis, *step)
        found = where(number.equals(y) & (place > -1), place, found)
    starts = area * counting(math.prod(x.shape[:2]))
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
    windows = _windows(x, kernel_shape, strides, dilations, pads, auto_pad)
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
    windows = _windows(x, kernel_shape, strides, dilations, pads, auto_pad)
    framed = _framed(power(op("abs", x), known(p)), windows, ceil_mode, 0)
    return power(_pooled("add", *framed, windows), known(1 / p))


@converts("GlobalLpPool")
def _global_norm(x: Tensor, /, *, p: int = 2) -> Tensor:
    return power(power(op("abs", x), known(p)).sum(*range(2, x.rank)), known(1 / p))


CONVERTERS.update(
    GlobalAveragePool=lambda x, /: x.mean(*range(2, x.rank)),
    GlobalMaxPool=lambda x, /: largest(x, *range(2, x.rank)),
)
