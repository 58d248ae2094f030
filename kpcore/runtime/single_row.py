"""One row times compressed weights in numpy, as for each token of a language model.

The time goes into passes over the weights, so whatever can be is done to the row or to the sums
instead. Each function takes the row as a vector, the codes as a matrix, and the slices of that
matrix's rows to widen at a time. If `is_turned`, the product is with the matrix's transpose.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from kpcore.graph.value import Array

BIAS = 112
"""The bias of float32's exponent, less that of float16's."""
HALF_BITS = np.array(~0x7000_1FFF, np.int32)
"""Where a float16's sign, exponent and fraction lie in a float32."""
_SIXTEEN, _THREE = np.array(16, np.int32), np.array(3, np.int32)


def of_float16(x: Array, codes: Array, pieces: Sequence[slice], is_turned: bool) -> Array:
    """The codes have an even number of columns."""
    # `x` makes up for the bias as far as it can without overflowing, and the sums do the rest.
    excess = max(int(np.frexp(np.abs(x).max())[1]) + BIAS - 127, 0)
    x = np.ldexp(x, BIAS - excess)
    if is_turned:
        parts = np.ascontiguousarray(x.reshape(-1, 2).T)[:, :, None]
        y = np.concatenate([own @ parts for _, own in _moved_bits(codes, pieces)], 1).sum(0)
    else:
        y = np.asarray(sum(x[piece] @ own for piece, own in _moved_bits(codes, pieces))).T
    return np.asarray(np.ldexp(y.ravel(), excess))


def _moved_bits(codes: Array, pieces: Sequence[slice]) -> Iterator[tuple[slice, Array]]:
    """Each piece's even and its odd columns, divided by 2**BIAS. It is exact for finite numbers."""
    pairs = codes.view(np.int32)
    room = np.empty(2 * pairs[pieces[0]].size, np.int32)
    for piece in pieces:
        own = pairs[piece]
        even, odd = bits = room[: 2 * own.size].reshape(2, *own.shape)
        np.left_shift(own, _SIXTEEN, even)
        np.right_shift(even, _THREE, even)
        np.right_shift(own, _THREE, odd)
        bits &= HALF_BITS
        yield piece, bits.view(np.float32)


def of_runs(
    x: Array,
    codes: Array,
    pieces: Sequence[slice],
    is_turned: bool,
    packed: int,
    scales: Array,
    zeros: Array | None = None,
) -> Array:
    """A byte holds `packed` codes. Each run of codes along a row has a scale, and maybe a zero."""
    rows, runs = scales.shape
    widened = _codes_by_run(codes, pieces, packed, runs)
    if is_turned:
        by_run = x.reshape(runs, -1, packed)
        parts = np.ascontiguousarray(by_run.transpose(2, 0, 1))[..., None]
        totals, y = by_run.sum((1, 2)), np.empty(rows, np.float32)
        for piece, own in widened:
            np.einsum("pbr,rb->r", (own @ parts)[..., 0], scales[piece], out=y[piece])
            if zeros is not None:
                y[piece] -= (scales[piece] * zeros[piece]) @ totals
        return y
    scaled = np.multiply(x, scales.T[:, None], order="C")
    y = np.asarray(sum(scaled[:, :, piece] @ own for piece, own in widened))
    if zeros is not None:
        y -= (x @ (scales * zeros))[:, None, None]
    return y.transpose(1, 2, 3, 0).ravel()


def _codes_by_run(
    codes: Array, pieces: Sequence[slice], packed: int, runs: int
) -> Iterator[tuple[slice, Array]]:
    """Each piece as floats, of shape (a byte's codes, runs, rows, a run's bytes)."""
    room = np.empty((packed, *codes[pieces[0]].shape), np.float32)
    for piece in pieces:
        own = codes[piece]
        floats = room[:, : len(own)]
        if packed == 1:
            floats[0] = own
        else:
            floats[0], floats[1] = own & 15, own >> 4
        yield piece, floats.reshape(packed, len(own), runs, -1).swapaxes(1, 2)
