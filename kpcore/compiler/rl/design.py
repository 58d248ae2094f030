"""`Design`: the actor, the critic and their statistics, as ordinary operators."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from kpcore.compiler.rl.heads import Head, Range, clipped, columns, joined
from kpcore.graph.value import Shape, Value, apply

Tensors = Mapping[str, Value]
"""The parameters and the statistics, by name."""

MOST_DEVIATIONS = 5.0


@dataclass(frozen=True)
class Design:
    inputs: int
    heads: tuple[Head, ...]
    hidden: tuple[int, ...]

    @property
    def width(self) -> int:
        """The columns of a row of actions."""
        return sum(head.width for head in self.heads)

    @property
    def record_width(self) -> int:
        """A record is an observation, a draw and the draw's log-probability."""
        return self.inputs + self.width + 1

    @property
    def uniforms(self) -> int:
        """The random numbers that one decision takes."""
        return sum(head.uniforms for head in self.heads)

    @property
    def parameters(self) -> dict[str, Shape]:
        outputs, shapes = sum(head.outputs for head in self.heads), dict[str, Shape]()
        for tower, last in (("actor", outputs), ("critic", 1)):
            for layer, pair in enumerate(itertools.pairwise((self.inputs, *self.hidden, last)), 1):
                shapes |= {f"{tower}_{layer}.weight": pair, f"{tower}_{layer}.bias": pair[1:]}
        if any(isinstance(head, Range) for head in self.heads):
            shapes["spread"] = (1, outputs)
        return shapes

    @property
    def statistics(self) -> dict[str, Shape]:
        return {
            f"{subject}.{name}": (1, 1 if name == "count" else width)
            for subject, width in (("input", self.inputs), ("return", 1))
            for name in ("count", "mean", "variance", "scale")
        }

    @property
    def tensors(self) -> dict[str, Shape]:
        return self.parameters | self.statistics

    def normalized(self, tensors: Tensors, observations: Value) -> Value:
        standard = (observations - tensors["input.mean"]) * tensors["input.scale"]
        return clipped(standard, -MOST_DEVIATIONS, MOST_DEVIATIONS)

    def tower(self, name: str, tensors: Tensors, x: Value) -> Value:
        """The "actor" or the "critic", of normalised observations."""
        for layer in range(1, len(self.hidden) + 2):
            x = x @ tensors[f"{name}_{layer}.weight"] + tensors[f"{name}_{layer}.bias"]
            x = apply("tanh", x) if layer <= len(self.hidden) else x
        return x

    def likeliest_actions(self, tensors: Tensors, observations: Value) -> Value:
        outputs = self.tower("actor", tensors, self.normalized(tensors, observations))
        parts = self._parts(outputs, "outputs")
        return joined([head.action(head.likeliest(part)) for head, part in parts])

    def decide(
        self, tensors: Tensors, observations: Value, uniform: Value, explore: Value
    ) -> list[Value]:
        """The actions and the records. `explore` is 1 to sample, or 0 for the likeliest."""
        outputs = self.tower("actor", tensors, self.normalized(tensors, observations))
        pairs = zip(self._heads(tensors, outputs), self._parts(uniform, "uniforms"), strict=True)
        draws = [
            head.sample(own, spread, dice, explore) for (head, own, spread), (_, dice) in pairs
        ]
        actions = [head.action(draw) for head, draw in zip(self.heads, draws, strict=True)]
        chance, _ = self.judge(tensors, outputs, joined(draws))
        return [joined(actions), joined([observations, *draws, chance])]

    def judge(self, tensors: Tensors, outputs: Value, draws: Value) -> tuple[Value, Value]:
        """The log-probability of each row of draws, and the entropy."""
        pairs = zip(self._heads(tensors, outputs), self._parts(draws, "width"), strict=True)
        found = [head.judge(own, spread, draw) for (head, own, spread), (_, draw) in pairs]
        chance, entropy = (
            functools.reduce(operator.add, each) for each in zip(*found, strict=True)
        )
        return chance, entropy

    def draws(self, actions: Value) -> Value:
        return joined([head.draw(part) for head, part in self._parts(actions, "width")])

    def _heads(self, tensors: Tensors, outputs: Value) -> Iterator[tuple[Head, Value, Value]]:
        # Only a Range reads its spread, so without one anything of that width will do.
        spreads = self._parts(tensors.get("spread", outputs), "outputs")
        for (head, own), (_, spread) in zip(self._parts(outputs, "outputs"), spreads, strict=True):
            yield head, own, spread

    def _parts(self, x: Value, measure: str) -> Iterator[tuple[Head, Value]]:
        start = 0
        for head in self.heads:
            yield head, columns(x, start, count := getattr(head, measure))
            start += count
