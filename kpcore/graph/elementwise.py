"""Operators that work element by element. Their codes are those of shaders/network/chain.glsl."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kpcore.errors import InputError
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
    return np.asarray(bits * 2.0**-24, key.dtype)


def _sigmoid(a: Array) -> Array:
    small = np.exp(-np.abs(a))
    return np.asarray(np.where(a < 0, small, 1) / (1 + small))


def _broadcast(a: Shape, b: Shape) -> Shape:
    pairs = list(itertools.zip_longest(a[::-1], b[::-1], fillvalue=1))[::-1]
    if any(n != m and 1 not in (n, m) for n, m in pairs):
        raise InputError(f"Shapes {a} and {b} do not broadcast. Make their last axes match.")
    return tuple(max(pair) for pair in pairs)


def _above(a: Value | float, b: Value | float) -> Value:
    return apply("greater", a, b)


def _either(g: Value, second_chosen: Value) -> tuple[Value, Value]:
    return g * (1.0 - second_chosen), g * second_chosen


_Gradient = Callable[..., Sequence[Value | None]]


def _unary(code: int, reference: Callable[..., Array], slope: Callable[..., Value]) -> Operator:
    return Operator(lambda a: a, reference, lambda g, y, a: [slope(g, y, a)], "map", code)


def _binary(code: int, reference: Callable[..., Array], gradient: _Gradient) -> Operator:
    return Operator(_broadcast, reference, gradient, "map", code)


def _flat(*_: Value) -> tuple[None, None]:
    return None, None


TABLE = {
    "add": _binary(2, np.add, lambda g, y, a, b: (g, g)),
    "subtract": _binary(3, np.subtract, lambda g, y, a, b: (g, -g)),
    "multiply": _binary(4, np.multiply, lambda g, y, a, b: (g * b, g * a)),
    "divide": _binary(5, np.divide, lambda g, y, a, b: (g / b, -g * y / b)),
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
}
