"""Finds out whether a graph keeps its rows apart, and makes a graph for one row take many."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.lengths import divided, names_in
from kpcore.graph.value import OPERATORS, Shape, Value, ancestry, apply

_ANYWHERE = 0
"""Stands for the spacing of the rows of a broadcast, which are all alike."""


def row_axes(outputs: Sequence[Value], rows: int) -> dict[Value, int] | None:
    """The axis of the rows in each output that has any, if no row affects another.

    `rows` is a free length. Rows may share an axis with something else on the way, so it follows
    how far apart they lie on theirs.
    """
    (name,), found = names_in(rows), dict[Value, tuple[int, int]]()
    for value in ancestry(outputs):
        settings = (value.attributes.get(key, 0) for key in ("length", "start"))
        if name in names_in(*settings):
            return None
        grown = [axis for axis, length in enumerate(value.shape) if name in names_in(length)]
        sources = {index: found[item] for index, item in enumerate(value.inputs) if item in found}
        if not grown and not sources:
            continue
        spacing = _spacing(value, grown[0], sources) if len(grown) == 1 else None
        rest = None if spacing is None else divided(value.shape[grown[0]], (spacing or 1) * rows)
        if spacing is None or rest is None or name in names_in(rest):
            return None
        found[value] = grown[0], spacing
    axes = {value: found[value][0] for value in outputs if value in found}
    return axes if all(value.shape[axis] == rows for value, axis in axes.items()) else None


def _spacing(value: Value, axis: int, sources: Mapping[int, tuple[int, int]]) -> int | None:
    """None if the operator works across rows. `sources` has the inputs that have rows."""
    if not sources:
        return {"variable": 1, "expand": _ANYWHERE}.get(value.op)
    spacings = {spacing for _, spacing in sources.values()} - {_ANYWHERE}
    if value.op == "reshape":
        old, spacing = sources[0]
        run = (spacing or 1) * math.prod(value.inputs[0].shape[old + 1 :])
        return divided(run, math.prod(value.shape[axis + 1 :]))
    across = value.op in ("slice", "concatenate") and value.attributes["axis"] == axis
    if value.op == "gather":
        across = 0 in sources and sources[0][0] == 0
    elif value.op == "matmul":
        depth = {0: len(value.shape) - 1, 1: len(value.shape) - 2}
        across = any(own == depth[index] for index, (own, _) in sources.items())
    elif OPERATORS[value.op].kernel == "product":
        across = value.op == "conv2d_filters" or axis != 0 or 1 in sources
    elif OPERATORS[value.op].kernel == "scan":
        across = axis != 0 or any(own != 0 for own, _ in sources.values())
    elif value.op == "scatter":
        across = axis == 0 or 1 in sources
    return None if across or len(spacings) > 1 else next(iter(spacings), _ANYWHERE)


def stacked(output: Value, given: Mapping[Value, Value]) -> Value:
    """`output` for each row, from variables that are each given with a leading axis of rows.

    The result names no batch size, so it fits any. On the way, rows share the first axis with
    whatever was on it, which leaves the usual layers exactly as they would be written.
    """
    done = {old: _merged(new, old.shape) for old, new in given.items()}
    some = next(iter(given.values()))
    first = apply("slice", some.reshape(-1, some.size // some.shape[0]), axis=1, start=0, stop=1)
    zeros = apply("mask", first, 0.0)
    for value in ancestry([output]):
        if any(item in done for item in value.inputs):
            done[value] = _on_first_axis(value, done) or _on_own_axis(value, done, zeros)
    if output not in done:
        raise InputError("Its output does not depend on its input.")
    return reshaped(done[output], output.shape)


def reshaped(value: Value, row: Shape) -> Value:
    """As rows of this shape, without stacking one reshape on another."""
    while value.op == "reshape":
        (value,) = value.inputs
    return value if value.shape[1:] == row and value.shape else value.reshape(-1, *row)


def _merged(value: Value, shape: Shape) -> Value:
    return reshaped(value, shape[1:])


def _on_first_axis(value: Value, done: Mapping[Value, Value]) -> Value | None:
    """The same operator, if it leaves the first axis alone."""
    sources, attributes, shape = value.inputs, dict(value.attributes), value.shape
    if value.op == "reshape":
        return _merged(done[sources[0]], shape)
    kernel, have = OPERATORS[value.op].kernel, [item in done for item in sources]
    if kernel == "map":
        fits = all(
            len(item.shape) == len(shape) and item.shape[:1] == shape[:1]
            if item in done
            else len(item.shape) < len(shape) or item.shape[:1] in ((), (1,))
            for item in sources
        )
    elif kernel == "product":
        fits = have == [True, value.op == "matmul" and len(shape) == 3]
    elif value.op == "gather":
        fits = have == [False, True] and bool(sources[1].shape)
    elif kernel == "scan":
        # Only the weight and the bias are the same for every sequence.
        fits = have == [index not in (1, 2) for index in range(len(have))]
    elif value.op == "transpose":
        fits = attributes["axes"][0] == 0
    else:
        moved = attributes.get("axes", [attributes.get("axis")])
        fits = (
            kernel != "scatter"
            and all(have)
            and 0 not in moved
            and sources[0].shape[:1] == shape[:1]
        )
        attributes |= {"shape": (-1, *shape[1:])} if value.op == "expand" else {}
    if not fits:
        return None
    return apply(value.op, *(done.get(item, item) for item in sources), **attributes)


def _on_own_axis(value: Value, done: Mapping[Value, Value], zeros: Value) -> Value:
    """The operator with one more axis, in front, for the rows."""

    def apart(item: Value, shape: Shape | None = None) -> Value:
        shape = item.shape if shape is None else shape
        if item in done:
            return reshaped(done[item], shape)
        return item.reshape(*shape) + zeros.reshape(-1, *(1,) * len(shape))

    sources, attributes, shape = value.inputs, dict[str, Any](value.attributes), value.shape
    if OPERATORS[value.op].kernel == "map":
        wide = (
            apart(item, (1,) * (len(shape) - len(item.shape)) + item.shape)
            if item in done
            else item
            for item in sources
        )
        result = apply(value.op, *wide)
    elif value.op == "matmul":
        left, right = (reshaped(apart(item), item.shape[-2:]) for item in sources)
        result = left @ right
    elif value.op == "gather" and sources[0] not in done:
        result = apply("gather", sources[0], apart(sources[1]))
    elif value.op == "gather":
        (count, *_), indices = sources[0].shape, sources[1]
        table = apart(sources[0], (count, sources[0].size // count))
        if indices in done:
            result = apply("equal", apart(indices, (indices.size, 1)), np.arange(count)) @ table
        else:
            result = apply("gather", table.transpose(1, 0, 2), indices.reshape(-1))
            result = result.transpose(1, 0, 2)
    elif OPERATORS[value.op].kernel == "product":
        raise InputError("The filters of a convolution depend on its input.")
    elif OPERATORS[value.op].kernel in ("scan", "scatter"):
        raise InputError(f"Its {value.op} cannot be run for many rows at once.")
    else:
        if "axes" in attributes:
            shifted = tuple(axis + 1 for axis in attributes["axes"])
            attributes["axes"] = (0, *shifted) if value.op == "transpose" else shifted
        attributes |= {"axis": attributes["axis"] + 1} if "axis" in attributes else {}
        attributes |= {"shape": (-1, *shape)} if value.op == "expand" else {}
        result = apply(value.op, *map(apart, sources), **attributes)
    return _merged(result, shape)
