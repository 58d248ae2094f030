"""Cuts weights that are larger than a buffer into runs of rows, and rewrites what reads them."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kpcore.graph.value import Value, apply, rebuilt, variable
from kpcore.graph.weights import block_counts


class _Pieces(NamedTuple):
    """A value that is the concatenation of these."""

    axis: int
    values: Sequence[Value]

    @property
    def ranges(self) -> list[tuple[int, int]]:
        lengths = (value.shape[self.axis] for value in self.values)
        return list(itertools.pairwise(itertools.accumulate(lengths, initial=0)))


def split(outputs: Sequence[Value], rows: Mapping[str, Mapping[str, int]]) -> list[Value]:
    """`rows` gives, for each variable that is cut, the name and the rows of each of its pieces.

    Products and gathers work on the pieces in turn. Any other reader gets them joined again.
    """
    cut: dict[Value, _Pieces] = {}

    def rule(value: Value, whole: Mapping[Value, Value]) -> Value | None:
        inputs = tuple(whole[source] for source in value.inputs)
        first = cut.get(value.inputs[0]) if inputs else None
        if value.op == "variable" and value.attributes["name"] in rows:
            counts = rows[value.attributes["name"]].items()
            cut[value] = _Pieces(0, [variable(n, (count, *value.shape[1:])) for n, count in counts])
        elif first and (pieces := _piecewise(value, first, inputs[1:])):
            cut[value] = pieces
        if value in cut:
            return apply("concatenate", *cut[value].values, axis=cut[value].axis)
        if value.op == "gather" and first and not first.axis:
            return _gathered(first, inputs[1])
        if value.op == "matmul" and len(value.shape) == 2 and value.inputs[1] in cut:
            return _multiplied(inputs[0], cut[value.inputs[1]])
        return None

    return rebuilt(outputs, rule)


def _piecewise(value: Value, source: _Pieces, others: Sequence[Value]) -> _Pieces | None:
    """The same operator on each piece of its first input, if that gives pieces of its result."""
    axis, pieces = source
    if value.op == "widen":
        ranged = zip(pieces, source.ranges, strict=True)
        return _Pieces(0, [_widened(value, piece, others, *own) for piece, own in ranged])
    if value.op == "transpose":
        axes = value.attributes["axes"]
        return _Pieces(axes.index(axis), [piece.transpose(*axes) for piece in pieces])
    if value.op == "reshape" and not axis and value.shape[:1] == value.inputs[0].shape[:1]:
        return _Pieces(0, [piece.reshape(-1, *value.shape[1:]) for piece in pieces])
    if value.op == "matmul" and len(value.shape) == 2 and not axis:
        return _Pieces(0, [piece @ others[0] for piece in pieces])
    return None


def _widened(value: Value, codes: Value, factors: Sequence[Value], start: int, stop: int) -> Value:
    """A piece begins at the top of a block, unless the blocks are as tall as the tensor."""
    block = value.attributes.get("block", (1, 1))
    down = block_counts(value.shape, block)[0]
    first, end = start // block[0], -(-stop // block[0])
    own = [
        apply("slice", item.reshape(down, -1), axis=0, start=first, stop=end)
        if item.size > 1 and down > 1
        else item
        for item in factors
    ]
    return apply("widen", codes, *own, **value.attributes)


def _gathered(table: _Pieces, indices: Value) -> Value:
    """Each piece clamps the indices to its own rows, and a later one wins where they reach it."""
    found = apply("gather", table.values[0], indices)
    places = indices.reshape(*indices.shape, *(1,) * (len(found.shape) - len(indices.shape)))
    for piece, (start, _) in zip(table.values[1:], table.ranges[1:], strict=True):
        reached = apply("greater", apply("floor", places), start - 1)
        rows = apply("gather", piece, indices - start)
        found = apply("mask", rows, reached) + apply("mask", found, 1.0 - reached)
    return found


def _multiplied(left: Value, right: _Pieces) -> Value:
    if right.axis:
        return apply("concatenate", *(left @ piece for piece in right.values), axis=1)
    parts = (apply("slice", left, axis=1, start=start, stop=stop) for start, stop in right.ranges)
    first, *rest = (part @ piece for part, piece in zip(parts, right.values, strict=True))
    return sum(rest, first)
