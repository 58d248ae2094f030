"""Operators that work element by element. Their codes are those of network/operators.glsl."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.lengths import agree
from kpcore.graph.value import Array, Operator, Shape, Value, apply


def scramble(bits: Any) -> Array:
    """A bijection on uint32 in which every bit affects every other, as in hash.glsl."""
    mixed = np.array(bits, np.uint32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        mixed ^= mixed >> np.uint32(shift)
        mixed *= np.uint32(factor)
    mixed ^= mixed >> np.uint32(16)
    return mixed


def _noise(key: Array, position: Array) -> Array:
    """A number in [0, 1) that looks random, and is the same on every device."""
    first, second = (np.asarray(item, np.float32).view(np.uint32) for item in (key, position))
    bits = scramble(scramble(first) ^ second) >> np.uint32(8)
    return np.asarray(bits.astype(key.dtype) * 2.0**-24)


def _sigmoid(a: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-a)))


# erf(x) is tanh(x * p(x * x)) to within 1e-7 of itself. These are p's, the highest power first.
_ERF = (
    *(1.41896682e-07, -5.66907322e-06, 8.76400974e-05, -0.000619790036),
    *(-0.000191826579, 0.102769055, 1.12837927),
)


def _erf(a: Array) -> Array:
    if a.dtype == np.float64:
        return np.asarray(np.frompyfunc(math.erf, 1, 1)(a), np.float64)
    square = np.square(np.clip(a, -5, 5))
    factor = square * _ERF[0]
    for coefficient in _ERF[1:-1]:
        factor += coefficient
        factor *= square
    factor += _ERF[-1]
    factor *= a
    return np.asarray(np.tanh(factor))


def _divide_gradient(g: Value, y: Value, a: Value, b: Value) -> tuple[Value, Value]:
    return g / b, -g * y / b


def _power_gradient(g: Value, y: Value, a: Value, b: Value) -> tuple[Value, Value]:
    by_base = apply("mask", b * apply("power", a, b - 1.0), b)
    return g * by_base, g * apply("mask", y * apply("log", a), _above(a, 0.0))


def broadcast(a: Shape, b: Shape) -> Shape:
    pairs = list(itertools.zip_longest(a[::-1], b[::-1], fillvalue=1))[::-1]
    if any(1 not in (n, m) and not agree(n, m) for n, m in pairs):
        raise InputError(f"Shapes {a} and {b} do not broadcast. Make their last axes match.")
    return tuple(m if n == 1 else n for n, m in pairs)


def _above(a: Value | float, b: Value | float) -> Value:
    return apply("greater", a, b)


def _either(g: Value, second_chosen: Value) -> tuple[Value, Value]:
    return g * (1.0 - second_chosen), g * second_chosen


_Gradient = Callable[..., Sequence[Value | None]]


def _unary(code: int, reference: Callable[..., Array], slope: Callable[..., Value]) -> Operator:
    return Operator(lambda a: a, reference, lambda g, y, a: [slope(g, y, a)], "map", code)


def _binary(code: int, reference: Callable[..., Array], gradient: _Gradient) -> Operator:
    return Operator(broadcast, reference, gradient, "map", code)


def _steps(code: int, reference: Callable[..., Array]) -> Operator:
    return Operator(lambda a: a, reference, lambda g, y, a: [None], "map", code)


def _flat(*_: Value) -> tuple[None, None]:
    return None, None


TABLE = {
    "add": _binary(2, np.add, lambda g, y, a, b: (g, g)),
    "subtract": _binary(3, np.subtract, lambda g, y, a, b: (g, -g)),
    "multiply": _binary(4, np.multiply, lambda g, y, a, b: (g * b, g * a)),
    "divide": _binary(5, np.divide, _divide_gradient),
    # The same, but rounded exactly on every device, for results that may go on to be floored.
    "quotient": _binary(29, np.divide, _divide_gradient),
    "maximum": _binary(6, np.maximum, lambda g, y, a, b: _either(g, _above(b, a))),
    "minimum": _binary(7, np.minimum, lambda g, y, a, b: _either(g, _above(a, b))),
    "greater": _binary(8, lambda a, b: (a > b).astype(a.dtype), _flat),
    "equal": _binary(9, lambda a, b: (a == b).astype(a.dtype), _flat),
    "noise": _binary(10, _noise, _flat),
    "exp": _unary(11, np.exp, lambda g, y, a: g * y),
    "log": _unary(12, np.log, lambda g, y, a: g / a),
    "sqrt": _unary(13, np.sqrt, lambda g, y, a: g * 0.5 / y),
    "abs": _unary(14, np.abs, lambda g, y, a: g * (_above(a, 0.0) - _above(0.0, a))),
    "sin": _unary(15, np.sin, lambda g, y, a: g * apply("cos", a)),
    "cos": _unary(16, np.cos, lambda g, y, a: -g * apply("sin", a)),
    # These three use the result, so the input need not be kept and its producer can fuse them.
    "relu": _unary(17, lambda a: np.maximum(a, 0), lambda g, y, a: g * _above(y, 0.0)),
    "tanh": _unary(18, np.tanh, lambda g, y, a: g * (1.0 - y * y)),
    "sigmoid": _unary(19, _sigmoid, lambda g, y, a: g * y * (1.0 - y)),
    "softplus": _unary(20, lambda a: np.logaddexp(a, 0), lambda g, y, a: g * apply("sigmoid", a)),
    # Unlike a product, it gives zero whatever the first is, so it can hide a NaN or an infinity.
    "mask": _binary(
        21,
        lambda a, keep: np.where(keep != 0, a, a.dtype.type(0)),
        lambda g, y, a, keep: (apply("mask", g, keep), None),
    ),
    "power": _binary(22, np.power, _power_gradient),
    "floor": _steps(23, np.floor),
    "round": _steps(24, np.rint),
    "is_nan": _steps(25, lambda a: np.isnan(a).astype(a.dtype)),
    # Rounds to float16. The gradient passes through, as it does through any change of precision.
    "half": _unary(26, lambda a: a.astype(np.float16).astype(a.dtype), lambda g, y, a: g),
    "atan": _unary(27, np.arctan, lambda g, y, a: g / (1.0 + a * a)),
    "erf": _unary(28, _erf, lambda g, y, a: g * apply("exp", -a * a) * (2 / math.sqrt(math.pi))),
}
