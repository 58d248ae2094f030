"""How a policy's plans name what the host writes and reads."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from kpcore.compiler.format import Plan
from kpcore.compiler.network.arena import Arena
from kpcore.compiler.network.views import Block, View
from kpcore.compiler.target import Target
from kpcore.graph.value import Shape, Value, variable


@dataclass(frozen=True)
class PolicyPlan(Plan):
    places: Mapping[str, int]
    """Byte offsets in the arena. "weights" and "statistics" are the policy, as flat vectors."""


def size_of(shapes: Mapping[str, Shape]) -> int:
    return sum(map(math.prod, shapes.values()))


def views_from(offset: int, shapes: Mapping[str, Shape]) -> dict[str, View]:
    """Tensors that lie one after another, from a byte offset."""
    views, start = {}, offset // 4
    for name, shape in shapes.items():
        views[name] = View.dense(shape, Block(math.prod(shape), start))
        start += math.prod(shape)
    return views


class Layout:
    """An arena whose lasting tensors have names. Its first `taken` bytes are left alone."""

    def __init__(self, target: Target, taken: int = 0) -> None:
        self.arena = Arena(target)
        self.places: dict[str, int] = {}
        self.views: dict[str, View] = {}
        if taken:
            self.arena.reserve((taken // 4,))

    def tensor(self, name: str, *shape: int) -> Value:
        return self.vector(name, {name: shape})[name]

    def vector(
        self, name: str, shapes: Mapping[str, Shape], offset: int | None = None
    ) -> dict[str, Value]:
        """Several tensors that the host moves as one, in new room or from a byte offset."""
        if offset is None:
            offset = 4 * self.arena.reserve((size_of(shapes),)).offset
        self.places[name] = offset
        self.views |= views_from(offset, shapes)
        return {key: variable(key, shape) for key, shape in shapes.items()}
