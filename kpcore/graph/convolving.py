"""The three convolutions of products.py, in numpy.

An image's axes are always (batch, channels, height, width), but its memory may lie channels last.
A depthwise convolution leaves it so, and 1 x 1 convolutions and numpy's elementwise functions keep
the order that they find. So the layers of a mobile network never transpose.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from kpcore.graph.value import Array, Shape

MANY_CHANNELS = 96
"""With fewer, a pixel's channels are too short a run for numpy's inner loop."""
FEW_ROWS = 4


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
    if 1 < steps.groups == len(w) and w.shape[1] == 1:
        return _depthwise(x, w, steps)
    if w.shape[2:] == (1, 1) and steps.groups == 1 and not any(steps.padding):
        return _pointwise(x[:, :, :: steps.stride[0], :: steps.stride[1]], w[:, :, 0, 0])
    y = w.reshape(steps.groups, -1, w[0].size) @ _patches(x, w.shape[2:], steps)
    size = steps.output_size(x.shape[2:], w.shape[2:])
    return np.asarray(y.reshape(len(w), len(x), *size).swapaxes(0, 1))


def _pointwise(x: Array, matrix: Array) -> Array:
    batch, channels, *size = x.shape
    if x.strides[1] == x.itemsize or size == [1, 1]:
        y = x.transpose(0, 2, 3, 1).reshape(-1, channels) @ matrix.T
        return np.asarray(y.reshape(batch, *size, -1).transpose(0, 3, 1, 2))
    y = matrix @ x.swapaxes(0, 1).reshape(channels, -1)
    return np.asarray(y.reshape(-1, batch, *size).swapaxes(0, 1))


def _depthwise(x: Array, w: Array, steps: Steps) -> Array:
    """One `einsum` over a view of the windows, which copies none of them."""
    (top, left), (down, across), (tall, wide) = steps.padding, steps.stride, steps.dilation
    (batch, channels, height, width), size = x.shape, w.shape[2:]
    padded = np.zeros((batch, height + 2 * top, width + 2 * left, channels), x.dtype)
    padded[:, top : top + height, left : left + width] = x.transpose(0, 2, 3, 1)
    taps = np.ascontiguousarray(w[:, 0].transpose(1, 2, 0))
    rows, columns = steps.output_size((height, width), size)
    image, row, pixel, item = padded.strides
    shape, strides = (batch, rows, *size), (image, down * row, tall * row, wide * pixel)
    if batch * rows < FEW_ROWS or (across > 1 and channels * across >= 2 * MANY_CHANNELS):
        windows = as_strided(padded, (*shape, columns, channels), (*strides, across * pixel, item))
        y = np.empty((batch, rows, columns, channels), np.result_type(x, w))
        np.einsum("nhijwc,ijc->nhwc", windows, taps, out=y)
    else:
        # A whole row is one run, against taps repeated along it. The stride is taken afterwards.
        spanned = (columns - 1) * across + 1
        windows = as_strided(padded, (*shape, spanned * channels), (*strides, item))
        y = np.einsum("nhijx,ijx->nhx", windows, np.tile(taps, spanned))
        y = np.ascontiguousarray(y.reshape(batch, rows, spanned, channels)[:, :, ::across])
    return y.transpose(0, 3, 1, 2)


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
