"""Operators that rearrange, pick or reduce elements."""

from __future__ import annotations

import itertools
import math
from functools import partial

import numpy as np

from kpcore.errors import InputError
from kpcore.graph import checks
from kpcore.graph.lengths import Length, agree, all_agree, has_free
from kpcore.graph.value import Array, Operator, Shape, Value, apply, constant

MOST_INDICES = 1 << 24
"""Whole numbers up to this are exact as floats."""

SHORT_AXIS = 16


def one_hot(indices: Value, count: int) -> Value:
    """A row for each index."""
    return apply("equal", indices.reshape(-1, 1), np.arange(count))


def _with(shape: Shape, axis: int, length: int) -> Shape:
    if not 0 <= axis < len(shape):
        raise InputError(f"Shape {shape} has no axis {axis}. Use 0 to {len(shape) - 1}.")
    return (*shape[:axis], length, *shape[axis + 1 :])


def _reshaped(a: Shape, shape: Shape) -> Shape:
    if not all(isinstance(n, int | Length) for n in shape):
        raise InputError(f"Shape {a} cannot become {shape}. Give whole numbers.")
    known = math.prod(n for n in shape if n != -1)
    result = tuple(math.prod(a) // (known or 1) if n == -1 else n for n in shape)
    if shape.count(-1) > 1 or not agree(math.prod(result), math.prod(a)):
        raise InputError(f"Shape {a} cannot become {shape}. Keep the number of elements.")
    return result


def _transposed(a: Shape, axes: Shape) -> Shape:
    if sorted(axes) != list(range(len(a))):
        raise InputError(f"{axes} is no order of the axes of shape {a}. Name each once.")
    return tuple(a[axis] for axis in axes)


def _expanded(a: Shape, shape: Shape) -> Shape:
    """-1 keeps an axis as it is."""
    if len(a) != len(shape) or any(
        n != 1 and m != -1 and not agree(n, m) for n, m in zip(a, shape, strict=True)
    ):
        raise InputError(f"Shape {a} cannot expand to {shape}. Only axes of length 1 can grow.")
    return tuple(n if m == -1 else m for n, m in zip(a, shape, strict=True))


def _sliced(a: Shape, axis: int, start: int, stop: int, step: int = 1) -> Shape:
    _with(a, axis, 1)
    is_within = has_free(start, stop, a[axis]) or 0 <= start < stop <= a[axis]
    if not is_within or step < 1:
        raise InputError(f"{start}:{stop}:{step} is not within axis {axis} of shape {a}.")
    return _with(a, axis, (stop - start + step - 1) // step)


def _slice(a: Array, axis: int, start: int, stop: int, step: int = 1) -> Array:
    return a[(slice(None),) * axis + (slice(start, stop, step),)]


def padded(a: Value, axis: int, before: int, after: int) -> Value:
    """With zeros."""
    zero = constant(np.zeros((1,) * len(a.shape)))
    first, last = (
        [apply("expand", zero, shape=_with(a.shape, axis, length))] if length else []
        for length in (before, after)
    )
    return apply("concatenate", *first, a, *last, axis=axis) if first or last else a


def _slice_gradient(
    g: Value, y: Value, a: Value, axis: int, start: int, stop: int, step: int = 1
) -> list[Value]:
    count = g.shape[axis]
    if step > 1 and count > 1:
        spaced = padded(g.reshape(-1, 1, math.prod(g.shape[axis + 1 :])), 1, 0, step - 1)
        g = spaced.reshape(*_with(g.shape, axis, count * step))
        g = apply("slice", g, axis=axis, start=0, stop=(count - 1) * step + 1)
    return [padded(g, axis, start, a.shape[axis] - start - g.shape[axis])]


def _joined(first: Shape, *rest: Shape, axis: int) -> Shape:
    for other in rest:
        if not all_agree(_with(other, axis, 1), _with(first, axis, 1)):
            raise InputError(
                f"Shapes {first} and {other} cannot be joined on axis {axis}. "
                "Make the other axes match."
            )
    _with(first, axis, 1)
    return _with(first, axis, sum(shape[axis] for shape in (first, *rest)))


def _join_gradient(g: Value, y: Value, *parts: Value, axis: int) -> list[Value]:
    edges = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
    return [apply("slice", g, axis=axis, start=a, stop=b) for a, b in itertools.pairwise(edges)]


def _reduced(a: Shape, axes: Shape) -> Shape:
    if len(set(axes)) != len(axes):
        raise InputError(f"The axes {axes} repeat. Name each once.")
    for axis in axes:
        a = _with(a, axis, 1)
    return a


def _reduce(operation: np.ufunc, a: Array, axes: Shape) -> Array:
    # numpy is slow along a short last axis, such as that of an agent's choices.
    if axes == (1,) and a.ndim == 2 and a.shape[1] < SHORT_AXIS < len(a):
        return np.asarray(operation.reduce(a.T.copy()))[:, None]
    return np.asarray(operation.reduce(a, axes, keepdims=True))


def _max_gradient(g: Value, y: Value, a: Value, axes: Shape) -> list[Value]:
    # Ties share the gradient. Comparing twice is cheaper than storing the comparison.
    ties = apply("sum", apply("equal", a, y), axes=axes)
    return [apply("equal", a, y) * g / ties]


def _gather(table: Array, indices: Array) -> Array:
    rows = np.fmin(np.fmax(indices, 0), len(table) - 1).astype(np.intp)
    return np.asarray(table.take(rows, 0), table.dtype)


def _gather_gradient(g: Value, y: Value, table: Value, indices: Value) -> list[Value | None]:
    values = g.reshape(-1, *table.shape[1:])
    return [apply("scatter", values, indices.reshape(-1), rows=table.shape[0]), None]


def _scattered(values: Shape, indices: Shape, rows: int) -> Shape:
    if len(indices) != 1 or values[:1] != indices:
        raise InputError(
            f"Values of shape {values} cannot be scattered by indices of shape {indices}. "
            "Give one index for each row."
        )
    if max(rows, *indices) > MOST_INDICES:
        raise InputError(
            f"{indices[0]:,} rows cannot be scattered into {rows:,}. Use up to {MOST_INDICES:,}."
        )
    return rows, *values[1:]


def named_rows(indices: Array, rows: int) -> Array:
    """As integers, with `rows` for each index that is not one of 0 to `rows` - 1."""
    is_row = (indices >= 0) & (indices < rows) & (indices == np.floor(indices))
    return np.where(is_row, indices, rows).astype(np.intp)


def _scatter(values: Array, indices: Array, rows: int) -> Array:
    width = math.prod(values.shape[1:])
    places = named_rows(indices, rows)[:, None] * width + np.arange(width)
    sums = np.bincount(places.ravel(), values.ravel(), rows * width)[: rows * width]
    return sums.astype(values.dtype).reshape(rows, *values.shape[1:])


def _scatter_gradient(
    g: Value, y: Value, values: Value, indices: Value, rows: int
) -> list[Value | None]:
    counted = apply("equal", checks.outside(indices, 0, rows - 1, whole=True), 0.0)
    counted = counted.reshape(-1, *(1,) * (len(values.shape) - 1))
    return [apply("mask", apply("gather", g, indices), counted), None]


TABLE = {
    "stop_gradient": Operator(lambda a: a, lambda a: a, lambda g, y, a: [None], "view"),
    # It marks a place: training swaps in a random mask, and elsewhere it changes nothing.
    "dropout": Operator(lambda a, rate: a, lambda a, rate: a, lambda g, y, a, rate: [g], "view"),
    "reshape": Operator(
        _reshaped,
        lambda a, shape: a.reshape(shape),
        lambda g, y, a, shape: [g.reshape(*a.shape)],
        "view",
    ),
    "transpose": Operator(
        _transposed,
        lambda a, axes: a.transpose(axes),
        lambda g, y, a, axes: [g.transpose(*np.argsort(axes).tolist())],
        "view",
    ),
    "expand": Operator(
        _expanded,
        lambda a, shape: np.broadcast_to(a, _expanded(a.shape, shape)),
        lambda g, y, a, shape: [g],
        "view",
    ),
    "slice": Operator(_sliced, _slice, _slice_gradient, "view"),
    "concatenate": Operator(
        _joined, lambda *parts, axis: np.concatenate(parts, axis), _join_gradient, "concatenate"
    ),
    "gather": Operator(
        lambda table, indices: indices + _with(table, 0, 1)[1:], _gather, _gather_gradient, "gather"
    ),
    # Row i is the sum of the rows whose index is i. An index that names no row is left out.
    "scatter": Operator(_scattered, _scatter, _scatter_gradient, "scatter"),
    "sum": Operator(
        _reduced,
        partial(_reduce, np.add),
        lambda g, y, a, axes: [apply("expand", g, shape=a.shape)],
        "reduce",
        0,
    ),
    "max": Operator(_reduced, partial(_reduce, np.maximum), _max_gradient, "reduce", 1),
}
