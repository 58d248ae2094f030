"""Gathers and scatters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.lengths import all_agree, has_free, usually_at_least
from kpcore.graph.value import Shape
from kpcore.onnx.operators.arithmetic import cast
from kpcore.onnx.operators.limits import counting
from kpcore.onnx.operators.reductions import MOST_PAIRS, largest, product, smallest
from kpcore.onnx.operators.table import converts
from kpcore.onnx.operators.tensor import (
    EXACT,
    INDEX,
    NeedsNumpy,
    Tensor,
    along,
    ints,
    join,
    known,
    of_lengths,
    op,
    places,
    resized,
    where,
)

Reduction = Literal["none", "add", "mul", "max", "min"]
SHORT_AXIS = 64
"""Along an axis this short, picking by comparison keeps the rows of a batch apart."""
VARYING_SHAPE = "the shape of its result depends on the data"


def _checked(indices: Tensor, length: int) -> Tensor:
    """From 0 up. The device cannot raise an error, so it leaves a bad index to numpy."""
    indices = cast(indices, INDEX)
    outside = (indices < -length) | (indices > length - 1)
    if not outside.known:
        indices = indices.inexact_where(outside)
    elif outside.setting.any():
        raise InputError(
            f"Index {indices.setting[outside.setting][0]} is outside an axis of length {length}. "
            f"Use {-length} to {length - 1}."
        )
    return op("add", indices, op("mask", of_lengths(length), indices < 0), bounded=True)


def take(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """The indices are from 0 up, and within the axis."""
    shape = resized(x.shape, axis, *indices.shape)
    if 0 in shape:
        return known(np.zeros(shape), x.dtype)
    if indices.known or (indices.has_lengths and indices.size == 1):
        chosen = ints(indices) if indices.has_lengths else indices.setting.ravel()
        steps = set(np.diff(chosen).tolist()) or {1}
        if len(steps) == 1 and min(steps) > 0:
            first, last = ints([chosen[0], chosen[-1]])
            return x.slice(axis, first, last + 1, min(steps)).reshape(*shape)
    if axis == 0:
        return op("gather", x, indices)
    table = x.reshape(math.prod(x.shape[:axis]), x.shape[axis], -1).transpose(1, 0, 2)
    return op("gather", table, indices.reshape(-1)).transpose(1, 0, 2).reshape(*shape)


def _flat(coordinates: Sequence[Tensor], shape: Shape) -> Tensor:
    """Row-major positions, from a coordinate on each axis."""
    if not usually_at_least(EXACT, math.prod(shape)) and not all(
        item.known for item in coordinates
    ):
        raise NeedsNumpy("it indexes more than 2^24 elements")
    total = known(0, INDEX)
    for coordinate, length in zip(coordinates, shape, strict=True):
        total = op("add", op("multiply", total, length, bounded=True), coordinate, bounded=True)
    return total


def _own_places(shape: Shape) -> list[Tensor]:
    return [places(n, axis, len(shape)) for axis, n in enumerate(shape)]


def _element_places(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    if indices.rank != x.rank or not all(
        usually_at_least(x.shape[i], indices.shape[i]) for i in range(x.rank) if i != axis
    ):
        raise InputError(f"Indices of shape {indices.shape} do not fit data of shape {x.shape}.")
    coordinates = _own_places(indices.shape)
    coordinates[axis] = _checked(indices, x.shape[axis])
    return _flat(coordinates, x.shape)


def _block_places(x: Tensor, indices: Tensor, batch_axes: int = 0) -> tuple[Tensor, Tensor]:
    """`x` with its indexed axes as one, and the position on it that each list of indices names."""
    *outer, depth = indices.shape
    if not all_agree(indices.shape[:batch_axes], x.shape[:batch_axes]):
        raise InputError(f"Indices of shape {indices.shape} do not fit data of shape {x.shape}.")
    coordinates = _own_places(tuple(outer))[:batch_axes]
    for index in range(depth):
        column = indices.slice(len(outer), index, index + 1).reshape(*outer)
        coordinates.append(_checked(column, x.shape[batch_axes + index]))
    indexed, rest = x.shape[: len(coordinates)], x.shape[len(coordinates) :]
    return x.reshape(math.prod(indexed), *rest), _flat(coordinates, indexed).expand(*outer)


@converts("Gather")
def _gather(x: Tensor, indices: Tensor, /, *, axis: int = 0) -> Tensor:
    return take(x, _checked(indices, x.shape[x.axis(axis)]), x.axis(axis))


@converts("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, /, *, axis: int = 0) -> Tensor:
    axis = x.axis(axis)
    length, alike = x.shape[axis], resized(x.shape, axis) == resized(indices.shape, axis)
    if (x.known and indices.known) or not alike or has_free(length) or length > SHORT_AXIS:
        return take(x.reshape(-1), _element_places(x, indices, axis), 0)
    wanted = _checked(indices, length).reshape(*resized(x.shape, axis, indices.shape[axis], 1))
    hits = wanted.equals(along(counting(length), axis, x.rank))
    picked = op("mask", x.reshape(*resized(x.shape, axis, 1, length)), hits)
    return op("sum", picked, axes=(axis + 1,), bounded=True).reshape(*indices.shape)


@converts("GatherND")
def _gather_blocks(x: Tensor, indices: Tensor, /, *, batch_dims: int = 0) -> Tensor:
    return take(*_block_places(x, indices, batch_dims), 0)


def scattered(rows: Tensor, spots: Tensor, updates: Tensor, reduction: Reduction) -> Tensor:
    """`rows`, with a row of `updates` put at each place. Without a reduction the last one wins."""
    count, shape = spots.size, rows.shape
    if not count:
        return rows
    spots, updates = spots.reshape(count), updates.reshape(count, *shape[1:])
    sources = counting(shape[0] + count)
    if reduction == "none" and spots.known:
        sources[spots.setting] = sources[shape[0] :].copy()
        return take(join([rows, updates], 0), known(sources[: shape[0]]), 0)
    if rows.size * count > MOST_PAIRS or (rows.known and spots.known and updates.known):
        data, at, new = (item.numbers("it scatters too much") for item in (rows, spots, updates))
        ufuncs: dict[str, Any] = {"add": np.add, "mul": np.multiply}
        ufuncs |= {"max": np.maximum, "min": np.minimum}
        ufuncs[reduction].at(result := data.copy(), at, new)
        return known(result, rows.dtype)
    hits = spots.equals(sources[: shape[0], None])
    if reduction == "none":
        last = largest(op("mask", known(sources[shape[0] :]), hits), 1).reshape(-1)
        return take(join([rows, updates], 0), op("maximum", last, sources[: shape[0]]), 0)
    hits = hits.reshape(*hits.shape, *(1,) * (rows.rank - 1))
    old = rows.reshape(shape[0], 1, *shape[1:])
    offers = where(hits, updates, {"add": 0, "mul": 1}.get(reduction, old))
    combine = {"add": Tensor.sum, "mul": product, "max": largest, "min": smallest}[reduction]
    return combine(join([old, offers], 1), 1).reshape(*shape)


@converts("ScatterElements", "Scatter")
def _scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, /, *, axis: int = 0, reduction: Reduction = "none"
) -> Tensor:
    spots = _element_places(x, indices, x.axis(axis))
    return scattered(x.reshape(x.size), spots, updates, reduction).reshape(*x.shape)


@converts("ScatterND")
def _scatter_blocks(
    x: Tensor, indices: Tensor, updates: Tensor, /, *, reduction: Reduction = "none"
) -> Tensor:
    return scattered(*_block_places(x, indices), updates, reduction).reshape(*x.shape)


@converts("OneHot")
def _one_hot(indices: Tensor, depth: Tensor, values: Tensor, /, *, axis: int = -1) -> Tensor:
    axis, (count,) = indices.axis(axis, 1), ints(depth)
    wanted = cast(indices, INDEX).reshape(*indices.shape[:axis], 1, *indices.shape[axis:])
    spots = along(counting(count), axis, wanted.rank)
    hits = wanted.equals(spots) | wanted.equals(spots - count)
    return where(hits, values.slice(0, 1, 2), values.slice(0, 0, 1))


@converts("ReverseSequence")
def _reverse(x: Tensor, lengths: Tensor, /, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    batch_axis, time_axis = x.axis(batch_axis), x.axis(time_axis)
    times = places(x.shape[time_axis], time_axis, x.rank)
    ends = lengths.reshape(-1, *(1,) * (x.rank - batch_axis - 1))
    sources = where(times < ends, ends - times - 1, times)
    return gather_elements(x, sources.expand(*x.shape), axis=time_axis)


@converts("NonZero")
def _non_zero(x: Tensor, /) -> Tensor:
    return known(np.argwhere(x.numbers(VARYING_SHAPE)).T, INDEX)


@converts("Compress")
def _compress(x: Tensor, condition: Tensor, /, *, axis: int | None = None) -> Tensor:
    spots = known(np.flatnonzero(condition.numbers(VARYING_SHAPE)), INDEX)
    return _gather(x.reshape(-1) if axis is None else x, spots, axis=axis or 0)
