"""NonMaxSuppression. How many boxes it keeps depends on the data, so numpy runs it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.value import Array
from kpcore.onnx.operators.indexing import VARYING_SHAPE
from kpcore.onnx.operators.limits import require_count
from kpcore.onnx.operators.table import converts
from kpcore.onnx.operators.tensor import INDEX, Tensor, known

MOST_KEPT = 1_000_000
MOST_COMPARED = 1 << 31


@converts("NonMaxSuppression")
def _suppress(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    overlap: Tensor | None = None,
    least: Tensor | None = None,
    /,
    *,
    center_point_box: Literal[0, 1] = 0,
) -> Tensor:
    numbers, ratings = boxes.numbers(VARYING_SHAPE), scores.numbers(VARYING_SHAPE)
    limit, allowed, floor = (x and x.numbers(VARYING_SHAPE).item() for x in (most, overlap, least))
    if ratings.ndim != 3 or numbers.shape != (len(ratings), ratings.shape[2], 4):
        raise InputError(
            "It takes boxes as (batch, boxes, 4) and scores as (batch, classes, boxes)."
        )
    if not limit or limit < 0:
        return known(np.zeros((0, 3)), INDEX)
    first, second = numbers[..., :2], numbers[..., 2:]
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    low, high = np.minimum(first, second), np.maximum(first, second)
    passing = np.ones(ratings.shape, bool) if floor is None else ratings > floor
    found, compared = list[tuple[int, int, int]](), 0
    for image, kind in np.argwhere(passing.any(2)):
        order = np.flatnonzero(passing[image, kind])
        order = order[np.argsort(-ratings[image, kind, order], kind="stable")]
        kept = _kept(low[image], high[image], order, allowed or 0)
        for _, (box, others) in zip(range(limit), kept, strict=False):
            found.append((image, kind, box))
            compared += others
            require_count(len(found), "boxes to keep", MOST_KEPT)
            require_count(compared, "pairs of boxes to compare", MOST_COMPARED)
    return known(np.reshape(found, (-1, 3)), INDEX)


def _kept(low: Array, high: Array, order: Array, allowed: float) -> Iterator[tuple[int, int]]:
    """Each box that no earlier one overlaps too much, and how many it has to be compared with."""
    while len(order):
        best, order = order[0], order[1:]
        yield best, len(order)
        lows, highs = low[order], high[order]
        shared = np.maximum(np.minimum(highs, high[best]) - np.maximum(lows, low[best]), 0).prod(1)
        union = (highs - lows).prod(1) + (high[best] - low[best]).prod() - shared
        order = order[~(shared / union > allowed)]
