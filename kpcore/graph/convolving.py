"""The three convolutions of products.py, in numpy."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kpcore.graph.value import Array, Shape


class Steps(NamedTuple):
    """The attributes that the three convolutions share."""

    stride: Shape
    padding: Shape
    dilation: Shape = (1, 1)
    groups: int = 1

    @classmethod
    def of(cls, size: Shape = (), **attributes: Any) -> Steps:
        return cls(**attributes)

    def reach(self, size: Shape) -> Shape:
        """The pixels that a filter of this size spans."""
        return tuple((n - 1) * gap + 1 for n, gap in zip(size, self.dilation, strict=True))

    def output_size(self, image: Shape, size: Shape) -> Shape:
        sides = zip(image, self.padding, self.reach(size), self.stride, strict=True)
        return tuple((n + 2 * margin - reach) // step + 1 for n, margin, reach, step in sides)


def _patches(x: Array, size: Shape, steps: Steps) -> Array:
    """(groups, a filter's weights, the output's places)."""
    (top, left), (down, across), (tall, wide) = steps.padding, steps.stride, steps.dilation
    padded = np.zeros((*x.shape[:2], x.shape[2] + 2 * top, x.shape[3] + 2 * left), x.dtype)
    padded[:, :, top : top + x.shape[2], left : left + x.shape[3]] = x
    windows = sliding_window_view(padded, (1, 1, *steps.reach(size)))
    taps = windows[:, :, ::down, ::across, 0, 0, ::tall, ::wide].transpose(1, 4, 5, 0, 2, 3)
    return taps.reshape(steps.groups, -1, taps[0, 0, 0].size)


def _by_group(g: Array, groups: int) -> Array:
    """(groups, filters of one group, the output's places)."""
    return g.swapaxes(0, 1).reshape(groups, g.shape[1] // groups, -1)


def convolve(x: Array, w: Array, **attributes: Any) -> Array:
    steps = Steps(**attributes)
    y = w.reshape(steps.groups, -1, w[0].size) @ _patches(x, w.shape[2:], steps)
    return np.asarray(
        y.reshape(len(w), len(x), *steps.output_size(x.shape[2:], w.shape[2:])).swapaxes(0, 1)
    )


def to_images(g: Array, w: Array, size: Shape, **attributes: Any) -> Array:
    (down, across), (top, left), (tall, wide), groups = Steps(**attributes)
    shares = w.reshape(groups, -1, w[0].size).swapaxes(1, 2) @ _by_group(g, groups)
    shares = shares.reshape(-1, *w.shape[2:], len(g), *g.shape[2:])
    x = np.zeros((len(shares), len(g), size[0] + 2 * top, size[1] + 2 * left), shares.dtype)
    for i, j in np.ndindex(w.shape[2:]):
        under = x[:, :, i * tall :: down, j * wide :: across]
        under[:, :, : g.shape[2], : g.shape[3]] += shares[:, i, j]
    return x[:, :, top : top + size[0], left : left + size[1]].swapaxes(0, 1)


def to_filters(g: Array, x: Array, size: Shape, **attributes: Any) -> Array:
    steps = Steps(**attributes)
    w = _by_group(g, steps.groups) @ _patches(x, size, steps).swapaxes(1, 2)
    return np.asarray(w.reshape(g.shape[1], -1, *size))
