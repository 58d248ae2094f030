"""Small functions that several graphs need, written with the table's operators."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

from kpcore.graph.value import Array, Value, apply


def where(condition: Value, chosen: Value | float, otherwise: Value | float) -> Value:
    """`condition` is 1 or 0. A NaN or an infinity on the side that is not taken does no harm."""
    return apply("mask", chosen, condition) + apply("mask", otherwise, 1.0 - condition)


def columns(x: Value, start: int, count: int) -> Value:
    if count == x.shape[1]:
        return x
    return apply("slice", x, axis=1, start=start, stop=start + count)


def joined(parts: list[Value]) -> Value:
    """Matrices side by side."""
    return parts[0] if len(parts) == 1 else apply("concatenate", *parts, axis=1)


def split(x: Value, widths: Mapping[str, int]) -> dict[str, Value]:
    """Runs of columns by name. One of no width is left out."""
    starts = itertools.accumulate(widths.values(), initial=0)
    return {n: columns(x, at, w) for (n, w), at in zip(widths.items(), starts, strict=False) if w}


def clipped(x: Value, low: Value | Array | float, high: Value | Array | float) -> Value:
    return apply("minimum", apply("maximum", x, low), high)


def exponential(uniform: Value) -> Value:
    """Exponentially distributed numbers, from uniform ones in [0, 1)."""
    # A GPU's logarithm may have the wrong sign near 1.
    return apply("maximum", -apply("log", uniform + 2.0**-25), 1e-7)
