"""Layers for images, of shape (batch, channels, height, width)."""

from __future__ import annotations

from collections.abc import Callable

from kpcore import inputs
from kpcore.errors import InputError
from kpcore.graph.value import Value, apply
from kpcore.nn.checks import as_list, as_whole
from kpcore.nn.tracing import Layer, Scope, require_shape

Pair = int | tuple[int, int]


def _pair(
    name: str, value: object, check: Callable[[str, object], int] = inputs.as_count
) -> tuple[int, int]:
    both = [value, value] if (items := as_list(value)) is None else items
    if len(both) != 2:
        raise InputError(f"{name} is {value!r}; use one number, or a height and a width.")
    return check(name, both[0]), check(name, both[1])


class Conv2d(Layer):
    """The weight's shape is (out_channels, in_channels, height, width). Padding is zeros."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Pair = 0,
        bias: bool = True,
    ) -> None:
        self.in_channels = inputs.as_count("in_channels", in_channels)
        self.out_channels = inputs.as_count("out_channels", out_channels)
        self.kernel_size = _pair("kernel_size", kernel_size)
        self.stride = _pair("stride", stride)
        self.padding = _pair("padding", padding, as_whole)
        self.bias = bool(bias)

    def forward(self, x: Value, scope: Scope) -> Value:
        channels, (height, width) = self.in_channels, self.kernel_size
        fits = len(x.shape) == 4 and x.shape[1] == channels
        require_shape(fits, f"(batch, {channels}, height, width)")
        fan_in = channels * height * width
        weight = scope.uniform("weight", (self.out_channels, channels, height, width), fan_in)
        y = apply("conv2d", x, weight, stride=self.stride, padding=self.padding)
        if not self.bias:
            return y
        return y + scope.uniform("bias", (self.out_channels,), fan_in).reshape(-1, 1, 1)


def _windows(x: Value, axis: int, size: int, stride: int) -> Value:
    """Splits an axis in two: which window, and the place within it."""
    count = (x.shape[axis] - size) // stride + 1
    before, after = (-1, *x.shape[1:axis]), x.shape[axis + 1 :]
    if size == stride:
        if count * size < x.shape[axis]:
            x = apply("slice", x, axis=axis, start=0, stop=count * size)
        return x.reshape(*before, count, size, *after)
    reach = (count - 1) * stride + 1
    places = (
        apply("slice", x, axis=axis, start=start, stop=start + reach, step=stride)
        for start in range(size)
    )
    pieces = (place.reshape(*before, count, 1, *after) for place in places)
    return apply("concatenate", *pieces, axis=axis + 1)


class _Pool(Layer):
    def __init__(self, size: Pair = 2, stride: Pair | None = None) -> None:
        self.size = _pair("size", size)
        self.stride = self.size if stride is None else _pair("stride", stride)

    def forward(self, x: Value, scope: Scope) -> Value:
        tall, wide = self.size
        fits = len(x.shape) == 4 and x.shape[2] >= tall and x.shape[3] >= wide
        require_shape(fits, f"(batch, channels, at least {tall}, at least {wide})")
        windows = _windows(_windows(x, 2, tall, self.stride[0]), 4, wide, self.stride[1])
        _, channels, rows, _, columns, _ = windows.shape
        return self._pooled(windows).reshape(-1, channels, rows, columns)

    def _pooled(self, windows: Value) -> Value:
        raise NotImplementedError


class MaxPool2d(_Pool):
    """The maximum of each window. The stride defaults to the size. Partial ones are dropped."""

    def _pooled(self, windows: Value) -> Value:
        return apply("max", windows, axes=(3, 5))


class AvgPool2d(_Pool):
    """The mean of each window. The stride defaults to the size. Partial ones are dropped."""

    def _pooled(self, windows: Value) -> Value:
        return windows.mean(3, 5)


class Upsample(Layer):
    """Repeats each pixel `factor` times down and across."""

    def __init__(self, factor: Pair = 2) -> None:
        self.factor = _pair("factor", factor)

    def forward(self, x: Value, scope: Scope) -> Value:
        require_shape(len(x.shape) == 4, "(batch, channels, height, width)")
        (channels, height, width), (tall, wide) = x.shape[1:], self.factor
        pixels = x.reshape(-1, channels, height, 1, width, 1)
        blocks = apply("expand", pixels, shape=(-1, -1, -1, tall, -1, wide))
        return blocks.reshape(-1, channels, height * tall, width * wide)
