"""numpy's products and gathers of compressed weights, which never widen a whole matrix."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kpcore.compiler.sizes import clamp
from kpcore.graph.value import OPERATORS, Array, Shape, Value, ancestry
from kpcore.graph.weights import as_matrix, block_counts, dequantized, unpacked

SMALLEST_PIECE, LARGEST_PIECE = 1 << 16, 1 << 21
"""Weights widened at once. The first stays in the cache. Many rows do better with more."""
PIECE_A_ROW = 1 << 13


class _Matrix(NamedTuple):
    """How a result of `widen` follows from that operator's inputs."""

    shape: tuple[int, int]
    format: str
    block: Shape

    def rows(self, chosen: Array, codes: Array, factors: Sequence[Array]) -> Array:
        grids = [self._grid(item, chosen) for item in factors]
        values = unpacked(codes.reshape(len(codes), -1)[chosen], self.format)
        return dequantized(values, grids, (1, self.block[1]))

    def run(self, top: int, count: int, codes: Array, factors: Sequence[Array]) -> Array:
        """The same for consecutive rows, whose codes need no copy."""
        chosen = np.arange(top, min(top + count, len(codes)))
        values = unpacked(codes[top : top + count].reshape(len(chosen), -1), self.format)
        return dequantized(values, [self._grid(f, chosen) for f in factors], (1, self.block[1]))

    def _grid(self, factor: Array, rows: Array) -> Array:
        down = block_counts(self.shape, self.block)[0] if factor.size > 1 else 1
        grid = factor.reshape(down, -1)
        return grid[rows // self.block[0]] if down > 1 else grid


def without_widening(outputs: Sequence[Value]) -> Sequence[Value]:
    """The same graph, in which products and gathers read codes, through a `function` of theirs."""
    order, copies = ancestry(outputs), dict[Value, Value]()
    if not any(value.op == "widen" for value in order):
        return outputs
    for value in order:
        inputs, attributes = value.inputs, value.attributes
        if value.op == "matmul" and len(value.shape) == 2:
            is_turned = inputs[1].op == "transpose" and inputs[1].attributes["axes"] == (1, 0)
            if source := _source(inputs[1].inputs[0] if is_turned else inputs[1]):
                attributes = {"function": partial(_product, _matrix(source), is_turned)}
                inputs = (inputs[0], *source.inputs)
        elif value.op == "gather" and (source := _source(inputs[0])):
            attributes = {"function": partial(_gather, _matrix(source), inputs[0].shape[1:])}
            inputs = (inputs[1], *source.inputs)
        copies[value] = Value(value.op, value.shape, tuple(copies[i] for i in inputs), attributes)
    return [copies[value] for value in outputs]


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
    count = max(1, clamp(PIECE_A_ROW * len(x), SMALLEST_PIECE, LARGEST_PIECE) // columns)
    tops = range(0, rows, count)
    if is_turned:
        turned = np.empty((rows, len(x)), np.float32)
        for top in tops:
            np.matmul(matrix.run(top, count, codes, factors), x.T, out=turned[top : top + count])
        return np.ascontiguousarray(turned.T)
    total = np.zeros((len(x), columns), np.float32)
    for top in tops:
        total += x[:, top : top + count] @ matrix.run(top, count, codes, factors)
    return total
