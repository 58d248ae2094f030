"""Rewrites a graph into one that gives the same results in fewer dispatches."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

from kpcore.graph.value import Value, apply, rebuilt

SMALL_CONSTANT = 4096
"""Larger constants are not compared with each other."""


def simplified(outputs: Sequence[Value]) -> list[Value]:
    """Equal values become one, and scales move out of stacked products."""
    seen: dict[Hashable, Value] = {}

    def rule(value: Value, new: Mapping[Value, Value]) -> Value:
        own = value if all(new[source] is source for source in value.inputs) else value.remade(new)
        if (key := _key(own)) not in seen:
            seen[key] = _simpler(own)
        return seen[key]

    return rebuilt(outputs, rule)


def _key(value: Value) -> Hashable:
    if value.op == "constant":
        data = value.attributes["data"]
        return (data.shape, data.tobytes()) if data.size <= SMALL_CONSTANT else value
    return value.op, value.shape, value.inputs, repr(sorted(value.attributes.items()))


def _simpler(value: Value) -> Value:
    if value.op == "reshape":
        (source,) = value.inputs
        first = source.inputs[0] if source.op == "reshape" else source
        if first.shape == value.shape:
            return first
        return value if first is source else value.remade({source: first})
    if value.op == "matmul" and len(value.shape) == 3:
        # Attention scales its queries or its keys, which would each take a dispatch.
        (left, left_scale), (right, right_scale) = map(_unscaled, value.inputs)
        if left_scale * right_scale != 1:
            return (left @ right) * (left_scale * right_scale)
    return value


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
