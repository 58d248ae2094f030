"""Convolution and its transpose, over any number of axes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from kpcore.graph.lengths import has_free
from kpcore.onnx.operators.indexing import take
from kpcore.onnx.operators.limits import counting, require_size
from kpcore.onnx.operators.table import converts
from kpcore.onnx.operators.tensor import Tensor, known, op, padded, resized
from kpcore.onnx.operators.windows import (
    AutoPad,
    Ints,
    Window,
    by_channel,
    require_narrow,
    tap,
    windows_of,
)


def _geometry(windows: Sequence[Window], groups: int) -> dict[str, Any]:
    _, stride, dilation, padding, _ = zip(*windows, strict=True)
    plain = groups == 1 and dilation == (1, 1)
    extra = {} if plain else {"dilation": dilation, "groups": groups}
    return {"stride": stride, "padding": padding, **extra}


def _flat_image(x: Tensor) -> Tensor:
    return x.reshape(*x.shape[:2], 1, x.shape[2])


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
        serves = not has_free(window) and 0 <= window.after <= window.before
        serves = serves and even.stops(length) == window.stops(length)
        if len(windows) > 2 or not serves:
            x = padded(x, 2 + index, window.before, window.after)
            windows[index] = window._replace(before=0, after=0)
    if len(windows) == 2:
        _require_room(x.shape, windows)
        return op("conv2d", x, w, **_geometry(windows, groups))
    # A volume is a batch of planes, and each plane of the filter meets some of them.
    depth, count, parts = windows[0], windows[0].stops(x.shape[2]), []
    require_narrow(depth.size)
    for index in range(depth.size):
        planes = tap(x, 2, count, depth, index).move(2, 1).reshape(-1, *resized(x.shape, 2)[1:])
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
    y = _convolved(x, w, windows_of(x, w.shape[2:], strides, dilations, pads, auto_pad), group)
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
    windows = windows_of(x, w.shape[2:], strides, dilations, pads if auto_pad == "NOTSET" else ())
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
