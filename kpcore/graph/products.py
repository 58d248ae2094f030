"""The matrix product and convolution. Their codes are those of shaders/network/product.comp.

Images are (batch, channels, height, width), and filters are (outputs, channels of one group,
height, width). Convolution and its two transposes are each other's gradients.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kpcore.errors import InputError
from kpcore.graph.lengths import agree, all_agree, usually_at_least
from kpcore.graph.value import Array, Operator, Shape, Value, apply


class Steps(NamedTuple):
    """The attributes that the three convolutions share."""

    stride: Shape
    padding: Shape
    dilation: Shape = (1, 1)
    groups: int = 1

    @classmethod
    def of(cls, size: Shape = (), **attributes: Any) -> Steps:
        return cls(**attributes)

    def reach(self, size: Shape) -> Shape:
        """The pixels that a filter of this size spans."""
        return tuple((n - 1) * gap + 1 for n, gap in zip(size, self.dilation, strict=True))


def _multiplied(a: Shape, b: Shape) -> Shape:
    if not 2 <= len(a) == len(b) <= 3 or not all_agree((*a[:-2], a[-1]), b[:-1]):
        raise InputError(
            f"Shapes {a} and {b} cannot be multiplied. Give (m, k) and (k, n), or equal stacks."
        )
    return *a[:-1], b[-1]


def _turned(a: Value) -> Value:
    return a.transpose(1, 0) if len(a.shape) == 2 else a.transpose(0, 2, 1)


def _convolved(x: Shape, w: Shape, **attributes: Any) -> Shape:
    stride, padding, dilation, groups = steps = Steps(**attributes)
    w = tuple(map(int, w))  # No length of a filter may be free.
    if len(x) != 4 or len(w) != 4 or not agree(x[1], w[1] * groups) or w[0] % groups:
        raise InputError(f"Images of shape {x} do not have the channels of filters of shape {w}.")
    if {len(stride), len(padding), len(dilation)} != {2} or min(*stride, *dilation) < 1:
        raise InputError(f"Stride {stride} and dilation {dilation} must be pairs, from 1 up.")
    if min(padding) < 0 or max(*stride, *padding, *dilation) > 0xFFFF:
        raise InputError(f"Padding {padding}, stride and dilation must be from 0 to 65,535.")
    reach = steps.reach(w[2:])
    size = tuple((x[2 + i] + 2 * padding[i] - reach[i]) // stride[i] + 1 for i in (0, 1))
    if not all(usually_at_least(side, 1) for side in size):
        raise InputError(f"Images of shape {x} are smaller than filters of shape {w}. Add padding.")
    return x[0], w[0], *size


def _images_shape(g: Shape, w: Shape, size: Shape, **steps: Any) -> Shape:
    x = (g[0], w[1] * Steps(**steps).groups, *size)
    if not all_agree(_convolved(x, w, **steps), g):
        raise InputError(f"Filters of shape {w} do not turn shape {x} into shape {g}.")
    return x


def _filters_shape(g: Shape, x: Shape, size: Shape, **steps: Any) -> Shape:
    w = (g[1], x[1] // max(Steps(**steps).groups, 1), *size)
    if _convolved(x, w, **steps) != g:
        raise InputError(f"Filters of shape {w} do not turn shape {x} into shape {g}.")
    return w


def _patches(x: Array, size: Shape, steps: Steps) -> Array:
    """(groups, a filter's weights, the output's places)."""
    (top, left), (down, across), (tall, wide) = steps.padding, steps.stride, steps.dilation
    padded = np.zeros((*x.shape[:2], x.shape[2] + 2 * top, x.shape[3] + 2 * left), x.dtype)
    padded[:, :, top : top + x.shape[2], left : left + x.shape[3]] = x
    windows = sliding_window_view(padded, (1, 1, *steps.reach(size)))
    taps = windows[:, :, ::down, ::across, 0, 0, ::tall, ::wide].transpose(1, 4, 5, 0, 2, 3)
    return taps.reshape(steps.groups, -1, taps[0, 0, 0].size)


def _by_group(g: Array, groups: int) -> Array:
    """(groups, filters of one group, the output's places)."""
    return g.swapaxes(0, 1).reshape(groups, g.shape[1] // groups, -1)


def _convolve(x: Array, w: Array, **attributes: Any) -> Array:
    steps, shape = Steps(**attributes), _convolved(x.shape, w.shape, **attributes)
    y = w.reshape(steps.groups, -1, w[0].size) @ _patches(x, w.shape[2:], steps)
    return np.asarray(y.reshape(len(w), len(x), *shape[2:]).swapaxes(0, 1))


def _to_images(g: Array, w: Array, size: Shape, **attributes: Any) -> Array:
    (down, across), (top, left), (tall, wide), groups = Steps(**attributes)
    shares = w.reshape(groups, -1, w[0].size).swapaxes(1, 2) @ _by_group(g, groups)
    shares = shares.reshape(-1, *w.shape[2:], len(g), *g.shape[2:])
    x = np.zeros((len(shares), len(g), size[0] + 2 * top, size[1] + 2 * left), shares.dtype)
    for i, j in np.ndindex(w.shape[2:]):
        under = x[:, :, i * tall :: down, j * wide :: across]
        under[:, :, : g.shape[2], : g.shape[3]] += shares[:, i, j]
    return x[:, :, top : top + size[0], left : left + size[1]].swapaxes(0, 1)


def _to_filters(g: Array, x: Array, size: Shape, **attributes: Any) -> Array:
    steps = Steps(**attributes)
    w = _by_group(g, steps.groups) @ _patches(x, size, steps).swapaxes(1, 2)
    return np.asarray(w.reshape(g.shape[1], -1, *size))


def _convolve_gradient(g: Value, y: Value, x: Value, w: Value, **steps: Any) -> list[Value]:
    return [
        apply("conv2d_images", g, w, size=x.shape[2:], **steps),
        apply("conv2d_filters", g, x, size=w.shape[2:], **steps),
    ]


def _images_gradient(
    g: Value, y: Value, a: Value, w: Value, size: Shape, **steps: Any
) -> list[Value]:
    return [
        apply("conv2d", g, w, **steps),
        apply("conv2d_filters", a, g, size=w.shape[2:], **steps),
    ]


def _filters_gradient(
    g: Value, y: Value, a: Value, x: Value, size: Shape, **steps: Any
) -> list[Value]:
    return [apply("conv2d", x, g, **steps), apply("conv2d_images", a, g, size=x.shape[2:], **steps)]


TABLE = {
    "matmul": Operator(
        _multiplied, np.matmul, lambda g, y, a, b: (g @ _turned(b), _turned(a) @ g), "product", 0
    ),
    "conv2d": Operator(_convolved, _convolve, _convolve_gradient, "product", 1),
    "conv2d_images": Operator(_images_shape, _to_images, _images_gradient, "product", 2),
    "conv2d_filters": Operator(_filters_shape, _to_filters, _filters_gradient, "product", 3),
}
