"""Twins of the kernels that resample, stage and normalise images.

Those of staged.glsl leave a copy in the order of its source, at the start of its room.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kpcore.compiler.format import Dispatch
from kpcore.compiler.network.geometry import FORWARD
from kpcore.graph.value import OPERATORS, Array, Shape
from kpcore.runtime.reference.network_math import Chain, Work, floats
from kpcore.runtime.reference.network_weights import widened


def map_resampled(dispatch: Dispatch, arena: Array) -> Work:
    count, given = dispatch.push[0], dispatch.constants
    return _resampling(dispatch, arena, count // given["HEIGHT"] // given["WIDTH"])


def map_staged(dispatch: Dispatch, arena: Array) -> Work:
    cells, given = dispatch.push[0], dispatch.constants
    return _resampling(dispatch, arena, _batch(cells, given) * given["CHANNELS"])


def filters_staged(dispatch: Dispatch, arena: Array, *buffers: Array) -> Work:
    (_, result, first), size = dispatch.push[:3], math.prod(_filters(dispatch.constants))

    def work() -> None:
        source = widened(dispatch, arena, *buffers) if buffers else arena.view(np.float32)
        floats(arena, result, size)[:] = source[first : first + size]

    return work


def product_staged(dispatch: Dispatch, arena: Array) -> Work:
    count, _, _, depth, part_depth, result, left, right, cells = dispatch.push[:9]
    given, chain = dispatch.constants, Chain(dispatch, arena, count)
    stride, padding, phases, gaps = (
        (given[f"{name}_Y"], given[f"{name}_X"]) for name in ("STRIDE", "PAD", "PHASES", "GAP")
    )
    dilation = tuple(gap if n == 1 else 1 for gap, n in zip(gaps, phases, strict=True))
    steps: dict[str, Any] = {"stride": stride, "padding": padding, "dilation": dilation}
    batch, filters = _batch(cells, given), _filters(given)
    images = batch, given["CHANNELS"], given["HEIGHT"], given["WIDTH"]
    outputs = batch, given["FILTERS"], given["OUT_HEIGHT"], given["OUT_WIDTH"]
    op, shape = ("conv2d", images) if given["MODE"] == FORWARD else ("conv2d_images", outputs)
    steps |= {} if given["MODE"] == FORWARD else {"size": images[2:]}
    operands = floats(arena, right, *shape), floats(arena, left, *filters)
    out = floats(arena, result, -(-depth // part_depth), *chain.shape)

    def work() -> None:
        out[0], out[1:] = chain(OPERATORS[op].reference(*operands, **steps)), 0

    return work


def _batch(cells: int, given: Mapping[str, int]) -> int:
    return cells // given["CELLS_Y"] // given["CELLS_X"]


def _filters(given: Mapping[str, int]) -> Shape:
    return given["FILTERS"], given["CHANNELS"], given["FILTER_HEIGHT"], given["FILTER_WIDTH"]


def _resampling(dispatch: Dispatch, arena: Array, planes: int) -> Work:
    (_, result, table), given = dispatch.push[:3], dispatch.constants
    height, width = given["HEIGHT"], given["WIDTH"]
    shape = planes, given["SOURCE_HEIGHT"] or height, given["SOURCE_WIDTH"] or width
    chain = Chain(dispatch, arena, math.prod(shape))

    def work() -> None:
        images = np.broadcast_to(chain(), chain.shape).reshape(shape)
        if given["SOURCE_HEIGHT"]:
            rows, columns = np.split(floats(arena, table, height + width).astype(np.intp), [height])
            images = images[:, rows[:, None], columns]
        floats(arena, result, planes, height, width)[:] = images

    return work


def moments(dispatch: Dispatch, arena: Array) -> Work:
    count, result, source, span, parts = dispatch.push[:5]
    starts = np.arange(0, span, dispatch.constants["GROUP"] * dispatch.constants["EACH"])
    sizes = np.diff(starts, append=span)

    def of_parts() -> None:
        values, out = floats(arena, source, count, span), floats(arena, result, 2, count, parts)
        out[0] = np.add.reduceat(values, starts, 1)
        out[1] = np.add.reduceat((values - (out[0] / sizes).repeat(sizes, 1)) ** 2, starts, 1)

    def of_runs() -> None:
        sums, squares = floats(arena, source, 2, count, parts)
        away = sums / sizes - sums.sum(1, keepdims=True) / span
        floats(arena, result, 2, count)[:] = sums.sum(1), (squares + sizes * away**2).sum(1)

    return of_runs if dispatch.constants["MERGES"] else of_parts
