"""The normalisations and activations that ONNX Runtime's optimiser fuses in a transformer."""

from __future__ import annotations

from typing import Literal

from kpcore.onnx.operators.table import call, converts
from kpcore.onnx.operators.tensor import FLOAT, Tensor, op


def _normalized(
    x: Tensor, scale: Tensor, shift: Tensor | None, epsilon: float, centred: bool
) -> list[Tensor]:
    """Along the last axis: the result, the mean, the inverse of the deviation, and `x`."""
    mean = x.mean(x.rank - 1)
    rest = x - mean if centred else x
    gain = 1 / op("sqrt", (rest * rest).mean(x.rank - 1) + epsilon)
    y = rest * gain * scale
    return [y + shift if shift else y, mean.retyped(FLOAT), gain.retyped(FLOAT), x]


# ONNX Runtime puts this one in the default domain, although ONNX does not define it.
@converts("SimplifiedLayerNormalization")
def _simplified(
    x: Tensor,
    scale: Tensor,
    /,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
) -> Tensor:
    return call("RMSNormalization", x, scale, axis=axis, epsilon=epsilon)


@converts("com.microsoft.SkipLayerNormalization")
def _skip(
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    bias: Tensor | None = None,
    /,
    *,
    epsilon: float = 1e-12,
) -> list[Tensor]:
    return _normalized(x + skip + bias if bias else x + skip, scale, shift, epsilon, True)


@converts("com.microsoft.SkipSimplifiedLayerNormalization")
def _skip_simplified(
    x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor | None = None, /, *, epsilon: float = 1e-12
) -> list[Tensor]:
    return _normalized(x + skip + bias if bias else x + skip, scale, None, epsilon, False)


@converts("com.microsoft.Gelu", "com.microsoft.BiasGelu")
def _gelu(x: Tensor, bias: Tensor | None = None, /) -> Tensor:
    return call("Gelu", x + bias if bias else x)


@converts("com.microsoft.FastGelu")
def _fast_gelu(x: Tensor, bias: Tensor | None = None, /) -> Tensor:
    return call("Gelu", x + bias if bias else x, approximate="tanh")


@converts("com.microsoft.QuickGelu")
def _quick_gelu(x: Tensor, /, *, alpha: float = 1.702) -> Tensor:
    return call("Swish", x, alpha=alpha)
