"""Reverse-mode differentiation, which adds ordinary operators to the graph."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kpcore.graph.value import OPERATORS, Shape, Value, ancestry, apply, constant, descendants


def gradients(total: Value, sources: Sequence[Value]) -> list[Value]:
    """The gradient of the sum of `total`'s elements, for each source."""
    order = ancestry([total])
    affected = descendants(sources, order)
    found = {total: _filled(1.0, total.shape)}
    for value in reversed(order):
        if value not in found or not affected.intersection(value.inputs):
            continue
        rule = OPERATORS[value.op].gradient
        shares = rule(found[value], value, *value.inputs, **value.attributes)
        for source, share in zip(value.inputs, shares, strict=True):
            if share is not None and source in affected:
                share = _unbroadcast(share, source.shape)
                found[source] = found[source] + share if source in found else share
    return [found.get(source) or _filled(0.0, source.shape) for source in sources]


def _filled(number: float, shape: Shape) -> Value:
    return apply("expand", constant(np.full((1,) * len(shape), number)), shape=shape)


def _unbroadcast(share: Value, shape: Shape) -> Value:
    padded = (1,) * (len(share.shape) - len(shape)) + shape
    axes = [axis for axis, length in enumerate(padded) if length != share.shape[axis]]
    summed = share.sum(*axes) if axes else share
    return summed if summed.shape == shape else summed.reshape(*shape)
