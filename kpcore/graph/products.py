"""The matrix product and convolution. Their codes are those of shaders/network/product.comp.

Images are (batch, channels, height, width) and filters are (outputs, channels, height, width).
Convolution and its two transposes are each other's gradients.
"""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kpcore.errors import InputError
from kpcore.graph.value import Array, Operator, Shape, Value, apply


def _multiplied(a: Shape, b: Shape) -> Shape:
    if len(a) != 2 or len(b) != 2 or a[1] != b[0]:
        raise InputError(f"Shapes {a} and {b} cannot be multiplied. Give (m, k) and (k, n).")
    return a[0], b[1]


def _convolved(x: Shape, w: Shape, stride: Shape, padding: Shape) -> Shape:
    if len(x) != 4 or len(w) != 4 or x[1] != w[1]:
        raise InputError(f"Images of shape {x} do not have the channels of filters of shape {w}.")
    if len(stride) != 2 or len(padding) != 2 or min(stride) < 1 or min(padding) < 0:
        raise InputError(f"Stride {stride} and padding {padding} must be pairs, from 1 and 0 up.")
    size = tuple((x[2 + i] + 2 * padding[i] - w[2 + i]) // stride[i] + 1 for i in (0, 1))
    if min(size) < 1:
        raise InputError(f"Images of shape {x} are smaller than filters of shape {w}. Add padding.")
    return x[0], w[0], *size


def _images_shape(g: Shape, w: Shape, size: Shape, stride: Shape, padding: Shape) -> Shape:
    x = (g[0], w[1], *size)
    if _convolved(x, w, stride, padding) != g:
        raise InputError(f"Filters of shape {w} do not turn shape {x} into shape {g}.")
    return x


def _filters_shape(g: Shape, x: Shape, size: Shape, stride: Shape, padding: Shape) -> Shape:
    w = (g[1], x[1], *size)
    _images_shape(g, w, x[2:], stride, padding)
    if g[0] != x[0]:
        raise InputError(f"Shapes {g} and {x} differ in their batch.")
    return w


def _patches(x: Array, size: Shape, stride: Shape, padding: Shape) -> Array:
    """(batch, channels, rows, columns, filter height, filter width)."""
    padded = np.pad(x, [(0, 0), (0, 0), *((n, n) for n in padding)])
    return sliding_window_view(padded, (1, 1, *size))[:, :, :: stride[0], :: stride[1], 0, 0]


def _convolve(x: Array, w: Array, stride: Shape, padding: Shape) -> Array:
    patches = _patches(x, w.shape[2:], stride, padding)
    return np.tensordot(w, patches, ((1, 2, 3), (1, 4, 5))).swapaxes(0, 1)


def _to_images(g: Array, w: Array, size: Shape, stride: Shape, padding: Shape) -> Array:
    (top, left), (height, width) = padding, size
    shares = np.tensordot(w, g, (0, 1))
    x = np.zeros((w.shape[1], len(g), height + 2 * top, width + 2 * left), shares.dtype)
    for i, j in np.ndindex(w.shape[2:]):
        x[:, :, i :: stride[0], j :: stride[1]][:, :, : g.shape[2], : g.shape[3]] += shares[:, i, j]
    return x[:, :, top : top + height, left : left + width].swapaxes(0, 1)


def _to_filters(g: Array, x: Array, size: Shape, stride: Shape, padding: Shape) -> Array:
    return np.tensordot(g, _patches(x, size, stride, padding), ((0, 2, 3), (0, 2, 3)))


def _convolve_gradient(g: Value, y: Value, x: Value, w: Value, **steps: Shape) -> list[Value]:
    return [
        apply("conv2d_images", g, w, size=x.shape[2:], **steps),
        apply("conv2d_filters", g, x, size=w.shape[2:], **steps),
    ]


def _images_gradient(
    g: Value, y: Value, a: Value, w: Value, size: Shape, **steps: Shape
) -> list[Value]:
    return [
        apply("conv2d", g, w, **steps),
        apply("conv2d_filters", a, g, size=w.shape[2:], **steps),
    ]


def _filters_gradient(
    g: Value, y: Value, a: Value, x: Value, size: Shape, **steps: Shape
) -> list[Value]:
    return [apply("conv2d", x, g, **steps), apply("conv2d_images", a, g, size=x.shape[2:], **steps)]


TABLE = {
    "matmul": Operator(
        _multiplied,
        np.matmul,
        lambda g, y, a, b: (g @ b.transpose(1, 0), a.transpose(1, 0) @ g),
        "product",
        0,
    ),
    "conv2d": Operator(_convolved, _convolve, _convolve_gradient, "product", 1),
    "conv2d_images": Operator(_images_shape, _to_images, _images_gradient, "product", 2),
    "conv2d_filters": Operator(_filters_shape, _to_filters, _filters_gradient, "product", 3),
}
