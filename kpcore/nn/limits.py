"""How large a network made of layers may be. A small file can describe any amount of work."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.stored import Graph
from kpcore.graph.value import OPERATORS, Array, Shape, Value, ancestry

MOST_NODES = 10_000
WIDEST_ROW = 1 << 27
"""Floats, which is 64 channels of a 1080p image."""
MOST_PRODUCTS = 1 << 40
"""Multiply-adds for one row."""
MOST_TAPS = 1 << 31
"""The pixels under all places of a convolution's filter, which numpy lays out at once."""
MOST_STEPS = 1 << 16
_MOST_INPUTS = {"view": 1, "reduce": 1, "concatenate": MOST_NODES, "scan": 6}


def require_sound(graph: Graph, constants: Mapping[str, Array]) -> None:
    _require("operators", len(graph.nodes), MOST_NODES)
    for node in graph.nodes:
        # One more would be taken for an attribute.
        most = _MOST_INPUTS.get(OPERATORS[node.op].kernel, 2) if node.op in OPERATORS else math.inf
        if len(node.inputs) > most:
            raise InputError(f"{node.op} is given {len(node.inputs)} inputs, and takes {most}.")
    if not all(np.isfinite(data).all() for data in constants.values()):
        raise InputError("A constant of the model is NaN or infinite. Use finite numbers.")


def require_modest(one: Value, many: Value) -> None:
    """Of the output for one row, and for many."""
    batch, flowing, products = many.shape[0], set[Value](), 0
    for small, large in zip(ancestry([one]), ancestry([many]), strict=True):
        if small.inputs or small.shape != large.shape:
            _require("numbers in one result", small.size, WIDEST_ROW)
        if small.op.startswith("conv2d"):
            products += _checked_products(small, **small.attributes)
        elif small.inputs and OPERATORS[small.op].kernel == "scan":
            _require("steps in a sequence", small.shape[1], MOST_STEPS)
            products += small.size * small.inputs[0].shape[-1]
        elif small.op == "matmul":
            products += small.size * small.inputs[0].shape[-1]
        if small.shape != large.shape or flowing.intersection(small.inputs):
            flowing.add(small)
            if large.size != batch * small.size:
                raise InputError(
                    f"The model's {small.op} mixes the rows of a batch. Keep the first axis for "
                    "the batch."
                )
    _require("multiply-adds for a row", products, MOST_PRODUCTS)


def _checked_products(value: Value, padding: Shape, **_: Any) -> int:
    first, second = value.inputs
    result, images, filters = {
        "conv2d": (value, first, second),
        "conv2d_images": (first, value, second),
        "conv2d_filters": (first, second, value),
    }[value.op]
    planes = math.prod(images.shape[:2])
    sides = (length + 2 * more for length, more in zip(images.shape[2:], padding, strict=True))
    _require("numbers in a padded image", planes * math.prod(sides), 2 * WIDEST_ROW)
    taps = planes * math.prod(filters.shape[2:]) * math.prod(result.shape[2:])
    _require("pixels under a filter", taps, MOST_TAPS)
    return result.size * math.prod(filters.shape[1:])


def _require(noun: str, count: int, most: int) -> None:
    if count > most:
        raise InputError(
            f"The model has {count:,} {noun}, beyond the limit of {most:,}. Make it smaller."
        )
