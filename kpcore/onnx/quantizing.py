"""Rounds a matrix of weights to 8 or 4 bits, with a scale for each short run of a row."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kpcore.graph.value import Array

BLOCK_SIZES = {8: 64, 4: 32}
AT_ONCE = 1 << 17
"""Weights. Working on more would leave the cache."""


class Quantized(NamedTuple):
    codes: Array
    scales: Array
    zeros: Array | None = None


def quantized(matrix: Array, bits: int) -> Quantized:
    """At 4 bits it needs an even number of columns."""
    size, columns = BLOCK_SIZES[bits], matrix.shape[1]
    count, parts = max(1, AT_ONCE // columns), []
    for top in range(0, len(matrix), count):
        rows = np.pad(matrix[top : top + count], [(0, 0), (0, -columns % size)]).astype(np.float32)
        # With a block down each column, numpy's loops are long.
        blocks = np.ascontiguousarray(rows.reshape(-1, size).T)
        codes, *factors = (_bytes if bits == 8 else _nibbles)(blocks)
        codes = codes.T.reshape(rows.shape)[:, :columns]
        codes = codes if bits == 8 else codes[:, ::2] | codes[:, 1::2] << 4
        parts.append([codes, *(item.reshape(len(rows), -1) for item in factors)])
    return Quantized(
        *(np.ascontiguousarray(np.concatenate(own)) for own in zip(*parts, strict=True))
    )


def _bytes(blocks: Array) -> tuple[Array, ...]:
    scales = _usable(np.abs(blocks).max(0) / 127)
    return np.rint(blocks / scales).astype(np.int8), scales


def _nibbles(blocks: Array) -> tuple[Array, ...]:
    low, high = np.minimum(blocks.min(0), 0), np.maximum(blocks.max(0), 0)
    step = _usable(high / 15 - low / 15)
    steps, zeros = blocks / step, np.rint(-low / step)
    codes = np.clip(np.rint(steps), -zeros, 15 - zeros)
    # Once the codes are chosen, the best scale is a least-squares fit.
    fit = (codes * steps).sum(0) / np.maximum(np.square(codes).sum(0), 1)
    return (codes + zeros).astype(np.uint8), step * fit, zeros.astype(np.uint8)


def _usable(scales: Array) -> Array:
    """A GPU may take a smaller number for zero."""
    return np.asarray(np.maximum(scales, np.finfo(np.float32).tiny))
