"""`Tensor`: what a converter computes with. It is either numbers or a value on the device.

An operator on numbers runs at once, in their own type. So one converter folds shape arithmetic,
builds the device's graph, and runs in numpy whatever float32 could not carry.

A shape that has free lengths is a third kind: an array of objects, some of which are `Length`s.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kpcore.errors import InputError
from kpcore.graph.elementwise import broadcast
from kpcore.graph.lengths import Length, frees_in, has_free, usually_at_least
from kpcore.graph.value import (
    MOST_AXES,
    OPERATORS,
    Array,
    Shape,
    Value,
    apply,
    constant,
    live,
    positions,
)
from kpcore.onnx.operators import shape_arithmetic
from kpcore.onnx.operators.limits import counting, require_size

DType: TypeAlias = np.dtype[Any]

TYPES: dict[int, DType] = {
    code: np.dtype(name)
    for code, name in {
        **{1: "float32", 10: "float16", 11: "float64", 9: "bool"},
        **{3: "int8", 5: "int16", 6: "int32", 7: "int64"},
        **{2: "uint8", 4: "uint16", 12: "uint32", 13: "uint64"},
    }.items()
}
"""By ONNX's codes."""
TYPE_CODES = {dtype: code for code, dtype in TYPES.items()}
FLOAT, HALF, DOUBLE, BOOL, INDEX, INT32 = (TYPES[code] for code in (1, 10, 11, 9, 7, 6))
EXACT = (1 << 24) - 1
"""Up to here float32 holds every integer, and no larger result rounds to one of them."""

_PICKING = ("concatenate", "gather", "mask", "max", "maximum", "minimum", "relu", "abs")
_GROWING = ("add", "subtract", "multiply", "sum", "matmul")
_WHOLE = (*_GROWING, "maximum", "minimum", "greater", "equal", "mask", "abs", "relu")


class NeedsNumpy(Exception):
    """The device cannot do this node. The message says why."""

    def __init__(self, reason: str, setting: Value | None = None) -> None:
        super().__init__(reason)
        self.setting = setting
        """A value that, if it were known, would let the device do it."""


