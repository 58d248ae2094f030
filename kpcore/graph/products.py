"""The matrix product and convolution. Their codes are those of shaders/network/product.comp.

Images are (batch, channels, height, width), and filters are (outputs, channels of one group,
height, width). Convolution and its two transposes are each other's gradients.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.convolving import Steps, convolve, to_filters, to_images
from kpcore.graph.lengths import agree, all_agree, usually_at_least
from kpcore.graph.value import Operator, Shape, Value, apply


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
    size = steps.output_size(x[2:], w[2:])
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
    "conv2d": Operator(_convolved, convolve, _convolve_gradient, "product", 1),
    "conv2d_images": Operator(_images_shape, to_images, _images_gradient, "product", 2),
    "conv2d_filters": Operator(_filters_shape, to_filters, _filters_gradient, "product", 3),
}
