"""Twins of the kernels behind recurrences and scatters."""

from __future__ import annotations

import numpy as np

from kpcore.compiler.format import Dispatch
from kpcore.graph import cells
from kpcore.graph.movement import named_rows
from kpcore.graph.value import OPERATORS, Array
from kpcore.runtime.reference.network_math import Work, floats


def scan(dispatch: Dispatch, arena: Array) -> Work:
    """Of several dispatches for one sequence, the last does it all."""
    batch, steps, _, end, source, matrix, bias, keep, start, result, taped = dispatch.push[:11]
    mode, size, has_resets, has_tape = tuple(dispatch.constants.values())[:4]
    if end < steps:
        return lambda: None

    def planes(offset: int, count: int) -> Array:
        return floats(arena, offset, batch, steps, count * size)

    is_gru, count = mode % 2 == 0, 3 + mode % 2
    resets = [floats(arena, keep, batch, steps), planes(start, 1)] if has_resets else []
    tape = floats(arena, taped, steps, cells.TAPE_PLANES, batch, size) if has_tape else None
    if mode < OPERATORS["gru_backward"].code:
        inputs = [planes(source, count), floats(arena, matrix, size, count * size)]
        inputs += [floats(arena, bias, count * size), *resets] if is_gru else []
        forward, states = OPERATORS["gru" if is_gru else "lstm"].reference, planes(result, 1)
        return lambda: np.copyto(states, forward(*inputs, tape=tape))
    assert tape is not None
    inputs = [planes(source, 1), tape, floats(arena, matrix, count * size, size).T, *resets[:1]]
    backward = cells.gru_backward if is_gru else cells.lstm_backward
    slopes = planes(result, 6 + has_resets if is_gru else 4)
    return lambda: np.copyto(slopes, backward(*inputs))


def sort(dispatch: Dispatch, arena: Array) -> Work:
    """It leaves the list in its first order, which serves the twin of `scatter` as well."""
    count, result, source, _, _, rows = dispatch.push[:6]
    out, indices = floats(arena, result, count), floats(arena, source, count)
    return lambda: np.copyto(out, named_rows(indices, rows))


def scatter(dispatch: Dispatch, arena: Array) -> Work:
    """It needs no sums of blocks."""
    count, result, values, width, listed, entries = dispatch.push[:6]
    if not dispatch.constants["MODE"]:
        return lambda: None
    out = floats(arena, result, count // width, width)
    operands = floats(arena, values, entries, width), floats(arena, listed, entries)
    return lambda: np.copyto(out, OPERATORS["scatter"].reference(*operands, rows=len(out)))
