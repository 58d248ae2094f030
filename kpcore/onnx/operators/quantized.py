"""The operators of a statically quantised model, which take and give 8-bit integers.

A product is summed in whole numbers and scaled afterwards. The others work on the real numbers
that their inputs stand for.
"""

from __future__ import annotations

from typing import Literal

import numpy as np

from kpcore.onnx.operators.arithmetic import cast, clip
from kpcore.onnx.operators.compressed import centered_in_place
from kpcore.onnx.operators.products import matmul
from kpcore.onnx.operators.table import call, converts
from kpcore.onnx.operators.tensor import (
    DOUBLE,
    EXACT,
    FLOAT,
    INT32,
    DType,
    Tensor,
    join,
    op,
    where,
)
from kpcore.onnx.operators.windows import AutoPad, Ints

LARGEST_STEP = 255
"""Between an 8-bit number and its zero point."""


def _spread(setting: Tensor, axes_after: int = 0) -> Tensor:
    """A scale or a zero point, for the whole tensor or for each place on one of its axes."""
    if setting.size == 1:
        return setting.reshape()
    return setting.reshape(-1, *(1,) * axes_after) if setting.rank == 1 else setting


def _steps(x: Tensor, zero: Tensor | None, axes_after: int = 0, dtype: DType = FLOAT) -> Tensor:
    return centered_in_place(x, zero, -1 - axes_after) or (
        cast(x, dtype) if zero is None else cast(x, dtype) - cast(_spread(zero, axes_after), dtype)
    )


def _scale(scale: Tensor, axes_after: int = 0) -> Tensor:
    return cast(_spread(scale, axes_after), FLOAT)


def _real(x: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    return _steps(x, zero) * _scale(scale)


def _rounded(steps: Tensor, zero: Tensor | None, like: Tensor) -> Tensor:
    dtype, whole = (like if zero is None else zero).dtype, op("round", steps)
    shifted = whole if zero is None else whole + cast(_spread(zero), FLOAT)
    return clip(shifted, np.iinfo(dtype).min, np.iinfo(dtype).max).retyped(dtype)


def _quantized(y: Tensor, scale: Tensor, zero: Tensor | None, like: Tensor) -> Tensor:
    return _rounded(op("quotient", y, _scale(scale)), zero, like)


@converts("ConvInteger")
def _integer_conv(
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    /,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    def convolved(a: Tensor, b: Tensor) -> Tensor:
        window = {"dilations": dilations, "pads": pads, "strides": strides}
        return call("Conv", a, b, auto_pad=auto_pad, group=group, **window)

    in_numpy = all(item is None or item.known for item in (x, w, x_zero, w_zero))
    dtype = DOUBLE if in_numpy else FLOAT
    images, filters = _steps(x, x_zero, 0, dtype), _steps(w, w_zero, w.rank - 1, dtype)
    y, sizes = convolved(images, filters).retyped(INT32), op("abs", filters)
    totals = sizes.sum(*range(1, w.rank))
    if y.known or (totals.known and totals.setting.max() * LARGEST_STEP <= EXACT):
        return y
    return y.inexact_where(convolved(op("abs", images), sizes) > EXACT)


@converts("QLinearConv")
def _conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    /,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    inputs = _steps(x, x_zero), _steps(w, w_zero, w.rank - 1), bias and cast(bias, FLOAT)
    window = {"dilations": dilations, "pads": pads, "strides": strides}
    total = call("Conv", *inputs, auto_pad=auto_pad, group=group, **window)
    gain = op("quotient", _scale(x_scale) * _scale(w_scale, x.rank - 2), _scale(scale))
    return _rounded(total * gain, zero, x)


@converts("QLinearMatMul")
def _matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    /,
) -> Tensor:
    gain = op("quotient", _scale(a_scale, 1) * _scale(b_scale), _scale(scale))
    return _rounded(matmul(_steps(a, a_zero, 1), _steps(b, b_zero)) * gain, zero, a)


@converts("com.microsoft.QGemm")
def _gemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
    /,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    inputs = _steps(a, a_zero), _steps(b, b_zero, 1 if transB else 0), bias and cast(bias, FLOAT)
    total = call("Gemm", *inputs, transA=transA, transB=transB)
    gain = _scale(a_scale) * alpha * _scale(b_scale)
    if scale is None:
        return total * gain
    return _rounded(total * op("quotient", gain, _scale(scale)), zero, a)


def _binary(name: str) -> None:
    @converts(f"com.microsoft.QLinear{name}")
    def convert(
        a: Tensor,
        a_scale: Tensor,
        a_zero: Tensor | None,
        b: Tensor,
        b_scale: Tensor,
        b_zero: Tensor | None,
        scale: Tensor,
        zero: Tensor | None = None,
        /,
    ) -> Tensor:
        y = call(name, _real(a, a_scale, a_zero), _real(b, b_scale, b_zero))
        return _quantized(y, scale, zero, a)


_binary("Add")
_binary("Mul")


@converts("com.microsoft.QLinearSigmoid")
def _sigmoid(
    x: Tensor, x_scale: Tensor, x_zero: Tensor | None, scale: Tensor, zero: Tensor | None = None, /
) -> Tensor:
    return _quantized(op("sigmoid", _real(x, x_scale, x_zero)), scale, zero, x)


@converts("com.microsoft.QLinearLeakyRelu")
def _leaky_relu(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
    /,
    *,
    alpha: float = 0.01,
) -> Tensor:
    return _quantized(call("LeakyRelu", _real(x, x_scale, x_zero), alpha=alpha), scale, zero, x)


@converts("com.microsoft.QLinearSoftmax")
def _softmax(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor,
    /,
    *,
    opset: int,
    axis: int = -1,
) -> Tensor:
    y = call("Softmax", _real(x, x_scale, x_zero), axis=axis, version=opset)
    return _quantized(y, scale, zero, x)


@converts("com.microsoft.QLinearGlobalAveragePool")
def _global_average(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    /,
    *,
    channels_last: int = 0,
) -> Tensor:
    axes = range(1, x.rank - 1) if channels_last else range(2, x.rank)
    return _quantized(_steps(x, x_zero).mean(*axes) * _scale(x_scale), scale, zero, x)


@converts("com.microsoft.QLinearAveragePool")
def _average_pool(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
    /,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    channels_last: Literal[0] = 0,
    count_include_pad: int = 0,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    window = {"kernel_shape": kernel_shape, "pads": pads, "strides": strides}
    edges = {"auto_pad": auto_pad, "ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    y = call("AveragePool", _real(x, x_scale, x_zero), **window, **edges)
    return _quantized(y, scale, zero, x)


@converts("com.microsoft.QLinearConcat")
def _concat(scale: Tensor, zero: Tensor, /, *parts: Tensor, axis: int) -> Tensor:
    triples = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    y = join([_real(*triple) for triple in triples], parts[0].axis(axis))
    return _quantized(y, scale, zero, zero)


@converts("com.microsoft.QLinearWhere")
def _where(
    condition: Tensor,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    /,
) -> Tensor:
    y = where(condition, _real(a, a_scale, a_zero), _real(b, b_scale, b_zero))
    return _quantized(y, scale, zero, a)
