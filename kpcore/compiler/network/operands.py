"""How a product's operands lie in memory, in the terms of shaders/network/operands.glsl."""

from __future__ import annotations

import math
from typing import NamedTuple

from kpcore.compiler.network.chain import Product
from kpcore.compiler.network.geometry import FORWARD, TO_FILTERS, TO_IMAGES
from kpcore.compiler.network.views import View

GEOMETRY = (
    *("CHANNELS", "HEIGHT", "WIDTH", "FILTERS", "OUT_HEIGHT", "OUT_WIDTH"),
    *("FILTER_HEIGHT", "FILTER_WIDTH", "STRIDE_Y", "STRIDE_X", "PAD_Y", "PAD_X", "GAP_Y", "GAP_X"),
)
POINTWISE = (1, 1, 1, 1, 0, 0)
"""The size, stride and padding of a convolution whose right operand is just its images."""


class Operand(NamedTuple):
    view: View
    pitch: int
    layer_pitch: int
    is_turned: bool
    is_aligned: bool
    """Whether it can be loaded four floats at a time."""


class Operands(NamedTuple):
    left: Operand
    right: Operand
    results_are_aligned: bool
    """Whether each four results in a row of the product lie side by side."""

    @classmethod
    def of(cls, product: Product) -> Operands:
        left, right, mode, sizes = product.left, product.right, product.code, product.geometry
        _, rows, columns, depth = product.sizes
        if not mode:
            return cls(_matrix(left), _matrix(right), columns % 4 == 0)
        # Only the filters, and a gradient's planes, lie in runs along the depth.
        run = {FORWARD: depth, TO_IMAGES: 1, TO_FILTERS: math.prod(left.shape[2:])}[mode]
        is_plain = mode == FORWARD and sizes[6:12] == POINTWISE
        has_quads = is_plain and right.is_aligned(math.prod(right.shape[2:]))
        results = {FORWARD: sizes[4:6], TO_IMAGES: sizes[1:3], TO_FILTERS: (columns,)}[mode]
        return cls(
            Operand(left, depth, rows * depth, False, left.is_aligned(run, depth)),
            Operand(right, 0, 0, mode == TO_FILTERS, has_quads),
            math.prod(results) % 4 == 0,
        )

    def constants(self, product: Product) -> dict[str, int]:
        flags = (
            self.left.is_turned,
            self.right.is_turned,
            self.left.is_aligned,
            self.right.is_aligned,
        )
        names = "MODE", "LEFT_TURNED", "RIGHT_TURNED", "LEFT_ALIGNED", "RIGHT_ALIGNED", *GEOMETRY
        numbers = product.code, *map(int, flags), *(product.geometry or (1,) * len(GEOMETRY))
        return dict(zip(names, numbers, strict=True))


def _matrix(view: View) -> Operand:
    run, pitch = (
        (view.shape[-2], view.strides[-1]) if view.is_turned else (view.shape[-1], view.strides[-2])
    )
    layer_pitch = view.strides[0] if len(view.shape) == 3 else 0
    return Operand(
        view, pitch, layer_pitch, view.is_turned, view.is_aligned(run, pitch, layer_pitch)
    )
