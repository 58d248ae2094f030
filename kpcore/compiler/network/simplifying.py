"""Rewrites a graph into one that gives the same results in fewer dispatches."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from kpcore.graph.value import Value, ancestry, apply

SMALL_CONSTANT = 4096
"""Larger constants are not compared with each other."""


def simplified(outputs: Sequence[Value]) -> list[Value]:
    """Equal values become one, and scales move out of stacked products."""
    done, seen = dict[Value, Value](), dict[Hashable, Value]()
    for value in ancestry(outputs):
        inputs = tuple(done[source] for source in value.inputs)
        if (key := _key(value, inputs)) not in seen:
            seen[key] = _rewritten(value, inputs)
        done[value] = seen[key]
    return [done[value] for value in outputs]


def _key(value: Value, inputs: tuple[Value, ...]) -> Hashable:
    if value.op == "constant":
        data = value.attributes["data"]
        return (data.shape, data.tobytes()) if data.size <= SMALL_CONSTANT else value
    return value.op, value.shape, inputs, repr(sorted(value.attributes.items()))


def _rewritten(value: Value, inputs: tuple[Value, ...]) -> Value:
    if value.op == "reshape" and inputs[0].op == "reshape":
        inputs = inputs[0].inputs
    if value.op == "reshape" and inputs[0].shape == value.shape:
        return inputs[0]
    if value.op == "matmul" and len(value.shape) == 3:
        # Attention scales its queries or its keys, which would each take a dispatch.
        (left, first), (right, second) = map(_unscaled, inputs)
        if first * second != 1:
            return (left @ right) * (first * second)
    return (
        value if inputs == value.inputs else Value(value.op, value.shape, inputs, value.attributes)
    )


def _unscaled(value: Value) -> tuple[Value, float]:
    """The value without a modest number that it was multiplied by, and that number."""
    if value.op in ("reshape", "transpose"):
        inner, scale = _unscaled(value.inputs[0])
        return (value, 1) if scale == 1 else (apply(value.op, inner, **value.attributes), scale)
    if value.op in ("multiply", "divide", "quotient"):
        x, number = value.inputs
        if number.op == "constant" and number.size == 1 and x.shape == value.shape:
            scale = float(number.attributes["data"].item())
            if 1 / 64 < scale < 64:
                return x, scale if value.op == "multiply" else 1 / scale
    return value, 1
