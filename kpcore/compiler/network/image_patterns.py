"""Finds two patterns in a graph of images, each of which one kernel can do whole.

Upsampling and reflection padding before a convolution become that conv2d's attribute "resampling".
The mean and the variance of an instance normalisation become one sum with the attribute "moments".
Only the lowering understands those attributes, so such a graph cannot be evaluated in numpy.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from kpcore.compiler.network.geometry import Resampling
from kpcore.graph.value import Array, Value, ancestry, apply, descendants, rebuilt

LONG_RUN = 2048
"""A mean and a variance of more than this many elements take moments.comp."""
TURN = (1, 0, 2)


def with_image_patterns(outputs: Sequence[Value]) -> list[Value]:
    order = ancestry(outputs)
    varying = descendants((value for value in order if value.op == "variable"), order)
    uses = Counter([*outputs, *(source for value in order for source in set(value.inputs))])
    totals = {value: total for value in varying if (total := _total_behind(value))}
    sums, moments = set(totals.values()), dict[Value, Value]()

    def rule(value: Value, new: Mapping[Value, Value]) -> Value | None:
        if value in sums or value in totals:
            total, row = totals.get(value, value), int(value in totals)
            if total not in moments:
                shape, x = (2, total.size, 1), new[total.inputs[0]]
                moments[total] = Value("sum", shape, (x,), {"moments": True})
            own = apply("slice", moments[total], axis=0, start=row, stop=row + 1)
            return own.reshape(*total.shape)
        if value.op == "conv2d" and value.inputs[0] in varying:
            return _resampling(value, uses, new)
        return None

    return rebuilt(outputs, rule)


def _total_behind(value: Value) -> Value | None:
    """If it sums the squares of `x - mean(x)` over long runs, the sum of `x`."""
    if value.op != "sum" or (squares := value.inputs[0]).op != "multiply":
        return None
    centred, other = squares.inputs
    if centred is not other or centred.op != "subtract" or centred.inputs[1].op != "multiply":
        return None
    x, (total, share) = centred.inputs[0], centred.inputs[1].inputs
    if (total.op, total.inputs, total.shape, x.shape) != ("sum", (x,), value.shape, centred.shape):
        return None
    span = x.size // total.size
    is_mean = share.op == "constant" and np.all(share.attributes["data"] == np.float32(1 / span))
    kept = max((axis + 1 for axis, n in enumerate(total.shape) if n > 1), default=0)
    are_runs = total.shape[:kept] == x.shape[:kept]
    return total if is_mean and are_runs and span > LONG_RUN else None


def _resampling(value: Value, uses: Counter[Value], new: Mapping[Value, Value]) -> Value | None:
    """Have a convolution read through the gathers and repeats of rows and columns before it."""
    images, filters = value.inputs
    source, sides = images, list(images.shape[2:])
    picks = [np.arange(side) for side in sides]
    while step := _picked(_unshaped(source, uses), sides, uses):
        source, axis, sides[axis], chosen = step
        picks[axis] = chosen[picks[axis]]
    if source is images:
        return None
    shape = (*images.shape[:2], *sides)
    while source.shape != shape and source.op == "reshape":
        (source,) = source.inputs
    # The source may be an expand that `_picked` has only just made.
    found = new.get(source) or source.remade(new)
    found = found if found.shape == shape else found.reshape(*shape)
    resampling = Resampling(*(tuple(own.tolist()) for own in picks))
    attributes = {**value.attributes, "resampling": resampling}
    return Value(value.op, value.shape, (found, new[filters]), attributes)


def _unshaped(value: Value, uses: Counter[Value]) -> Value:
    while value.op == "reshape" and uses[value] == 1:
        (value,) = value.inputs
    return value


def _picked(
    value: Value, sides: Sequence[int], uses: Counter[Value]
) -> tuple[Value, int, int, Array] | None:
    """Recognises images with these sides that pick or repeat the rows or columns of others.

    It returns the other images, the axis (0 for rows and 1 for columns), their length along that
    axis, and the index that each row or column is taken from.
    """
    pitches = sides[1], 1
    if uses[value] > 1:
        return None
    if value.op == "expand":
        (source,) = value.inputs
        grown = [i for i, n in enumerate(source.shape) if n != value.shape[i]]
        if not grown:
            return None
        last = grown[-1]
        times, after = value.shape[last], math.prod(value.shape[last + 1 :])
        if grown[1:]:
            source = apply("expand", source, shape=(*value.shape[:last], *source.shape[last:]))
        for axis in (0, 1):
            if after == pitches[axis] and sides[axis] % times == 0:
                return source, axis, sides[axis] // times, np.arange(sides[axis]) // times
    elif _is_turn(value) and value.inputs[0].op == "gather":
        table, indices = value.inputs[0].inputs
        if _is_turn(table) and indices.op == "constant" and len(indices.shape) == 1:
            length, data = table.shape[0], indices.attributes["data"]
            for axis in (0, 1):
                if value.shape[1:] == (sides[axis], pitches[axis]):
                    chosen = np.fmin(np.fmax(data, 0), length - 1).astype(int)
                    return table.inputs[0], axis, length, chosen
    return None


def _is_turn(value: Value) -> bool:
    return value.op == "transpose" and tuple(value.attributes["axes"]) == TURN