@dataclass(frozen=True, eq=False)
class Tensor:
    data: Array | Value
    dtype: DType
    """ONNX's type. Everything on the device is float32, and so is float16 within a node."""
    inexact_flags: frozenset[Value] = frozenset()
    """Values that are zero throughout if the device got this right."""

    __array_ufunc__ = None

    @property
    def shape(self) -> Shape:
        return self.data.shape

    @property
    def rank(self) -> int:
        return len(self.data.shape)

    @property
    def size(self) -> int:
        return self.data.size

    @property
    def known(self) -> bool:
        return not isinstance(self.data, Value) and self.data.dtype != object

    @property
    def has_lengths(self) -> bool:
        """Whether its elements include free lengths."""
        return not isinstance(self.data, Value) and self.data.dtype == object

    @property
    def is_zero(self) -> bool:
        """Whether it is known to be zeros, even if its shape is not known."""
        data = self.data
        while isinstance(data, Value) and data.inputs and OPERATORS[data.op].kernel == "view":
            data = data.inputs[0]
        numbers = data.attributes.get("data", 1) if isinstance(data, Value) else data
        return not np.any(numbers)

    @property
    def setting(self) -> Array:
        """The numbers of an input that decides shapes."""
        if isinstance(self.data, Value):
            raise NeedsNumpy("its settings are computed from the data", self.data)
        return self.data

    def numbers(self, reason: str) -> Array:
        """The numbers, for work that only numpy does."""
        if not self.known:
            raise NeedsNumpy(reason)
        return self.setting

    @functools.cached_property
    def value(self) -> Value:
        if self.dtype == DOUBLE:
            raise NeedsNumpy("it computes in float64")
        if self.rank > MOST_AXES:
            raise NeedsNumpy(f"a tensor has more than {MOST_AXES} axes")
        if isinstance(self.data, Value):
            return self.data
        if self.has_lengths:
            return _live_values(self.data)
        array = _thinned(self.data)
        if not is_exact(array):
            raise NeedsNumpy("it holds integers beyond 2^24")
        if array.shape == self.shape:
            return constant(array)
        return apply("expand", constant(array), shape=self.shape)

    def axis(self, axis: int, extra: int = 0) -> int:
        """From 0 up, among its own axes and `extra` more."""
        rank = self.rank + extra
        if not -rank <= axis < rank:
            raise InputError(f"Shape {self.shape} has no axis {axis}.")
        return axis % rank

    def inexact_where(self, trouble: Tensor) -> Tensor:
        """Have numpy do the call again if `trouble` turns out true anywhere."""
        if trouble.is_zero:
            return self
        return replace(
            self, inexact_flags=self.inexact_flags | trouble.inexact_flags | {trouble.value}
        )

    def retyped(self, dtype: DType) -> Tensor:
        """The caller knows that `dtype` holds these numbers."""
        if not self.known:
            return replace(self, dtype=dtype)
        return known(self.setting, dtype)

    def reshape(self, *shape: int) -> Tensor:
        if shape == self.shape:
            return self
        if isinstance(self.data, Value) and self.data.op == "reshape":
            return replace(self, data=self.data.inputs[0]).reshape(*shape)
        return op("reshape", self, shape=shape)

    def transpose(self, *axes: int) -> Tensor:
        return self if axes == tuple(range(self.rank)) else op("transpose", self, axes=axes)

    def move(self, axis: int, place: int) -> Tensor:
        order = list(range(self.rank))
        order.insert(place % self.rank, order.pop(axis))
        return self.transpose(*order)

    def expand(self, *shape: int) -> Tensor:
        ranked = self.reshape(*(1,) * (len(shape) - self.rank), *self.shape)
        if 0 in shape:
            return known(np.zeros(shape), self.dtype)
        return ranked if ranked.shape == shape else op("expand", ranked, shape=shape)

    def slice(self, axis: int, start: int, stop: int, step: int = 1) -> Tensor:
        length = self.shape[axis]
        start, stop = _clamped(start, length), _clamped(stop, length)
        # A carried state starts empty, and a slice of it may be empty too.
        may_be_empty = any(not atom.least for atom in frees_in(stop - start))
        if not usually_at_least(stop - start, int(not may_be_empty)):
            return known(np.zeros(resized(self.shape, axis, 0)), self.dtype)
        if (count := (stop - start + step - 1) // step) == length:
            return self
        stop = stop if has_free(count) else start + (count - 1) * step + 1
        return op("slice", self, axis=axis, start=start, stop=stop, step=step)

    def sum(self, *axes: int) -> Tensor:
        return op("sum", self, axes=axes) if axes else self

    def mean(self, *axes: int) -> Tensor:
        count = math.prod(self.shape[axis] for axis in axes)
        if has_free(count):
            return self.sum(*axes) / count
        return self.sum(*axes) * (1 / count if count else math.nan)

    def equals(self, other: Operand) -> Tensor:
        return op("equal", self, other, dtype=BOOL)

    def __gt__(self, other: Operand) -> Tensor:  # type: ignore[misc]
        return op("greater", self, other, dtype=BOOL)

    def __lt__(self, other: Operand) -> Tensor:  # type: ignore[misc]
        return op("greater", other, self, dtype=BOOL)

    def __and__(self, other: Tensor) -> Tensor:
        return op("minimum", self, other)

    def __or__(self, other: Tensor) -> Tensor:
        return op("maximum", self, other)

    def __invert__(self) -> Tensor:
        return self.equals(0)

    def __add__(self, other: Operand) -> Tensor:
        return op("add", self, other)

    def __sub__(self, other: Operand) -> Tensor:
        return op("subtract", self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return op("subtract", other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return self if isinstance(other, float) and other == 1 else op("multiply", self, other)

    def __truediv__(self, other: Operand) -> Tensor:
        return op("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return op("divide", other, self)

    def __neg__(self) -> Tensor:
        return self * -1


Operand: TypeAlias = Tensor | float | Array


def known(data: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    array = np.asarray(data)
    if not array.size:  # It takes no memory, but a reduction along its empty axis would.
        require_size(array.shape)
    kind = array.dtype if dtype is None else np.dtype(dtype)
    return Tensor(array.astype(FLOAT if kind == HALF else kind, copy=False), kind)


def of_lengths(lengths: ArrayLike, dtype: DType = INDEX) -> Tensor:
    """Whole numbers, any of which may be a free length."""
    array = np.array(lengths, object)
    return Tensor(array, dtype) if has_free(*array.flat) else known(array.astype(INDEX), dtype)


def places(length: int, axis: int = 0, rank: int = 1) -> Tensor:
    """From 0 up to a length, shaped to broadcast along one axis."""
    vector = Tensor(positions(length), INDEX) if has_free(length) else known(counting(length))
    return vector.reshape(*resized((1,) * (rank - axis), 0, length))


def op(
    name: str,
    *operands: Operand,
    dtype: DType | None = None,
    bounded: bool = False,
    **attributes: Any,
) -> Tensor:
    """Apply an operator of the table. The result and bare numbers take the first tensor's type.

    `bounded` promises that an integer result can neither overflow nor lose digits.
    """
    own = next(item.dtype for item in operands if isinstance(item, Tensor))
    tensors = [item if isinstance(item, Tensor) else _like(item, own) for item in operands]
    entry, result = OPERATORS[name], own if dtype is None else dtype
    if own.kind != "f" and entry.kernel == "map" and name not in _WHOLE:
        raise InputError(f"It is given {own} numbers, and kpcore runs it only on floats.")
    if not all(item.size for item in tensors):
        for item in tensors:
            require_size(item.shape)
        if entry.kernel == "product":
            require_size(entry.shape(*(item.shape for item in tensors), **attributes))
        arrays = [item.setting if item.known else np.zeros(item.shape, own) for item in tensors]
        return known(entry.reference(*arrays, **attributes), result)
    shape = entry.shape(*(item.shape for item in tensors), **attributes)
    arrays = [item.data for item in tensors if not isinstance(item.data, Value)]
    if len(arrays) == len(tensors) and not has_free(shape, *attributes.values()):
        require_size(shape)
        if all(item.known for item in tensors):
            return known(entry.reference(*arrays, **attributes), result)
        if (lengths := shape_arithmetic.computed(name, arrays, shape, attributes)) is not None:
            return of_lengths(lengths, result)
    values = [item.value for item in tensors]
    if len(shape) > MOST_AXES:
        raise NeedsNumpy(f"a tensor has more than {MOST_AXES} axes")
    inexact_flags = frozenset[Value]().union(*(item.inexact_flags for item in tensors))
    made = Tensor(_applied(name, values, attributes), result, inexact_flags)
    if result.kind not in "iu" or name not in _GROWING or bounded:
        return made
    if entry.kernel != "map":
        reach = apply(name, *(apply("abs", value) for value in values), **attributes)
        made = made.inexact_where(Tensor(reach, FLOAT) > EXACT)
    return ranged(made)


def ranged(x: Tensor) -> Tensor:
    """Flag integers on the device that their type, or float32, may not hold."""
    if x.known or x.dtype.kind not in "iu":
        return x
    limits = np.iinfo(x.dtype)
    return x.inexact_where((x > min(limits.max, EXACT)) | (x < max(limits.min, -EXACT)))


def worst(inexact_flags: Iterable[Value]) -> Value:
    """One number, which is zero only if all these flags are zero throughout."""
    ordered = sorted(inexact_flags, key=lambda value: value.serial)
    each = ((value.sum() if value.shape else value).reshape(1) for value in ordered)
    return functools.reduce(lambda a, b: a + b, each)


def rounded(x: Tensor, sources: Iterable[Tensor] = ()) -> Tensor:
    """A float16 result, to its type's precision. Picking from `sources` needs no rounding."""
    if x.dtype != HALF:
        return x
    done = {item.data for item in sources if isinstance(item.data, Value)}
    waiting = [x.data] if isinstance(x.data, Value) else []
    while waiting:
        value = waiting.pop()
        if value.inputs and value not in done and value.op != "half":
            if value.op not in _PICKING and OPERATORS[value.op].kernel != "view":
                return op("half", x)
            done.add(value)
            waiting += value.inputs[: 1 if value.op in ("gather", "mask") else None]
    return op("half", x) if x.known else x


def where(condition: Tensor, a: Operand, b: Operand) -> Tensor:
    dtype = next(item.dtype for item in (a, b) if isinstance(item, Tensor))
    first, second = (item if isinstance(item, Tensor) else _like(item, dtype) for item in (a, b))
    if condition.known and first.known and second.known:
        require_size(np.broadcast_shapes(condition.shape, first.shape, second.shape))
        return known(np.where(condition.setting, first.setting, second.setting), dtype)
    return op("add", op("mask", first, condition), op("mask", second, ~condition), bounded=True)


def join(parts: Sequence[Tensor], axis: int) -> Tensor:
    filled = [part for part in parts if part.size] or list(parts)
    return filled[0] if len(filled) == 1 else op("concatenate", *filled, axis=axis)


def padded(x: Tensor, axis: int, before: int, after: int, fill: Tensor | float = 0) -> Tensor:
    """A negative amount crops."""
    number = fill.reshape() if isinstance(fill, Tensor) else _like(fill, x.dtype)
    first, last = (
        [number.expand(*resized(x.shape, axis, n))] if n != 0 and usually_at_least(n, 0) else []
        for n in (before, after)
    )
    start, length = 0 if first else -before, x.shape[axis] + before + after
    if not usually_at_least(length, 0):
        raise InputError(f"Padding of {before} and {after} is more than axis {axis} can lose.")
    return join([*first, x, *last], axis).slice(axis, start, start + length)


def broadcast_all(*shapes: Shape) -> Shape:
    return functools.reduce(broadcast, shapes)


def ints(given: Tensor | Iterable[int] | int) -> list[int]:
    """A setting that is an input in newer opsets and an attribute in older ones."""
    numbers = given.setting if isinstance(given, Tensor) else given
    return [n if isinstance(n, Length) else int(n) for n in np.ravel(np.asarray(numbers))]


def resized(shape: Shape, axis: int, *lengths: int) -> Shape:
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def along(array: Array, axis: int, rank: int) -> Array:
    """A vector, shaped to broadcast along one axis."""
    return array.reshape(-1, *(1,) * (rank - axis - 1))


def is_exact(array: Array) -> bool:
    """Whether the device holds these integers exactly. Floats always pass."""
    if array.dtype.kind not in "iu" or not array.size:
        return True
    if array.size == 1:  # As for each token. numpy takes microseconds to find a minimum.
        return abs(int(array.item())) <= EXACT
    return int(array.min()) >= -EXACT and int(array.max()) <= EXACT


def _like(numbers: float | Array, dtype: DType) -> Tensor:
    if isinstance(numbers, Length):
        return of_lengths(numbers, dtype)
    if dtype.kind != "f" and np.any(np.mod(numbers, 1)):
        raise InputError(f"It is given {dtype} numbers, and kpcore runs it only on floats.")
    return known(numbers, dtype)


def _clamped(index: int, length: int) -> int:
    """An end of a slice, from 0 to `length`. A negative one counts from the end."""
    if index < 0:
        return index + length if usually_at_least(index + length, 0) else 0
    return index if usually_at_least(length, index) else length


def _live_values(lengths: Array) -> Value:
    if not all(usually_at_least(EXACT, length) for length in lengths.flat):
        raise NeedsNumpy("it holds integers beyond 2^24")
    parts = [live(length).reshape(1) for length in lengths.flat]
    joined = apply("concatenate", *parts, axis=0) if parts[1:] else parts[0].inputs[0]
    return joined if joined.shape == lengths.shape else joined.reshape(*lengths.shape)


def _thinned(array: Array) -> Array:
    """With length 1 on each axis along which nothing changes, such as a batch of zeros."""
    for axis in range(array.ndim):
        first = array[(slice(None),) * axis + (slice(1),)]
        if array.strides[axis] == 0 or (array == first).all():
            array = first
    return array


def _applied(name: str, values: list[Value], attributes: dict[str, Any]) -> Value:
    """A bias or an activation moves ahead of a reshape, so that it fuses with its product."""
    first, *others = values
    if OPERATORS[name].kernel == "map" and first.op == "reshape" and first.shape:
        (flat,) = first.inputs
        fits = all(other.shape in ((), first.shape[-1:]) for other in others)
        if fits and flat.shape[-1:] == first.shape[-1:]:
            return apply(name, flat, *others).reshape(*first.shape)
    return apply(name, *values, **attributes)
