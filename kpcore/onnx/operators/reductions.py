"""Reductions, running totals, and the operators that rank elements."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.lengths import has_free, usually_at_least
from kpcore.onnx.operators.arithmetic import cast, log1p
from kpcore.onnx.operators.table import CONVERTERS, converts
from kpcore.onnx.operators.tensor import (
    BOOL,
    DOUBLE,
    FLOAT,
    INDEX,
    DType,
    Tensor,
    ints,
    known,
    op,
    padded,
    places,
)

MOST_PAIRS = 1 << 24
"""Where the device would compare more pairs of elements than this, numpy does the work."""

Reduction = Callable[..., Tensor]


def limit(dtype: DType, highest: bool) -> float:
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if highest else np.iinfo(dtype).min
    return highest if dtype == BOOL else (math.inf if highest else -math.inf)


def largest(x: Tensor, *axes: int) -> Tensor:
    if x.known:
        return known(x.setting.max(axes, keepdims=True, initial=limit(x.dtype, False)), x.dtype)
    return op("max", x, axes=axes) if axes else x


def smallest(x: Tensor, *axes: int) -> Tensor:
    if x.known:
        return known(x.setting.min(axes, keepdims=True, initial=limit(x.dtype, True)), x.dtype)
    turned = op("multiply", x, known(-1.0, FLOAT), dtype=FLOAT)
    return (-largest(turned, *axes)).retyped(x.dtype)


def peak(x: Tensor, *axes: int) -> Tensor:
    """The maximum, to subtract before exp(). It cancels out, so it needs no gradient."""
    return op("stop_gradient", largest(x, *axes))


def product(x: Tensor, *axes: int) -> Tensor:
    if x.known:
        return known(x.setting.prod(axes, keepdims=True), x.dtype)
    for axis in axes:
        while (length := int(x.shape[axis])) > 1:
            half = (length + 1) // 2
            x = x.slice(axis, 0, half) * padded(x.slice(axis, half, length), axis, 0, length % 2, 1)
    return x


def log_of_total(shifted: Tensor, *axes: int) -> Tensor:
    """log(sum(exp(shifted))). Leaving the peak's 1 out of the sum keeps the digits of the rest."""
    peaks = shifted.equals(0).retyped(shifted.dtype)
    return log1p((op("exp", shifted) - peaks).sum(*axes) + (peaks.sum(*axes) - 1))


def _log_sum_exp(x: Tensor, *axes: int) -> Tensor:
    top = peak(x, *axes)
    shift = op("mask", top, op("abs", top) < math.inf)
    return log_of_total(x - shift, *axes) + shift


def _in_floats(reduction: Reduction) -> Reduction:
    def reduce(x: Tensor, *axes: int) -> Tensor:
        if x.dtype.kind == "f":
            return reduction(x, *axes)
        return cast(reduction(cast(x, DOUBLE), *axes), x.dtype)

    return reduce


def _without(x: Tensor, axes: Sequence[int]) -> Tensor:
    return x.reshape(*(length for axis, length in enumerate(x.shape) if axis not in axes))


