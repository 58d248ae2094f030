"""Twins of the kernels that compute a graph. The arithmetic is the operator table's."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from kpcore.graph.products import Steps
from kpcore.graph.value import OPERATORS, Array
from kpcore.plan.format import Dispatch
from kpcore.plan.network.chain import FIRST_STEP, HEADER_WORDS, LITERAL, UNARY
from kpcore.plan.network.products import GEOMETRY

_REFERENCES = {(entry.kernel, entry.code): entry.reference for entry in OPERATORS.values()}


def floats(arena: Array, offset: int, *shape: int) -> Array:
    return np.ndarray(shape, np.float32, arena, 4 * offset)


def _strided(arena: Array, offset: int, shape: Sequence[int], strides: Sequence[int]) -> Array:
    return np.ndarray(shape, np.float32, arena, 4 * offset, [4 * stride for stride in strides])


def _chain(
    dispatch: Dispatch, arena: Array, kernel: str, count: int, own: Array | None = None
) -> Array:
    rank, operands, result, *steps = dispatch.constants.values()
    words = dispatch.push[HEADER_WORDS[kernel] :]
    lengths = tuple(dispatch.constants[f"LENGTH{axis}"] for axis in range(1, rank))
    shape = (count // math.prod(lengths), *lengths)[:rank]
    registers = {} if own is None else {0: own.reshape(shape)}
    for index in range(operands):
        offset, *strides = words[index * (rank + 1) :][: rank + 1]
        registers[1 + index] = _strided(arena, offset, shape, strides)
    for index in range(result + 1 - FIRST_STEP):
        step, literal = steps[2 * index : 2 * index + 2]
        if step == LITERAL:
            value = np.array(literal, np.uint32).view(np.float32)
        else:
            places = [place for place in (step >> 8 & 255, step >> 16) if place != UNARY]
            value = _REFERENCES["map", step & 255](*[registers[place] for place in places])
        registers[FIRST_STEP + index] = value
    found = registers[result]
    return found if found.shape == shape else np.broadcast_to(found, shape)


def map_chain(dispatch: Dispatch, arena: Array) -> None:
    count, result, run, pitch, partials = dispatch.push[:5]
    parts = dispatch.constants["PARTS"]
    own = floats(arena, partials, parts, count).sum(0) if parts else None
    values = _chain(dispatch, arena, "map", count, own).reshape(-1, run)
    _strided(arena, result, values.shape, (pitch, 1))[:] = values


def reduce(dispatch: Dispatch, arena: Array) -> None:
    count, result, span, parts = dispatch.push[:4]
    values = _chain(dispatch, arena, "reduce", count * span).reshape(count, span)
    # numpy is slow along a short last axis.
    values, axis = (np.ascontiguousarray(values.T), 0) if span < 16 else (values, 1)
    out, mode = floats(arena, result, parts, count), dispatch.constants["MODE"]
    out[0] = _REFERENCES["reduce", mode](values, axes=(axis,)).ravel()
    out[1:] = out[0] if mode else 0


def gather(dispatch: Dispatch, arena: Array) -> None:
    count, result, table, rows, width, indices = dispatch.push[:6]
    floats(arena, result, count // width, width)[:] = OPERATORS["gather"].reference(
        floats(arena, table, rows, width), floats(arena, indices, count // width)
    )


def product(dispatch: Dispatch, arena: Array) -> None:
    stack, rows, columns, depth, _, result = dispatch.push[:6]
    if dispatch.constants["MODE"]:
        own = _convolution(dispatch, arena)
    else:

        def matrices(side: str, words: Sequence[int], *shape: int) -> Array:
            offset, pitch, layer = words
            strides = (1, pitch) if dispatch.constants[f"{side}_TURNED"] else (pitch, 1)
            return _strided(arena, offset, (stack, *shape), (layer, *strides))

        left = matrices("LEFT", dispatch.push[6:9], rows, depth)
        own = left @ matrices("RIGHT", dispatch.push[9:12], depth, columns)
    out = floats(arena, result, dispatch.groups[2], own.size)
    out[0] = _chain(dispatch, arena, "product", own.size, own).ravel()
    out[1:] = 0


def _convolution(dispatch: Dispatch, arena: Array) -> Array:
    groups, _, columns, depth, _, _, left, _, _, right = dispatch.push[:10]
    mode, sizes = dispatch.constants["MODE"], tuple(dispatch.constants[name] for name in GEOMETRY)
    image, output = (groups * sizes[0], *sizes[1:3]), (groups * sizes[3], *sizes[4:6])
    filters = (output[0], sizes[0], *sizes[6:8])
    steps = Steps(sizes[8:10], sizes[10:12], sizes[12:], groups)._asdict()
    reference = _REFERENCES["product", mode]
    if mode == OPERATORS["conv2d"].code:
        x = floats(arena, right, columns // math.prod(output[1:]), *image)
        return reference(x, floats(arena, left, *filters), **steps)
    if mode == OPERATORS["conv2d_images"].code:
        g = floats(arena, right, columns // math.prod(image[1:]), *output)
        return reference(g, floats(arena, left, *filters), size=image[1:], **steps)
    batch = depth // math.prod(output[1:])
    g, x = floats(arena, left, batch, *output), floats(arena, right, batch, *image)
    return reference(g, x, size=filters[2:], **steps)
