"""Distributions over actions, as ordinary operators.

A head turns `outputs` columns of the actor into `width` columns of a draw. A draw is in the head's
own units; an action is the same in the game's.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from kpcore.graph.functions import clipped, columns, exponential
from kpcore.graph.value import Array, Value, apply

MAX_AGENT_VALUE = 1e12
"""Bounds observations, rewards and actions, so that the squares of their sums stay finite."""
LEAST_SPREAD = 0.1
"""Copying a steady hand would otherwise leave no noise to explore with."""


@dataclass(frozen=True)
class Choice:
    """One of `outputs` whole numbers from `start`. A draw counts from 0."""

    outputs: int
    start: int = 0
    width = 1

    @property
    def choices(self) -> int:
        return self.outputs

    @property
    def uniforms(self) -> int:
        return self.outputs

    def likeliest(self, logits: Value) -> Value:
        best = apply("equal", logits, apply("max", logits, axes=(1,)))
        # Ranks that fall make the first of equal choices win.
        ranks = np.arange(self.outputs, 0, -1)
        return self.outputs - apply("max", best * ranks, axes=(1,))

    def sample(self, logits: Value, spread: Value, uniform: Value, temperature: Value) -> Value:
        return self.likeliest(logits - temperature * apply("log", exponential(uniform)))

    def log_prob_and_entropy(
        self, logits: Value, spread: Value, draw: Value
    ) -> tuple[Value, Value]:
        """The draw's log-probability, and the entropy."""
        shifted = logits - apply("stop_gradient", apply("max", logits, axes=(1,)))
        logs = shifted - apply("log", apply("exp", shifted).sum(1))
        chosen = apply("equal", draw, np.arange(self.outputs))
        return (logs * chosen).sum(1), -(apply("exp", logs) * logs).sum(1)

    def probabilities(self, logits: Value) -> Value:
        odds = apply("exp", logits - apply("max", logits, axes=(1,)))
        return odds / odds.sum(1)

    def action(self, draw: Value) -> Value:
        return draw + self.start if self.start else draw

    def draw(self, action: Value) -> Value:
        return action - self.start if self.start else action


@dataclass(frozen=True)
class Range:
    """Independent normal numbers. A draw of -1 to 1 spans the bounds, where there are both."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    choices = 0

    @property
    def width(self) -> int:
        return len(self.low)

    @property
    def outputs(self) -> int:
        return self.width

    @property
    def uniforms(self) -> int:
        return 2 * self.width

    def likeliest(self, mean: Value) -> Value:
        return mean

    def sample(self, mean: Value, spread: Value, uniform: Value, temperature: Value) -> Value:
        first, second = (columns(uniform, start, self.width) for start in (0, self.width))
        normal = apply("sqrt", 2.0 * exponential(first)) * apply("cos", 2 * math.pi * second)
        return mean + temperature * _deviation(spread) * normal

    def log_prob_and_entropy(self, mean: Value, spread: Value, draw: Value) -> tuple[Value, Value]:
        """The draw's log-density and the entropy, both but for a constant."""
        deviation = _deviation(spread)
        distance, entropy = (draw - mean) / deviation, apply("log", deviation).sum(1)
        return -0.5 * (distance * distance).sum(1) - entropy, entropy

    def action(self, draw: Value) -> Value:
        middle, radius = self._extent()
        return clipped(draw * radius + middle, np.array(self.low), np.array(self.high))

    def draw(self, action: Value) -> Value:
        middle, radius = self._extent()
        return (action - middle) / radius

    def _extent(self) -> tuple[Array, Array]:
        low, high = np.array(self.low), np.array(self.high)
        bounded = (low > -MAX_AGENT_VALUE) & (high < MAX_AGENT_VALUE) & (low < high)
        middle = np.where(bounded, (low + high) / 2, np.clip(0, low, high))
        return middle, np.where(bounded, (high - low) / 2, 1)


def _deviation(spread: Value) -> Value:
    return apply("exp", spread) + LEAST_SPREAD


Head = Choice | Range
