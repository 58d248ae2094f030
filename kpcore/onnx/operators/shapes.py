"""Operators that read shapes, make tensors from them, or rearrange elements."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.lengths import LONGEST, agree, has_free, usually_at_least
from kpcore.onnx.operators.indexing import take
from kpcore.onnx.operators.limits import counting, require_size
from kpcore.onnx.operators.table import CONVERTERS, converts
from kpcore.onnx.operators.tensor import (
    FLOAT,
    INDEX,
    TYPES,
    Tensor,
    broadcast_all,
    ints,
    join,
    known,
    of_lengths,
    op,
    padded,
    places,
    resized,
)

Ints = Tensor | Sequence[int]


@converts("Shape")
def _shape(x: Tensor, /, *, start: int = 0, end: int | None = None) -> Tensor:
    return of_lengths(x.shape[start:end])


@converts("ConstantOfShape")
def _filled(shape: Tensor, value: Tensor | None = None, /) -> Tensor:
    """The reader turns the attribute `value` into an input."""
    return _expand(known(0, FLOAT) if value is None else value.reshape(), shape)


@converts("Expand")
def _expand(x: Tensor, shape: Tensor, /) -> Tensor:
    if not all(usually_at_least(length, 0) for length in ints(shape)):
        raise InputError(f"No tensor has the shape {ints(shape)}.")
    return x.expand(*broadcast_all(x.shape, tuple(ints(shape))))


@converts("Range")
def _range(start: Tensor, limit: Tensor, delta: Tensor, /, *, stash_type: int = 1) -> Tensor:
    first, last, step = (item.setting.item() for item in (start, limit, delta))
    if has_free(first, last) and all(has_free(n) or n % 1 == 0 for n in (first, last, step)):
        (first,), (last,), (step,) = map(ints, (start, limit, delta))
        count = -((first - last) // step) if step > 0 else -((last - first) // -step)
        steps = places(count if usually_at_least(count, 0) else 0).retyped(start.dtype)
        steps = steps if step == 1 else op("multiply", steps, step, bounded=True)
        return steps if first == 0 else op("add", steps, first, bounded=True)
    count = max(math.ceil((last - first) / step), 0)
    return known(first + counting(count) * step, start.dtype)


@converts("EyeLike")
def _eye(x: Tensor, /, *, dtype: int = 0, k: int = 0) -> Tensor:
    rows, columns = x.shape
    require_size(x.shape)
    return known(np.eye(rows, columns, k), TYPES[dtype] if dtype else x.dtype)


@converts("Trilu")
def _triangle(x: Tensor, k: Tensor | None = None, /, *, upper: int = 1) -> Tensor:
    rows, columns = x.shape[-2:]
    require_size((rows, columns))
    above = op("subtract", places(columns), places(rows, 0, 2), bounded=True)
    diagonal = 0 if k is None else ints(k)[0]
    return op("mask", x, ~(above < diagonal if upper else above > diagonal))


@converts("Reshape")
def _reshape(x: Tensor, shape: Tensor, /, *, allowzero: int = 0) -> Tensor:
    lengths = [x.shape[i] if n == 0 and not allowzero else n for i, n in enumerate(ints(shape))]
    if not all(usually_at_least(length, -1) for length in lengths):
        raise InputError(f"Shape {x.shape} cannot become {tuple(lengths)}.")
    return x.reshape(*lengths)


@converts("Flatten")
def _flatten(x: Tensor, /, *, axis: int = 1) -> Tensor:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@converts("Squeeze")
def _squeeze(x: Tensor, /, axes: Ints | None = None) -> Tensor:
    listed = [] if axes is None else [x.axis(axis) for axis in ints(axes)]
    gone = listed or [axis for axis, length in enumerate(x.shape) if 0 < length < 2]
    return x.reshape(*(length for axis, length in enumerate(x.shape) if axis not in gone))


@converts("Unsqueeze")
def _unsqueeze(x: Tensor, /, axes: Ints) -> Tensor:
    shape, added = list(x.shape), ints(axes)
    for axis in sorted(x.axis(axis, len(added)) for axis in added):
        shape.insert(axis, 1)
    return x.reshape(*shape)


@converts("Transpose")
def _transpose(x: Tensor, /, *, perm: Sequence[int] | None = None) -> Tensor:
    return x.transpose(*(reversed(range(x.rank)) if perm is None else perm))


@converts("Concat")
def _concat(*parts: Tensor, axis: int) -> Tensor:
    return join(parts, max(parts, key=lambda part: part.rank).axis(axis))


@converts("Split")
def _split(
    x: Tensor, /, split: Ints | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> list[Tensor]:
    axis, count = x.axis(axis), num_outputs or outputs
    length = x.shape[axis]
    sizes = [-(-length // count)] * outputs if split is None else ints(split)
    if split is not None and not (agree(sum(sizes), length) and all(n >= 0 for n in sizes)):
        raise InputError(f"The parts {sizes} do not add up to the axis's length, {length}.")
    edges = itertools.accumulate(sizes, initial=0)
    return [x.slice(axis, start, stop) for start, stop in itertools.pairwise(edges)]


@converts("Slice")
def _slice(
    x: Tensor, /, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Tensor:
    count = len(ints(starts))
    listed = range(count) if axes is None else ints(axes)
    strides = [1] * count if steps is None else ints(steps)
    for axis, start, stop, step in zip(listed, ints(starts), ints(ends), strides, strict=True):
        axis, length = x.axis(axis), x.shape[axis]
        if step > 0:
            x = x.slice(axis, start, stop, min(step, LONGEST))
        elif has_free(length) and (start, step) == (-1, -1) and stop < -length:
            x = take(x, op("subtract", length - 1, places(length), bounded=True), axis)
        else:
            # Going backwards, ONNX clamps an early start to the first element.
            chosen = counting(length)[max(start, -length) : stop : step]
            x = take(x, known(chosen, INDEX), axis)
    return x


@converts("Tile")
def _tile(x: Tensor, repeats: Tensor, /) -> Tensor:
    for axis, count in zip(range(x.rank), ints(repeats), strict=True):
        shape, length = x.shape, x.shape[axis]
        x = x.reshape(*resized(shape, axis, 1, length)).expand(*resized(shape, axis, count, length))
        x = x.reshape(*resized(shape, axis, count * length))
    return x


@converts("Pad")
def _pad(
    x: Tensor,
    /,
    pads: Ints,
    value: Tensor | float | None = None,
    axes: Tensor | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Tensor:
    listed = range(x.rank) if axes is None else [x.axis(axis) for axis in ints(axes)]
    amounts, count = ints(pads), len(listed)
    for axis, before, after in zip(listed, amounts[:count], amounts[count:], strict=True):
        if mode == "constant":
            x = padded(x, axis, before, after, 0 if value is None else value)
        else:
            x = padded(x, axis, min(before, 0), min(after, 0))
            added = max(before, 0), max(after, 0)
            require_size([x.shape[axis] + sum(added)])
            x = take(x, _sources(x.shape[axis], *added, mode), axis) if any(added) else x
    return x


def _sources(
    length: int, before: int, after: int, mode: Literal["reflect", "edge", "wrap"]
) -> Tensor:
    """Where each element of a padded axis comes from."""
    if (
        not has_free(length)
        or mode == "wrap"
        or not usually_at_least(length, max(before, after) + 1)
    ):
        return known(np.pad(counting(length), (before, after), mode))
    at, last = places(before + length + after).retyped(FLOAT) - before, length - 1
    if mode == "edge":
        return op("minimum", op("maximum", at, 0), last)
    return op("subtract", last, op("abs", op("abs", at) - last))


@converts("DepthToSpace")
def _to_space(x: Tensor, /, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    (batch, _, height, width), side = x.shape, blocksize
    if mode == "DCR":
        blocks = x.reshape(batch, side, side, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(batch, -1, side, side, height, width).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(batch, -1, height * side, width * side)


@converts("SpaceToDepth")
def _to_depth(x: Tensor, /, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    (batch, channels, height, width), side = x.shape, blocksize
    blocks = x.reshape(batch, channels, height // side, side, width // side, side)
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return blocks.transpose(*order).reshape(batch, -1, height // side, width // side)


@converts("If")
def _choose(condition: Tensor, /, *results: Tensor) -> Sequence[Tensor]:
    """The reader lays both branches out ahead of this node, and gives it the results of each."""
    half = len(results) // 2
    return results[:half] if condition.setting.item() else results[half:]


CONVERTERS.update(Identity=lambda x, /: x, Size=lambda x, /: of_lengths(x.size))
