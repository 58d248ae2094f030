"""Twins of the kernels whose chains reduce along rows."""

from __future__ import annotations

from functools import partial

import numpy as np

from kpcore.compiler.format import Dispatch
from kpcore.compiler.network.chain import ROW_REDUCTIONS
from kpcore.graph.value import OPERATORS, Array
from kpcore.runtime.reference.network_math import Chain, Work, floats, strided


def rowwise(dispatch: Dispatch, arena: Array) -> Work:
    (rows, result), chain = dispatch.push[:2], row_chain(dispatch, arena, dispatch.push[0])
    out = floats(arena, result, rows, dispatch.constants["WIDTH"]).reshape(chain.shape)
    return lambda: np.copyto(out, chain())


def attention(dispatch: Dispatch, arena: Array) -> Work:
    sizes, (_, result, *offsets, keep) = dispatch.constants, dispatch.push[:6]
    heads, count, width = sizes["HEADS"], sizes["QUERIES"], sizes["WIDTH"]
    shapes = {
        "QUERY": (heads, count, sizes["DEPTH"]),
        "KEY": (heads, width, sizes["DEPTH"]),
        "VALUE": (heads, width, sizes["VALUE_WIDTH"]),
    }
    queries, keys, values = (
        strided(arena, offset, shape, [sizes[f"{name}_{axis}"] for axis in range(3)])
        for offset, (name, shape) in zip(offsets, shapes.items(), strict=True)
    )
    kept = floats(arena, keep, width, 1) if sizes["KEEPS"] else np.ones(1)
    out = floats(arena, result, count, heads, sizes["VALUE_WIDTH"]).swapaxes(0, 1)
    chain = row_chain(dispatch, arena, heads * count)

    def work() -> None:
        shares = np.broadcast_to(chain(queries @ keys.swapaxes(1, 2)), chain.shape)
        out[:] = shares.reshape(heads, count, width) @ np.where(kept != 0, values, 0)

    return work


def row_chain(dispatch: Dispatch, arena: Array, rows: int, prefix: str = "") -> Chain:
    width = dispatch.constants[f"{prefix}WIDTH"]

    def across(name: str, x: Array) -> Array:
        table = np.broadcast_to(x, chain.shape).reshape(rows, width)
        return OPERATORS[name].reference(table, (1,)).repeat(width, 1).reshape(chain.shape)

    more = {code: partial(across, name) for name, code in ROW_REDUCTIONS.items()}
    chain = Chain(dispatch, arena, rows * width, more, prefix)
    return chain
