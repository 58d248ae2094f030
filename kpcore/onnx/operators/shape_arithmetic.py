"""Operators on shapes that have free lengths. Their results are still lengths, not numbers."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from kpcore.graph.value import OPERATORS, Array, Shape

MOST_LENGTHS = 64
"""A larger tensor is data, which the device computes."""

_ELEMENTWISE: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "maximum": max,
    "minimum": min,
    "greater": operator.gt,
    # Two lengths that are written differently may still be equal in one call.
    "equal": lambda a, b: a >= b and a <= b,
    "mask": lambda a, keep: a if keep > 0 or keep < 0 else 0,
}


def computed(
    name: str, arrays: Sequence[Array], shape: Shape, attributes: Mapping[str, Any]
) -> Array | None:
    """An array of objects, or None if only the device can work it out."""
    entry = OPERATORS[name]
    if math.prod(shape) > MOST_LENGTHS or not all(map(_is_whole, arrays)):
        return None
    if name == "gather":
        return None if arrays[1].dtype == object else np.asarray(entry.reference(*arrays), object)
    objects = [x if x.dtype == object else x.astype(np.int64).astype(object) for x in arrays]
    if name in _ELEMENTWISE:
        return np.asarray(np.frompyfunc(_ELEMENTWISE[name], 2, 1)(*objects), object)
    if name == "sum" or entry.kernel in ("view", "concatenate"):
        return np.asarray(entry.reference(*objects, **attributes), object)
    return None


def _is_whole(array: Array) -> bool:
    return array.dtype.kind != "f" or bool(((array % 1 == 0) & (np.abs(array) < 2**62)).all())
