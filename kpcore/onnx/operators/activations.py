"""Activations, and Softmax with its kin."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal

from kpcore.onnx.operators.arithmetic import clip, expm1, primitive
from kpcore.onnx.operators.reductions import first_extreme, log_of_total, peak
from kpcore.onnx.operators.table import CONVERTERS, converts
from kpcore.onnx.operators.tensor import Tensor, op, places, rounded, where


@converts("LeakyRelu")
def _leaky_relu(x: Tensor, /, *, alpha: float = 0.01) -> Tensor:
    return op("maximum", x * alpha, x) if 0 < alpha < 1 else where(x < 0, x * alpha, x)


@converts("Elu")
def _elu(x: Tensor, /, *, alpha: float = 1.0) -> Tensor:
    # The branch that is not taken must stay finite, or its gradient would be NaN.
    return where(x > 0, x, expm1(op("minimum", x, 0)) * alpha)


@converts("Selu")
def _selu(x: Tensor, /, *, alpha: float = 1.6732631921768188, gamma: float = 1.05070102) -> Tensor:
    return _elu(x, alpha=alpha) * gamma


@converts("Celu")
def _celu(x: Tensor, /, *, alpha: float = 1.0) -> Tensor:
    return where(x > 0, x, expm1(op("minimum", x, 0) * (1 / alpha)) * alpha)


@converts("Gelu")
def _gelu(x: Tensor, /, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    if approximate == "none":
        return x * (op("erf", x * math.sqrt(0.5)) * 0.5 + 0.5)
    gain = math.sqrt(8 / math.pi)
    return x * op("sigmoid", x * (x * x * (0.044715 * gain) + gain))


@converts("HardSigmoid")
def _hard_sigmoid(x: Tensor, /, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return clip(x * alpha + beta, 0, 1)


@converts("Shrink")
def _shrink(x: Tensor, /, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    return where(x < -lambd, x + bias, op("mask", x - bias, x > lambd))


def _normalizing(function: Callable[[Tensor, int], Tensor]) -> Callable[..., Tensor]:
    def convert(x: Tensor, /, *, axis: int | None = None, version: int) -> Tensor:
        if not x.size:
            return x
        if version >= 13:
            return function(x, x.axis(-1 if axis is None else axis))
        # Older opsets take all the axes from `axis` on as one.
        first = x.axis(1 if axis is None else axis)
        return function(x.reshape(*x.shape[:first], -1), first).reshape(*x.shape)

    return convert


def _softmax(x: Tensor, axis: int) -> Tensor:
    # ONNX defines it by these steps, so in float16 each of them rounds.
    powers = rounded(op("exp", rounded(x - peak(x, axis))))
    return powers / rounded(powers.sum(axis))


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    shifted = x - peak(x, axis)
    return shifted - log_of_total(shifted, axis)


def _hardmax(x: Tensor, axis: int) -> Tensor:
    return first_extreme(x, axis).equals(places(x.shape[axis], axis, x.rank)).retyped(x.dtype)


CONVERTERS.update(
    {name: primitive(name.lower()) for name in ("Relu", "Tanh", "Sigmoid", "Softplus")},
    PRelu=lambda x, slope, /: where(x < 0, x * slope, x),
    ThresholdedRelu=lambda x, /, *, alpha=1.0: op("mask", x, x > alpha),
    Softsign=lambda x, /: x / (op("abs", x) + 1),
    HardSwish=lambda x, /: x * _hard_sigmoid(x, alpha=1 / 6),
    Swish=lambda x, /, *, alpha=1.0: x * op("sigmoid", x * alpha),
    Mish=lambda x, /: x * op("tanh", op("softplus", x)),
    Softmax=_normalizing(_softmax),
    LogSoftmax=_normalizing(_log_softmax),
    Hardmax=_normalizing(_hardmax),
)
