"""Fourier transforms. numpy uses its FFT, and the device multiplies by the transform's matrix."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.value import Array
from kpcore.onnx.operators.limits import require_size
from kpcore.onnx.operators.products import matmul
from kpcore.onnx.operators.table import call, converts
from kpcore.onnx.operators.tensor import NeedsNumpy, Tensor, ints, known

LONGEST = 2048
"""The most samples in a transform on the device. Its matrix grows with their square."""


class _Transform(NamedTuple):
    """It works on the last two axes: the samples, and a real and perhaps an imaginary part."""

    length: int
    inverse: int
    onesided: int

    def of(self, x: Array) -> Array:
        require_size((*x.shape[:-2], self.length, 2), "Its result")
        samples = x[..., 0].astype(np.float64) + (1j * x[..., 1] if x.shape[-1] == 2 else 0)
        if self.inverse and self.onesided:
            return np.fft.irfft(samples, self.length)[..., None]
        y = (np.fft.ifft if self.inverse else np.fft.fft)(samples, self.length)
        y = y[..., : self.length // 2 + 1 if self.onesided else None]
        return np.stack([y.real, y.imag], -1)

    def matrix(self, samples: int, parts: int) -> Array:
        """What each number of the input adds to the result."""
        if max(samples, self.length) > LONGEST:
            raise NeedsNumpy(f"it transforms more than {LONGEST:,} samples at once")
        require_size((samples, parts, samples, parts), "Its matrix")
        matrix = self.of(np.eye(samples * parts).reshape(-1, samples, parts))
        return np.where(np.abs(matrix) < 1e-12, 0, matrix)


def _require_parts(x: Tensor, length: int) -> None:
    if x.shape[-1] not in (1, 2) or x.dtype.kind != "f":
        raise InputError("Its last axis must hold a real float and perhaps an imaginary one.")
    if length < 1:
        raise InputError(f"Its length is {length}. Use 1 or more.")


@converts("DFT")
def _fourier(
    x: Tensor,
    length: Tensor | None = None,
    /,
    axis: Tensor | int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    version: int,
) -> Tensor:
    default = -2 if version >= 20 else 1
    place = x.axis(default if axis is None else ints(axis)[0])
    if place == x.rank - 1:
        raise InputError("It cannot transform the last axis, which holds the parts of a number.")
    rows = x.move(place, -2)
    *outer, samples, parts = rows.shape
    usual = 2 * (samples - 1) if inverse and onesided else samples
    transform = _Transform(int(usual) if length is None else ints(length)[0], inverse, onesided)
    _require_parts(x, transform.length)
    if rows.known:
        return known(transform.of(rows.setting), x.dtype).move(-2, place)
    matrix = transform.matrix(int(samples), int(parts))
    flat = known(matrix.reshape(len(matrix), -1), x.dtype)
    y = matmul(rows.reshape(*outer, samples * parts), flat)
    return y.reshape(*outer, *matrix.shape[1:]).move(-2, place)


@converts("STFT")
def _short_time(
    x: Tensor,
    step: Tensor,
    window: Tensor | None = None,
    length: Tensor | None = None,
    /,
    *,
    onesided: int = 1,
) -> Tensor:
    (batch, samples, parts), (stride,) = x.shape, ints(step)
    size = ints(length)[0] if length else int(window.shape[0] if window else samples)
    _require_parts(x, size)
    if stride < 1 or size > samples or (window and window.shape != (size,)):
        raise InputError(
            f"Its frames are {size} long and {stride} apart. They must fit the signal and any "
            "window, and be at least 1 apart."
        )
    transform, window = _Transform(size, 0, onesided), window or known([1], x.dtype)
    if x.known and window.known:
        frames = np.lib.stride_tricks.sliding_window_view(x.setting, size, 1)[:, ::stride]
        require_size(frames.shape, "The list of its frames")
        return known(transform.of((frames * window.setting).swapaxes(2, 3)), x.dtype)
    # Each frequency's real and imaginary part is a filter.
    filters = known(transform.matrix(size, int(parts)).reshape(size, parts, -1).T, x.dtype)
    y = call("Conv", x.transpose(0, 2, 1), filters * window, strides=(stride,))
    return y.transpose(0, 2, 1).reshape(batch, y.shape[2], filters.shape[0] // 2, 2)
