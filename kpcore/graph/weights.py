"""Weights that are stored in fewer bits, and the operator that widens them to float32.

`widen(codes, scales, zeros)` is (code - zero) * scale, where the last two may be left out. It takes
the codes as a matrix with a row for each place on their first axis. That matrix is tiled with
blocks of `block` = (rows, columns), and `scales` and `zeros` each hold one number for every block,
in row-major order, or one for all. So it covers a scale for a tensor, a channel or a short run.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.value import OPERATORS, Array, Operator, Shape, Value

LARGE = 128 * 128
"""A tensor of up to this many elements gains nothing from being stored apart, or in fewer bits."""


class Format(NamedTuple):
    code: int
    """Its number in shaders/network/weights.glsl."""
    type: str
    """Of the tensor that holds the codes."""
    packed: int = 1
    """The codes in each element of that tensor, the first in its lowest bits."""

    @property
    def bits(self) -> int:
        return 8 * np.dtype(self.type).itemsize // self.packed


FORMATS = {
    "float32": Format(0, "float32"),
    "float16": Format(1, "float16"),
    "int8": Format(2, "int8"),
    "uint8": Format(3, "uint8"),
    "uint4": Format(4, "uint8", packed=2),
}


def as_matrix(shape: Shape) -> tuple[int, int]:
    return shape[0], math.prod(shape[1:])


def block_counts(shape: Shape, block: Shape) -> tuple[int, int]:
    """The blocks down and across a widened tensor. The last ones may be partial."""
    rows, columns = as_matrix(shape)
    return -(-rows // block[0]), -(-columns // block[1])


def is_given(value: Value) -> bool:
    """Whether it is a variable, or holds the same numbers as one."""
    if value.op == "widen" and len(value.inputs) == 1 and value.shape == value.inputs[0].shape:
        (value,) = value.inputs
    return value.op == "variable"


def is_widened(value: Value) -> bool:
    """Whether it is the result of `widen`, or a view of that."""
    while value.inputs and OPERATORS[value.op].kernel == "view":
        (value,) = value.inputs
    return value.op == "widen"


def widened_shape(codes: Shape, *factors: Shape, format: str, block: Shape = (1, 1)) -> Shape:
    is_block = len(block) == 2 and all(type(length) is int and length > 0 for length in block)
    if not (is_block and format in FORMATS and codes and len(factors) <= 2):
        raise InputError(f"Shape {codes} cannot be widened from {format!r} in blocks of {block}.")
    shape = (*codes[:-1], codes[-1] * FORMATS[format].packed)
    count = math.prod(block_counts(shape, block))
    if any(math.prod(own) not in (1, count) for own in factors):
        raise InputError(
            f"Shape {shape} has {count:,} blocks of {block}, but its scales and zero points have "
            f"shapes {factors}. Give one for each block, or one for all."
        )
    return shape


def widen(codes: Array, *factors: Array, format: str, block: Shape = (1, 1)) -> Array:
    shape = widened_shape(
        codes.shape, *(item.shape for item in factors), format=format, block=block
    )
    values = unpacked(codes, format).reshape(as_matrix(shape))
    counts = block_counts(shape, block)
    grids = [item.reshape(counts if item.size > 1 else (1, 1)) for item in factors]
    return dequantized(values, grids, block).reshape(shape)


def unpacked(codes: Array, format: str) -> Array:
    """The codes as floats, in an array of their own. Floats of any precision may stand for them."""
    precision = np.float64 if codes.dtype == np.float64 else np.float32
    if FORMATS[format].packed == 2:
        pairs = codes.astype("<u2", order="C")
        codes = ((pairs | pairs << 4) & 0x0F0F).view(np.uint8)
    return codes.astype(precision, order="C")


def dequantized(values: Array, grids: list[Array], block: Shape) -> Array:
    """Apply the scales and any zeros, each a matrix of blocks or (1, 1), to a matrix in place."""
    for grid, operate in reversed(list(zip(grids, (np.multiply, np.subtract), strict=False))):
        for axis, (count, length) in enumerate(zip(grid.shape, values.shape, strict=True)):
            if 1 < count < length:
                grid = grid.repeat(block[axis], axis)[: len(values), : values.shape[1]]
        operate(values, grid, out=values)
    return values


TABLE = {
    "widen": Operator(
        widened_shape, widen, lambda g, y, *inputs, **_: [None] * len(inputs), "widen"
    )
}
