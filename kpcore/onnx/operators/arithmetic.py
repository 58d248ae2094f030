"""Elementwise arithmetic, comparison, logic and casts."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Literal

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.value import Array
from kpcore.onnx.operators.limits import require_size
from kpcore.onnx.operators.table import CONVERTERS, converts
from kpcore.onnx.operators.tensor import (
    BOOL,
    DOUBLE,
    FLOAT,
    HALF,
    INDEX,
    INT32,
    TYPES,
    DType,
    NeedsNumpy,
    Tensor,
    broadcast_all,
    known,
    of_lengths,
    op,
    ranged,
    where,
)

INTEGER_WORK = "it divides integers or works on their bits"


def primitive(name: str) -> Callable[[Tensor], Tensor]:
    return lambda x, /: op(name, x)


def _folding(name: str) -> Callable[..., Tensor]:
    return lambda *parts: functools.reduce(lambda a, b: op(name, a, b), parts)


def _in_numpy(function: Callable[..., Array], *inputs: Tensor, reason: str) -> Tensor:
    require_size(broadcast_all(*(x.shape for x in inputs)))
    return known(function(*(x.numbers(reason) for x in inputs)), inputs[0].dtype)


def _bitwise(function: Callable[..., Array]) -> Callable[..., Tensor]:
    return lambda *inputs: _in_numpy(function, *inputs, reason=INTEGER_WORK)


@converts("Expm1")
def expm1(x: Tensor, /) -> Tensor:
    # Unlike exp(x) - 1, this keeps its digits near zero.
    return op("tanh", x * 0.5) * (op("exp", x) + 1)


@converts("Log1p")
def log1p(x: Tensor, /) -> Tensor:
    if x.known:
        return known(np.log1p(x.setting), x.dtype)
    series = x * ((((x * -0.25) + 1 / 3) * x - 0.5) * x + 1)
    return where(op("abs", x) < 0.03, series, op("log", x + 1))


@converts("Cosh")
def _cosh(x: Tensor, /) -> Tensor:
    return op("exp", x - math.log(2)) + op("exp", -x - math.log(2))


@converts("Asinh")
def _asinh(x: Tensor, /) -> Tensor:
    size = op("abs", x)
    near = op("minimum", size, 1e9)
    small = log1p(near + near * near / (op("sqrt", near * near + 1) + 1))
    result = small + op("log", op("maximum", size * 1e-9, 1))
    return where(x < 0, -result, result)


@converts("Sign")
def _sign(x: Tensor, /) -> Tensor:
    positive = where(x > 0, 1, x)
    return positive if x.dtype.kind == "u" else where(x < 0, -1, positive)


def _are_lengths(a: Tensor, b: Tensor) -> bool:
    """Whether it is a division of free lengths, in which no sign can matter."""
    are_plain = a.has_lengths and a.dtype.kind != "f" and (b.known or b.has_lengths)
    return are_plain and (a < 0).is_zero and (b < 1).is_zero


@converts("Div")
def _divide(a: Tensor, b: Tensor, /) -> Tensor:
    if a.dtype.kind == "f":
        return op("quotient", a, b)
    if _are_lengths(a, b):
        return of_lengths(a.setting.astype(object) // b.setting.astype(object), a.dtype)
    return _in_numpy(lambda n, d: (n - np.fmod(n, d)) // d, a, b, reason=INTEGER_WORK)


@converts("Mod")
def _mod(a: Tensor, b: Tensor, /, *, fmod: int = 0) -> Tensor:
    if _are_lengths(a, b):
        return of_lengths(a.setting.astype(object) % b.setting.astype(object), a.dtype)
    return _in_numpy(np.fmod if fmod else np.mod, a, b, reason="a remainder must be exact")


@converts("Pow")
def power(a: Tensor, b: Tensor, /) -> Tensor:
    if a.dtype.kind != "f":
        exact = b.dtype.kind != "f" and b.known and (b.setting >= 0).all()
        kind = a.dtype if exact else DOUBLE
        return _in_numpy(lambda x, n: x ** n.astype(kind), a, b, reason="it raises integers")
    if b.known and b.size == 1 and b.rank <= a.rank:
        if b.setting.item() in (1, 2, 3, 4):
            return functools.reduce(operator.mul, [a] * int(b.setting.item()))
        if b.setting.item() == 0.5:
            return op("sqrt", a)
    return op("power", a, cast(b, DOUBLE if a.dtype == DOUBLE else FLOAT))


@converts("BitShift")
def _shift(a: Tensor, b: Tensor, /, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    return _bitwise(np.left_shift if direction == "LEFT" else np.right_shift)(a, b)


@converts("IsInf")
def _is_inf(x: Tensor, /, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    above = x.equals(math.inf) & known(bool(detect_positive))
    return above | (x.equals(-math.inf) & known(bool(detect_negative)))


@converts("Clip")
def clip(
    x: Tensor, /, min: Tensor | float | None = None, max: Tensor | float | None = None
) -> Tensor:
    x = x if min is None else op("maximum", x, min)
    return x if max is None else op("minimum", x, max)


def cast(x: Tensor, dtype: DType) -> Tensor:
    if dtype == x.dtype and dtype != HALF:
        return x
    if x.known:
        return known(x.setting.astype(dtype))
    if x.has_lengths and dtype in (FLOAT, INDEX, INT32):
        return x.retyped(dtype)
    if x.dtype == DOUBLE and dtype == FLOAT:
        # Only an input is float64 on the device, and sending it there has rounded it.
        return x.retyped(FLOAT)
    if DOUBLE in (x.dtype, dtype):
        raise NeedsNumpy("it computes in float64")
    if dtype == BOOL:
        return ~x.equals(0)
    if x.dtype == BOOL or dtype == FLOAT:
        return x.retyped(dtype)
    if dtype == HALF:
        return op("half", x.retyped(HALF))
    if x.dtype.kind == "f":
        x = where(x < 0, -op("floor", -x), op("floor", x))
    # ONNX leaves open what becomes of a float that is too large, but an integer must wrap.
    safe = x.dtype.kind == "f" or np.can_cast(x.dtype, dtype)
    return x.retyped(dtype) if safe else ranged(x.retyped(dtype))


# `saturate` and `round_mode` only concern the 8-bit floats, which are refused as types.
@converts("Cast")
def _cast(x: Tensor, /, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return cast(x, TYPES[to])


@converts("CastLike")
def _cast_like(x: Tensor, like: Tensor, /, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return cast(x, like.dtype)


@converts("Dropout")
def _dropout(
    x: Tensor,
    /,
    ratio: Tensor | float | None = None,
    training_mode: Tensor | None = None,
    *,
    seed: int = 0,
) -> tuple[Tensor, Tensor]:
    if training_mode is not None and training_mode.setting.any():
        raise InputError("It is in training mode. Export the model after calling eval().")
    return x, known(True).expand(*x.shape)


CONVERTERS.update(
    {name: primitive(name.lower()) for name in ("Exp", "Log", "Sqrt", "Sin", "Cos", "Atan", "Erf")},
    Floor=primitive("floor"),
    Round=primitive("round"),
    Ceil=lambda x, /: -op("floor", -x),
    Abs=lambda x, /: ranged(op("abs", x)),
    Neg=lambda x, /: -x,
    Reciprocal=lambda x, /: 1 / x,
    Tan=lambda x, /: op("sin", x) / op("cos", x),
    Asin=lambda x, /: op("atan", x / (op("sqrt", (1 - x) * (x + 1)) + 1)) * 2,
    Acos=lambda x, /: op("atan", op("sqrt", (1 - x) / (x + 1))) * 2,
    Sinh=lambda x, /: op("tanh", x) * _cosh(x),
    Acosh=lambda x, /: log1p(x - 1 + op("sqrt", x - 1) * op("sqrt", x + 1)),
    Atanh=lambda x, /: (log1p(x) - log1p(-x)) * 0.5,
    IsNaN=lambda x, /: op("is_nan", x, dtype=BOOL),
    Add=lambda a, b, /: a + b,
    Sub=lambda a, b, /: a - b,
    Mul=lambda a, b, /: a * b,
    Sum=_folding("add"),
    Max=_folding("maximum"),
    Min=_folding("minimum"),
    Mean=lambda *parts: _folding("add")(*parts) * (1 / len(parts)),
    Equal=lambda a, b, /: a.equals(b),
    Greater=lambda a, b, /: a > b,
    Less=lambda a, b, /: a < b,
    GreaterOrEqual=lambda a, b, /: (a > b) | a.equals(b),
    LessOrEqual=lambda a, b, /: (a < b) | a.equals(b),
    And=lambda a, b, /: a & b,
    Or=lambda a, b, /: a | b,
    Xor=lambda a, b, /: ~a.equals(b),
    Not=lambda x, /: ~x,
    Where=lambda condition, a, b, /: where(condition, a, b),
    BitwiseAnd=_bitwise(np.bitwise_and),
    BitwiseOr=_bitwise(np.bitwise_or),
    BitwiseXor=_bitwise(np.bitwise_xor),
    BitwiseNot=_bitwise(np.invert),
)
