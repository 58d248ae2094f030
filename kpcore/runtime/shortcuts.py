"""Rewrites a graph so that numpy computes the same numbers in fewer or quicker calls."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kpcore.graph.lengths import has_free
from kpcore.graph.value import Array, Value, rebuilt

LARGE_ROW = 4096
_ON_NUMBERS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "quotient": operator.truediv,
    "equal": lambda a, b: a.dtype.type(a == b),
    "mask": lambda a, keep: a if keep else a.dtype.type(0),
}
"""For two single numbers, as in dynamic quantisation, these take a tenth of a ufunc's time."""


class Clip(NamedTuple):
    """On a large tensor it is three times as fast as `maximum` or `minimum` with one number."""

    low: np.float32
    high: np.float32

    def __call__(self, a: Array, out: Array | None = None) -> Array:
        return a.clip(self.low, self.high, out)


def with_shortcuts(outputs: Sequence[Value]) -> list[Value]:
    """A value that has a `function` among its attributes is computed by that."""
    return rebuilt(outputs, lambda value, new: _shortcut(value.remade(new)))


def _shortcut(value: Value) -> Value:
    if value.op == "reshape":
        return _reshape(value)
    if value.op in _ON_NUMBERS and not value.shape:
        return _on_numbers(value)
    if value.op in ("relu", "maximum", "minimum") and _has_large_rows(value):
        return _clipped(value)
    return value


def _reshape(value: Value) -> Value:
    """Only the last of several in a row matters, and numpy can work out one free length itself."""
    (source,), shape = value.inputs, value.attributes["shape"]
    if sum(has_free(n) or n == -1 for n in shape) == 1:
        shape = tuple(-1 if has_free(n) else n for n in shape)
    inputs = source.inputs if source.op == "reshape" else value.inputs
    return replace(value, inputs=inputs, attributes={"shape": shape})


def _on_numbers(value: Value) -> Value:
    inputs = tuple(
        replace(own, attributes={"data": own.attributes["data"][()]})
        if own.op == "constant"
        else own
        for own in value.inputs
    )
    return replace(value, inputs=inputs, attributes={"function": _ON_NUMBERS[value.op]})


def _has_large_rows(value: Value) -> bool:
    """On a small tensor, the longer call of `clip` would cost more than it saves."""
    return has_free(row := value.shape[1:]) or math.prod(row) >= LARGE_ROW


def _clipped(value: Value) -> Value:
    source, *others = value.inputs
    if any(other.op != "constant" or other.shape for other in others):
        return value
    bound = np.float32(others[0].attributes["data"] if others else 0)
    clip = Clip(np.float32(-math.inf), np.float32(math.inf))
    if value.op == "minimum":
        earlier = source.attributes.get("function")
        if isinstance(earlier, Clip) and source.op != "minimum":
            source, clip = source.inputs[0], earlier
        clip = clip._replace(high=bound)
    else:
        clip = clip._replace(low=bound)
    return replace(value, inputs=(source,), attributes={"function": clip})
