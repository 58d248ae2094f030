"""The normalisations."""

from __future__ import annotations

from typing import Literal

from kpcore.errors import InputError
from kpcore.onnx.operators.table import converts
from kpcore.onnx.operators.tensor import FLOAT, Tensor, op, padded, where
from kpcore.onnx.operators.windows import Window, by_channel, slid


def _moments(x: Tensor, *axes: int) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, what is left of x without it, and the variance."""
    mean = x.mean(*axes)
    centred = x - mean
    return mean, centred, (centred * centred).mean(*axes)


def _standard(x: Tensor, first_axis: int, epsilon: float) -> Tensor:
    _, centred, variance = _moments(x, *range(first_axis, x.rank))
    return centred / op("sqrt", variance + epsilon)


@converts("BatchNormalization")
def _batch(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    /,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    outputs: int,
) -> list[Tensor]:
    running = []
    if training_mode:
        seen, _, spread = _moments(x, 0, *range(2, x.rank))
        pairs = (mean, seen), (variance, spread)
        running = [old * momentum + new.reshape(-1) * (1 - momentum) for old, new in pairs]
        mean, variance = seen, spread
    elif outputs > 1:
        raise InputError("It is in training mode. Export the model after calling eval().")
    gain = by_channel(scale, x) * by_channel(1 / op("sqrt", variance + epsilon), x)
    return [(x - by_channel(mean, x)) * gain + by_channel(bias, x), *running]


@converts("InstanceNormalization")
def _instance(x: Tensor, scale: Tensor, bias: Tensor, /, *, epsilon: float = 1e-5) -> Tensor:
    return _standard(x, 2, epsilon) * by_channel(scale, x) + by_channel(bias, x)


@converts("GroupNormalization")
def _group(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    /,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
    version: int,
) -> Tensor:
    y = _standard(x.reshape(x.shape[0], num_groups, -1), 2, epsilon)
    # Until opset 21 there was a scale and a bias for each group, rather than each channel.
    y = y.reshape(*x.shape) if version >= 21 else y
    return (y * by_channel(scale, y) + by_channel(bias, y)).reshape(*x.shape)


@converts("LayerNormalization")
def _layer(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    /,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
) -> list[Tensor]:
    mean, centred, variance = _moments(x, *range(x.axis(axis), x.rank))
    spread = op("sqrt", variance + epsilon)
    y = centred / spread * scale
    return [y if bias is None else y + bias, mean.retyped(FLOAT), (1 / spread).retyped(FLOAT)]


@converts("RMSNormalization")
def _root_mean_square(
    x: Tensor,
    scale: Tensor,
    /,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
) -> Tensor:
    return scale * (x / op("sqrt", (x * x).mean(*range(x.axis(axis), x.rank)) + epsilon))


@converts("LpNormalization")
def _unit_length(x: Tensor, /, *, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    axis = x.axis(axis)
    length = op("abs", x).sum(axis) if p == 1 else op("sqrt", (x * x).sum(axis))
    return x / where(length.equals(0), 1, length)


@converts("LRN")
def _local_response(
    x: Tensor, /, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    squares = padded(x * x, 1, (size - 1) // 2, size // 2)
    near = slid("add", squares, 1, x.shape[1], Window(size))
    return x * op("power", near * (alpha / size) + bias, -beta)
