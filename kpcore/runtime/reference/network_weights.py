"""Twins of the kernels that read weights through shaders/network/weights.glsl."""

from __future__ import annotations

import numpy as np

from kpcore.compiler.format import Dispatch
from kpcore.compiler.network.weights import ABSENT, IN_ARENA
from kpcore.graph.value import OPERATORS, Array
from kpcore.graph.weights import FORMATS, unpacked
from kpcore.runtime.reference import network_math
from kpcore.runtime.reference.network_math import Work, floats
from kpcore.runtime.reference.network_rows import row_chain

_NAMES = {format.code: name for name, format in FORMATS.items()} | {IN_ARENA: "float32"}


def _decoded(buffer: Array, code: int) -> Array:
    return unpacked(buffer.view(FORMATS[_NAMES[code]].type), _NAMES[code])


def widened(dispatch: Dispatch, arena: Array, codes: Array, *factors: Array) -> Array:
    """All the weights of a buffer. Those in the padding at its end mean nothing."""
    given = dispatch.constants
    values = _decoded(codes, given["FORMAT"])
    rows, columns = np.divmod(np.arange(len(values)), given["COLUMNS"])
    across = -(-given["COLUMNS"] // given["BLOCK_COLUMNS"])
    blocks = rows // given["BLOCK_ROWS"] * across + columns // given["BLOCK_COLUMNS"]
    for name, index, operate in (("ZERO", -1, np.subtract), ("SCALE", -2, np.multiply)):
        if (code := given[f"{name}S"]) != ABSENT:
            source = _decoded(arena if code == IN_ARENA else factors[index], code)
            places = dispatch.push[index] + blocks * given[f"{name}_STEP"]
            operate(values, source.take(places, mode="clip"), out=values)
    return values


def widen(dispatch: Dispatch, arena: Array, *buffers: Array) -> Work:
    count, result, first, rows, width, indices = dispatch.push[:6]

    def work() -> None:
        values = widened(dispatch, arena, *buffers)[first:]
        if dispatch.constants["GATHERS"]:
            table = values[: rows * width].reshape(rows, width)
            values = OPERATORS["gather"].reference(table, floats(arena, indices, count // width))
        floats(arena, result, count)[:] = values.ravel()[:count]

    return work


def product(dispatch: Dispatch, arena: Array, *buffers: Array) -> Work:
    if not buffers:
        return network_math.product(dispatch, arena, (arena, arena))

    def work() -> None:
        sides = [arena, arena]
        sides[dispatch.constants["STORED"]] = widened(dispatch, arena, *buffers)
        if "ROW_WIDTH" in dispatch.constants:
            chain = row_chain(dispatch, arena, dispatch.push[1], "ROW_")
            sides[0] = np.ascontiguousarray(np.broadcast_to(chain(), chain.shape))
        network_math.product(dispatch, arena, sides)()

    return work
