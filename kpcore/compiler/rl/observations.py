"""The kinds of observation, and how a row of them comes apart, as ordinary operators.

Numbers and categories make up one vector. Each image stays apart, and has an encoder of its own.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kpcore.compiler.sizes import divide_up
from kpcore.graph.functions import columns, joined
from kpcore.graph.value import Shape, Value, apply

LEVELS = 256
BYTES_EACH = 3
"""A float32 holds whole numbers of three bytes exactly, and no driver can change their bits."""


@dataclass(frozen=True)
class Numbers:
    size: int

    @property
    def features(self) -> int:
        return self.size


@dataclass(frozen=True)
class Category:
    """One of `features` whole numbers from `start`. The network sees it one-hot."""

    features: int
    start: int = 0
    size = 1


@dataclass(frozen=True)
class Pixels:
    """An image or a grid. A rollout keeps a byte for each pixel of each channel.

    The bytes span that channel's own range in that one image, so its units do not matter.
    """

    name: str
    """Begins the names of its tensors."""
    shape: Shape
    """Channels, height and width."""
    channels_last: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def stored_size(self) -> int:
        return self.shape[0] * (3 + self._words)

    def planes(self, row: Value) -> Value:
        """From its columns of an observation to (rows, channels, pixels)."""
        if self.channels_last:
            return row.reshape(-1, self._pixels, self.shape[0]).transpose(0, 2, 1)
        return row.reshape(-1, self.shape[0], self._pixels)

    def packed(self, planes: Value) -> Value:
        """Each channel's mean, its lowest value and its highest, and then the bytes."""
        low, high = -apply("max", -planes, axes=(2,)), apply("max", planes, axes=(2,))
        gain = (LEVELS - 1) / apply("maximum", high - low, 1e-30)
        first, second, third = (
            apply("minimum", apply("round", (self._run(planes, start) - low) * gain), LEVELS - 1)
            for start in self._starts
        )
        parts = planes.mean(2), low, high, first + LEVELS * (second + LEVELS * third)
        return joined([part.reshape(-1, math.prod(part.shape[1:])) for part in parts])

    def summary(self, stored: Value) -> list[Value]:
        """The means, the lowest values and the highest, each (rows, channels)."""
        return [columns(stored, index * self.shape[0], self.shape[0]) for index in range(3)]

    def unpacked(self, stored: Value, low: Value, high: Value) -> Value:
        """The planes, with the bytes spread from `low` to `high`, which are (rows, channels)."""
        channels, count = self.shape[0], self._words
        words = columns(stored, 3 * channels, channels * count).reshape(-1, channels, count)
        step, low = (v.reshape(-1, channels, 1) for v in ((high - low) * (1 / (LEVELS - 1)), low))
        runs, done = [], 0
        for index, start in enumerate(self._starts):
            if start + count > done:
                own = apply("slice", words, axis=2, start=done - start, stop=count)
                upper, above = (apply("floor", own * LEVELS**-n) for n in (index, index + 1))
                runs.append((upper - LEVELS * above) * step + low)
                done = start + count
        return runs[0] if len(runs) == 1 else apply("concatenate", *runs, axis=2)

    @property
    def _pixels(self) -> int:
        return self.shape[1] * self.shape[2]

    @property
    def _words(self) -> int:
        return divide_up(self._pixels, BYTES_EACH)

    @property
    def _starts(self) -> list[int]:
        """Each byte of the words holds a third of the pixels. The thirds may overlap a little."""
        return [min(index * self._words, self._pixels - self._words) for index in range(BYTES_EACH)]

    def _run(self, planes: Value, start: int) -> Value:
        return apply("slice", planes, axis=2, start=start, stop=start + self._words)


Observation = Numbers | Category | Pixels


def separated(parts: Sequence[Observation], x: Value) -> tuple[Value | None, list[Value]]:
    """The columns of a row that are no image's, if there are any, and each image's planes."""
    pieces = list(_pieces(parts, x))
    plain = [own for part, own in pieces if not isinstance(part, Pixels)]
    planes = [part.planes(own) for part, own in pieces if isinstance(part, Pixels)]
    return (joined(plain) if plain else None) if planes else x, planes


def one_hot(parts: Sequence[Observation], plain: Value) -> Value:
    """The vector, from the columns that are no image's."""
    return joined(
        [
            apply("equal", own, np.arange(part.start, part.start + part.features))
            if isinstance(part, Category)
            else own
            for part, own in _pieces([p for p in parts if not isinstance(p, Pixels)], plain)
        ]
    )


def _pieces(parts: Sequence[Observation], x: Value) -> Iterator[tuple[Observation, Value]]:
    """Each part with its columns. Numbers that lie side by side count as one part."""
    merged: list[Observation] = []
    for part in parts:
        if merged and isinstance(part, Numbers) and isinstance(merged[-1], Numbers):
            part = Numbers(merged.pop().size + part.size)
        merged.append(part)
    start = 0
    for part in merged:
        yield part, columns(x, start, part.size)
        start += part.size
