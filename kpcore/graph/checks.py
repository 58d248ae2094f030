"""Tests of values, as ordinary operators. Each gives 1 for a bad value and 0 for a good one.

They find a NaN by its bits, because a driver may assume that no comparison meets one.
"""

from __future__ import annotations

import numpy as np

from kpcore.graph.value import Value, apply

MAX_FLOAT = float(np.finfo(np.float32).max)


def non_finite(x: Value) -> Value:
    return apply("maximum", apply("greater", apply("abs", x), MAX_FLOAT), apply("is_nan", x))


def outside(x: Value, low: float, high: float, whole: bool = False) -> Value:
    bad = apply("greater", low, x) + apply("greater", x, high) + apply("is_nan", x)
    return bad + (1.0 - apply("equal", apply("floor", x), x)) if whole else bad


def by_row(flags: Value) -> Value:
    """A column that is not zero for each row that has a bad value."""
    return (flags if len(flags.shape) == 2 else flags.reshape(flags.shape[0], -1)).sum(1)
