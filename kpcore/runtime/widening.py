"""numpy's products and gathers of compressed weights, which never widen a whole matrix."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kpcore.compiler.sizes import clamp
from kpcore.graph.value import OPERATORS, Array, Shape, Value, ancestry, rebuilt
from kpcore.graph.weights import FORMATS, as_matrix, block_counts, dequantized, unpacked
from kpcore.runtime import single_row

SMALLEST_PIECE, LARGEST_PIECE = 1 << 17, 1 << 21
"""Weights widened at once. The first stays in the cache. Many rows do better with more."""
PIECE_A_ROW = 1 << 15
SHORTEST_RUN = 8


class _Matrix(NamedTuple):
    """How a result of `widen` follows from that operator's inputs."""

    shape: tuple[int, int]
    format: str
    block: Shape

    def rows(self, chosen: Array | slice, codes: Array, factors: Sequence[Array]) -> Array:
        values = _as_floats(codes.reshape(len(codes), -1)[chosen], self.format)
        return dequantized(values, [self._grid(f, chosen) for f in factors], (1, self.block[1]))

    def pieces(self, weights: int) -> list[slice]:
        """Slices of its rows, each with about this many weights."""
        count = max(1, weights // self.shape[1])
        return [slice(top, top + count) for top in range(0, self.shape[0], count)]

    def by_run(self, factors: Sequence[Array]) -> list[Array]:
        """The factors as matrices, if the blocks cut each row into equal runs. Otherwise none."""
        (rows, columns), (down, run) = self.shape, self.block
        if down > 1 or not SHORTEST_RUN <= run < columns or columns % run or run % 2:
            return []
        grids = (factor.reshape(rows if factor.size > 1 else 1, -1) for factor in factors)
        return [np.broadcast_to(grid, (rows, columns // run)) for grid in grids]

    def _grid(self, factor: Array, chosen: Array | slice) -> Array:
        down = block_counts(self.shape, self.block)[0] if factor.size > 1 else 1
        grid = factor.reshape(down, -1)
        if 1 < down < self.shape[0]:
            chosen = np.arange(self.shape[0])[chosen] // self.block[0]
        return grid[chosen] if down > 1 else grid


def _as_floats(codes: Array, format: str) -> Array:
    if codes.dtype != np.float16:
        return unpacked(codes, format)
    # Moving the bits is four times as fast as numpy's cast, and exact for finite numbers.
    bits = codes.view(np.int16).astype(np.int32)
    bits <<= 13
    bits &= ~0x7000_0000
    values = bits.view(np.float32)
    values *= 2.0**112
    return values


def without_widening(outputs: Sequence[Value]) -> Sequence[Value]:
    """The same graph, in which products and gathers read codes, through a `function` of theirs."""
    is_widening = any(value.op == "widen" for value in ancestry(outputs))
    return rebuilt(outputs, _reading_codes) if is_widening else outputs


def _reading_codes(value: Value, new: Mapping[Value, Value]) -> Value | None:
    if value.op == "matmul" and len(value.shape) == 2:
        x, weights = value.inputs
        is_turned = weights.op == "transpose" and weights.attributes["axes"] == (1, 0)
        if not (source := _source(weights.inputs[0] if is_turned else weights)):
            return None
        function = partial(_product, _matrix(source), is_turned)
    elif value.op == "gather" and (source := _source(value.inputs[0])):
        table, x = value.inputs
        function = partial(_gather, _matrix(source), table.shape[1:])
    else:
        return None
    inputs = tuple(new[item] for item in (x, *source.inputs))
    return Value(value.op, value.shape, inputs, {"function": function})


def _source(value: Value) -> Value | None:
    """The `widen` whose rows are this value's rows."""
    while value.op == "reshape" and value.shape[:1] == value.inputs[0].shape[:1]:
        (value,) = value.inputs
    return value if value.op == "widen" and len(value.shape) > 1 else None


def _matrix(value: Value) -> _Matrix:
    attributes = value.attributes
    return _Matrix(as_matrix(value.shape), attributes["format"], attributes.get("block", (1, 1)))


def _gather(matrix: _Matrix, row: Shape, indices: Array, codes: Array, *factors: Array) -> Array:
    chosen = OPERATORS["gather"].reference(np.arange(len(codes)), np.ravel(indices))
    return matrix.rows(chosen, codes, factors).reshape(np.shape(indices) + row)


def _product(matrix: _Matrix, is_turned: bool, x: Array, codes: Array, *factors: Array) -> Array:
    rows, columns = matrix.shape
    if len(x) == 1 and x.dtype == np.float32 and codes.flags.c_contiguous:
        # These make no other array of a piece's size, so twice as many weights fit the cache.
        given = x[0], codes.reshape(rows, -1), matrix.pieces(2 * SMALLEST_PIECE), is_turned
        if codes.dtype == np.float16 and not factors and columns % 2 == 0:
            return single_row.of_float16(*given)[None]
        if codes.itemsize == 1 and (grids := matrix.by_run(factors)):
            return single_row.of_runs(*given, FORMATS[matrix.format].packed, *grids)[None]
    pieces = matrix.pieces(clamp(PIECE_A_ROW * len(x), SMALLEST_PIECE, LARGEST_PIECE))
    if is_turned:
        turned = np.empty((rows, len(x)), np.float32)
        for piece in pieces:
            np.matmul(matrix.rows(piece, codes, factors), x.T, out=turned[piece])
        return np.ascontiguousarray(turned.T)
    total = x[:, pieces[0]] @ matrix.rows(pieces[0], codes, factors)
    for piece in pieces[1:]:
        total += x[:, piece] @ matrix.rows(piece, codes, factors)
    return np.asarray(total)