def _reducing(reduction: Reduction) -> Reduction:
    def convert(
        x: Tensor,
        /,
        axes: Tensor | Sequence[int] | None = None,
        *,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Tensor:
        chosen = sorted({x.axis(axis) for axis in ints(() if axes is None else axes)})
        if not chosen and not noop_with_empty_axes:
            chosen = list(range(x.rank))
        result = reduction(x, *chosen)
        return result if keepdims else _without(result, chosen)

    return convert


def first_extreme(x: Tensor, axis: int, extreme: Reduction = largest, last: int = 0) -> Tensor:
    """Where the extreme is. As in numpy, a NaN beats every number."""
    hits = x.equals(extreme(x, axis))
    if x.dtype.kind == "f":
        hits = hits | op("is_nan", x, dtype=BOOL)
    length = x.shape[axis]
    at = places(length, axis, x.rank)
    if last:
        return largest(op("mask", at, hits), axis)
    ahead = largest(op("mask", op("subtract", length, at, bounded=True), hits), axis)
    return op("subtract", length, ahead, bounded=True)


def _locating(extreme: Reduction) -> Reduction:
    def convert(
        x: Tensor, /, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Tensor:
        found = first_extreme(x, x.axis(axis), extreme, select_last_index)
        return found if keepdims else _without(found, [x.axis(axis)])

    return convert


@converts("TopK")
def _top(
    x: Tensor, /, k: Tensor | int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Tensor]:
    (count,), rows = ints(k), x.move(x.axis(axis), -1)
    length = int(rows.shape[-1])
    if not 0 <= count <= length:
        raise InputError(f"k is {count}, but the axis has {length} elements.")
    if x.known or not usually_at_least(MOST_PAIRS, x.size * length):
        numbers = rows.numbers("it sorts too many numbers")
        keys = (-numbers if x.dtype.kind == "f" else ~numbers) if largest else numbers
        order = np.argsort(keys, kind="stable")[..., :count]
        found = [known(np.take_along_axis(numbers, order, -1), x.dtype), known(order, INDEX)]
    else:
        # An element's rank is the number of those that go before it.
        own, others = rows.reshape(*rows.shape, 1), rows.reshape(*rows.shape[:-1], 1, length)
        earlier = known(np.tri(length, k=-1, dtype=bool))
        before = (others > own if largest else others < own) | (others.equals(own) & earlier)
        ranks = before.retyped(FLOAT).sum(x.rank).reshape(*others.shape)
        if x.dtype.kind == "f":
            ranks = ranks.inexact_where(op("is_nan", x))
        chosen = ranks.equals(np.arange(count)[:, None])
        found = [
            _without(op("sum", op("mask", item, chosen), axes=(x.rank,), bounded=True), [x.rank])
            for item in (others, known(np.arange(length), INDEX))
        ]
    return [item.move(-1, x.axis(axis)) for item in found]


def _accumulating(name: str, neutral: int) -> Reduction:
    def convert(x: Tensor, axis: Tensor, /, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        place = x.axis(ints(axis)[0])

        def shifted(y: Tensor, by: int) -> Tensor:
            return padded(y, place, *((-by, by) if reverse else (by, -by)), neutral)

        if name == "add" and has_free(length := x.shape[place]):
            own, other = places(length, 0, 2), places(length)
            counted = other > own if reverse else other < own
            counted = counted if exclusive else counted | other.equals(own)
            rows = x.move(place, -1)
            terms = op("mask", rows.reshape(*rows.shape[:-1], 1, length), counted)
            return terms.sum(x.rank).reshape(*rows.shape).move(-1, place)
        # Each pass doubles how far the totals reach.
        x, reach = shifted(x, 1) if exclusive and x.size else x, 1
        while reach < int(x.shape[place]):
            x, reach = op(name, x, shifted(x, reach)), 2 * reach
        return x

    return convert


CONVERTERS.update(
    ReduceSum=_reducing(Tensor.sum),
    ReduceMean=_reducing(_in_floats(Tensor.mean)),
    ReduceMax=_reducing(largest),
    ReduceMin=_reducing(smallest),
    ReduceProd=_reducing(product),
    ReduceL1=_reducing(lambda x, *axes: op("abs", x).sum(*axes)),
    ReduceL2=_reducing(_in_floats(lambda x, *axes: op("sqrt", (x * x).sum(*axes)))),
    ReduceSumSquare=_reducing(lambda x, *axes: (x * x).sum(*axes)),
    ReduceLogSum=_reducing(_in_floats(lambda x, *axes: op("log", x.sum(*axes)))),
    ReduceLogSumExp=_reducing(_in_floats(_log_sum_exp)),
    ArgMax=_locating(largest),
    ArgMin=_locating(smallest),
    CumSum=_accumulating("add", 0),
    CumProd=_accumulating("multiply", 1),
)
