"""The sizes of a convolution, which its two gradients share."""

from __future__ import annotations

import math
from typing import NamedTuple

from kpcore.graph.convolving import Steps
from kpcore.graph.value import OPERATORS, Shape, Value

FORWARD, TO_IMAGES, TO_FILTERS = 1, 2, 3
"""The codes of conv2d, conv2d_images and conv2d_filters."""


class Resampling(NamedTuple):
    """For each row and each column of an image, the one of its source that it is a copy of."""

    rows: Shape
    columns: Shape


class Convolution(NamedTuple):
    mode: int
    images: Shape
    filters: Shape
    outputs: Shape
    steps: Steps

    @classmethod
    def of(cls, value: Value) -> Convolution:
        """A conv2d with a `Resampling` has that one's source in place of its images."""
        (a, b), attributes = (item.shape for item in value.inputs), dict(value.attributes)
        if resampling := attributes.pop("resampling", None):
            a = (*a[:2], *map(len, resampling))
        mode = OPERATORS[value.op].code
        images, filters, outputs = {
            FORWARD: (a, b, value.shape),
            TO_IMAGES: (value.shape, b, a),
            TO_FILTERS: (b, value.shape, a),
        }[mode]
        return cls(mode, images, filters, outputs, Steps.of(**attributes))

    @property
    def sizes(self) -> tuple[int, int, int, int]:
        """As a stack of products: the layers, and each one's rows, columns and depth."""
        (count, channels, *size), groups = self.filters, self.steps.groups
        filters, taps, places = count // groups, math.prod(size), math.prod(self.outputs) // count
        pixels = math.prod(self.images) // self.images[1]
        return {
            FORWARD: (groups, filters, places, channels * taps),
            TO_IMAGES: (groups, channels, pixels, filters * taps),
            TO_FILTERS: (groups, filters, channels * taps, places),
        }[self.mode]

    @property
    def geometry(self) -> Shape:
        """In the order of `products.GEOMETRY`."""
        (count, channels, *size), (stride, padding, dilation, groups) = self.filters, self.steps
        planes = channels, *self.images[2:], count // groups, *self.outputs[2:]
        return (*planes, *size, *stride, *padding, *dilation)
