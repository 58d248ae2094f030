"""The kinds of observation and action that a policy can be given."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kpcore import inputs
from kpcore.compiler.rl.heads import MAX_AGENT_VALUE
from kpcore.errors import InputError
from kpcore.graph.value import Shape
from kpcore.nn.checks import as_shape

MOST_CHOICES = 1 << 16
MOST_COLUMNS = 1 << 24


@dataclass(frozen=True)
class Discrete:
    """An action or an observation that is one of `choices` whole numbers, from `start` up."""

    choices: int
    start: int = 0

    def __post_init__(self) -> None:
        choices, start = inputs.as_count("choices", self.choices), self.start
        if not isinstance(start, int | np.integer) or max(abs(start), choices) > MOST_CHOICES:
            raise InputError(
                f"choices is {choices} and start is {start!r}; use whole numbers up to "
                f"{MOST_CHOICES}."
            )
        vars(self).update(choices=choices, start=int(start))


@dataclass(frozen=True)
class Continuous:
    """An action of `size` numbers. Each bound is one number or `size`, and may be infinite."""

    size: int = 1
    low: ArrayLike = -1.0
    high: ArrayLike = 1.0

    def __post_init__(self) -> None:
        size = as_size("size", self.size, MOST_CHOICES)
        try:
            low, high = (np.broadcast_to(np.array(b, float), size) for b in (self.low, self.high))
            fits = bool((low <= high).all())
        except (TypeError, ValueError, OverflowError):
            fits = False
        if not fits:
            raise InputError(
                f"low is {self.low!r:.80} and high is {self.high!r:.80}. Give each as one number "
                f"or {size}, with low no greater than high."
            )
        bounds = (
            tuple(bound.clip(-MAX_AGENT_VALUE, MAX_AGENT_VALUE).tolist()) for bound in (low, high)
        )
        vars(self).update(size=size, low=next(bounds), high=next(bounds))


@dataclass(frozen=True)
class Image:
    """An observation that is a picture or a grid, in any units. It gets a convolutional encoder.

    Its shape is (channels, height, width), (height, width), or with `channels_last`
    (height, width, channels).
    """

    shape: Shape
    channels_last: bool = False

    def __post_init__(self) -> None:
        shape = as_shape("shape", self.shape)
        if len(shape) not in (2, 3):
            raise InputError(
                f"shape is {shape}; give (channels, height, width) or (height, width)."
            )
        as_size("The size of an image", math.prod(shape))
        vars(self).update(shape=shape, channels_last=bool(self.channels_last) and len(shape) == 3)


Action = Discrete | Continuous
Observation = int | Discrete | Image


def as_size(name: str, value: object, most: int = MOST_COLUMNS) -> int:
    if (size := inputs.as_count(name, value)) > most:
        raise InputError(f"{name} is {size}; use at most {most}.")
    return size
