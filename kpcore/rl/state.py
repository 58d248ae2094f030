"""`State`: a policy's numbers. It never changes, so threads can share one."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kpcore.compiler.rl.design import Design
from kpcore.graph.value import Array, Shape

FIRST_SPREAD = -0.7


@dataclass(frozen=True, eq=False)
class State:
    design: Design
    weights: Array
    statistics: Array

    @classmethod
    def of(cls, design: Design, tensors: Mapping[str, Array]) -> State:
        weights, statistics = (
            np.concatenate([tensors[name].ravel() for name in shapes]).astype(np.float32)
            for shapes in (design.parameters, design.statistics)
        )
        return cls(design, weights, statistics)

    @classmethod
    def untrained(cls, design: Design, seed: int) -> State:
        random, last = np.random.default_rng(seed), len(design.hidden) + 1
        # The actor starts with no preference. The critic starts at zero, whatever rewards' units.
        gains = {f"actor_{last}.weight": 0.01, f"critic_{last}.weight": 0.0}
        starts = {"spread": FIRST_SPREAD, "input.scale": 1.0, "return.scale": 1.0}
        tensors = {
            name: random.normal(0, gains.get(name, 1.0) / math.sqrt(shape[0]), shape)
            if name.endswith(".weight")
            else np.full(shape, starts.get(name, 0.0))
            for name, shape in design.tensors.items()
        }
        return cls.of(design, tensors)

    @cached_property
    def tensors(self) -> dict[str, Array]:
        weights = _split(self.weights, self.design.parameters)
        return weights | _split(self.statistics, self.design.statistics)


def _split(vector: Array, shapes: Mapping[str, Shape]) -> dict[str, Array]:
    parts = np.split(vector, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1])
    return {name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=True)}
