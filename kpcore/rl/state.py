"""`State`: a policy's numbers. It never changes, so threads can share one."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kpcore.compiler.rl.design import Design
from kpcore.compiler.rl.encoders import Convolutions
from kpcore.compiler.rl.sequences import STEPS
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
    def untrained(cls, design: Design, seed: int, given: Mapping[str, Array]) -> State:
        """`given` has the first values of some tensors."""
        random, last = np.random.default_rng(seed), len(design.hidden) + 1
        # The actor starts with no preference. The critic starts at zero, whatever rewards' units.
        gains = {f"actor_{last}.weight": 0.01, f"critic_{last}.weight": 0.0}
        for encoder in design.encoders.values():
            if isinstance(encoder, Convolutions):
                gains |= dict.fromkeys(encoder.parameters, encoder.gain)
        tensors = {}
        for name, shape in design.tensors.items():
            if name.endswith(".weight"):
                fan_in = math.prod(shape[1:]) if len(shape) == 4 else shape[0]
                tensors[name] = random.normal(0, gains.get(name, 1.0) / math.sqrt(fan_in), shape)
            else:
                tensors[name] = np.full(shape, FIRST_SPREAD if name == "spread" else 0.0)
                tensors[name] += name.endswith(".scale")
        if width := design.memory:
            # The GRU's units start by forgetting over spans from one step to a whole sequence.
            tensors["memory_input.bias"][width : 2 * width] = np.linspace(0, math.log(STEPS), width)
        return cls.of(design, {**tensors, **given})

    @cached_property
    def tensors(self) -> dict[str, Array]:
        weights = _split(self.weights, self.design.parameters)
        return weights | _split(self.statistics, self.design.statistics)


def _split(vector: Array, shapes: Mapping[str, Shape]) -> dict[str, Array]:
    parts = np.split(vector, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1])
    return {name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=True)}
