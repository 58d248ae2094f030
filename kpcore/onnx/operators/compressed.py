"""Quantising and dequantising, and the operators that read compressed weights where they lie."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.value import Shape, Value, apply, variable
from kpcore.graph.weights import as_matrix, widen
from kpcore.onnx.operators.arithmetic import cast, clip
from kpcore.onnx.operators.products import matmul
from kpcore.onnx.operators.reductions import largest, smallest
from kpcore.onnx.operators.table import call, converts
from kpcore.onnx.operators.tensor import (
    FLOAT,
    INT32,
    TYPES,
    DType,
    Tensor,
    known,
    op,
    padded,
    resized,
    where,
)

WIDEN, N_BITS = "kpcore.Widen", "com.microsoft.MatMulNBits"
INTEGERS_TO_FLOAT = "kpcore.IntegersToFloat"
UINT8 = np.dtype(np.uint8)
FIRST_FACTOR = {"DequantizeLinear": 1, WIDEN: 1, N_BITS: 2}
"""From which input on these operators take scales and zero points."""


def compressed(name: str, shape: Shape, dtype: DType) -> Tensor:
    """A large tensor that keeps its own type on the device."""
    value = variable(name, shape)
    return Tensor(value if dtype == FLOAT else apply("widen", value, format=dtype.name), dtype)


def widened(
    x: Tensor, scale: Tensor, zero: Tensor | None, block: Shape, is_packed: bool = False
) -> Tensor:
    """(x - zero) * scale as float32, by blocks of x as a matrix, as kpcore/graph/weights.py has it.

    If `is_packed`, each byte of `x` holds two codes.
    """
    if x.dtype.kind not in "iu" or x.dtype.itemsize > 1 or (is_packed and x.dtype != UINT8):
        raise InputError(f"Its codes are {x.dtype}, and should be bytes.")
    given = [scale] if zero is None else [scale, zero]
    factors = [_one_if_alike(cast(item, FLOAT)) for item in given]
    format = "uint4" if is_packed else x.dtype.name
    if codes := _codes(x):
        if len(factors) == 2 and factors[1].known and not factors[1].setting.any():
            factors.pop()
        if len(factors) == 1 and factors[0].known and (factors[0].setting == 1).all():
            factors.pop()
        value = apply("widen", codes, *(item.value for item in factors), format=format, block=block)
        return Tensor(value, FLOAT, frozenset().union(*(item.inexact_flags for item in factors)))
    arrays = (item.numbers("its quantised weights are computed") for item in (x, *factors))
    return known(widen(*arrays, format=format, block=block))


def _codes(x: Tensor) -> Value | None:
    """The variable behind a compressed tensor of bytes."""
    is_plain = isinstance(x.data, Value) and x.data.op == "widen" and len(x.data.inputs) == 1
    if isinstance(x.data, Value) and is_plain and x.data.attributes["format"] == x.dtype.name:
        return x.data.inputs[0]
    return None


def _one_if_alike(x: Tensor) -> Tensor:
    is_alike = x.known and x.size > 1 and (x.setting == x.setting.flat[0]).all()
    return known(x.setting.flat[0]) if is_alike else x


def _by_block(setting: Tensor, x: Tensor, axis: int, block: int) -> Tensor:
    """A scale or a zero point for the whole tensor, each place on an axis, or each block."""
    if setting.size == 1:
        return setting.reshape()
    axis = x.axis(axis)
    if not block:
        return setting.reshape(-1, *(1,) * (x.rank - axis - 1))
    shape, count = setting.shape, setting.shape[axis]
    spread = setting.reshape(*resized(shape, axis, count, 1))
    spread = spread.expand(*resized(shape, axis, count, block))
    return spread.reshape(*resized(shape, axis, -1)).slice(axis, 0, x.shape[axis])


def _block_of(x: Tensor, scale: Tensor, axis: int, length: int) -> Shape | None:
    """The same choice as a block of a matrix, if it is one."""
    rows, columns = as_matrix(x.shape)
    if scale.size == 1:
        return rows, columns
    axis = x.axis(axis)
    if not length:
        return {0: (1, columns), 1: (rows, math.prod(x.shape[2:]))}.get(axis)
    if not axis:
        return length, 1
    is_run = axis == x.rank - 1 and (x.rank == 2 or x.shape[axis] % length == 0)
    return (1, length) if is_run else None


@converts("QuantizeLinear")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    /,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
    precision: Literal[0, 1] = 0,
) -> Tensor:
    dtype = TYPES[output_dtype or 2] if zero is None else zero.dtype
    steps = op("round", op("quotient", cast(x, FLOAT), _by_block(scale, x, axis, block_size)))
    if zero is not None:
        steps = steps + _by_block(cast(zero, FLOAT), x, axis, block_size)
    return clip(steps, np.iinfo(dtype).min, np.iinfo(dtype).max).retyped(dtype)


@converts("DynamicQuantizeLinear")
def _quantize_by_range(x: Tensor, /) -> tuple[Tensor, Tensor, Tensor]:
    low = op("minimum", smallest(x, *range(x.rank)), 0).reshape()
    high = op("maximum", largest(x, *range(x.rank)), 0).reshape()
    # With no range at all, ONNX's definition divides by zero. Its tests and ONNX Runtime do not.
    scale = where(high.equals(low), 1, op("quotient", high - low, 255))
    zero = op("round", clip(-op("quotient", low, scale), 0, 255)).retyped(UINT8)
    return quantize(x, scale, zero), scale, zero


@converts("DequantizeLinear")
def dequantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    /,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    if _codes(x) and (block := _block_of(x, scale, axis, block_size)):
        scaled = widened(x, scale, zero, block)
    else:
        steps = cast(x, FLOAT)
        if zero is not None:
            steps = steps - _by_block(cast(zero, FLOAT), x, axis, block_size)
        scaled = steps * _by_block(scale, x, axis, block_size)
    return scaled.retyped(TYPES[output_dtype] if output_dtype else scale.dtype)


@converts(WIDEN)
def _widen(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    /,
    *,
    bits: Literal[4, 8],
    block_size: int,
    shape: Shape,
    output_dtype: Literal[1, 10] = 1,
) -> Tensor:
    """What import writes where it quantises: a matrix of codes, with blocks along its rows."""
    weights = widened(x, scale, zero, (1, block_size), bits == 4)
    return weights.reshape(*shape).retyped(TYPES[output_dtype])


@converts("MatMulInteger")
def _integer_matmul(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None, /
) -> Tensor:
    if a_zero is not None and a_zero.rank == 1:
        a_zero = a_zero.reshape(-1, 1)
    right = centered_in_place(b, b_zero, -1) or _centered(b, b_zero)
    return matmul(_centered(a, a_zero), right.retyped(INT32))


def centered_in_place(x: Tensor, zero: Tensor | None, axis: int) -> Tensor | None:
    """x - zero as float32, if `x` is compressed and kernels can subtract as they load it."""
    one = known(1, FLOAT)
    block = _block_of(x, zero or one, axis, 0) if _codes(x) and (zero or one).rank <= 1 else None
    return widened(x, one, zero, block) if block else None


def _centered(x: Tensor, zero: Tensor | None) -> Tensor:
    wide = cast(x, INT32)
    if zero is None:
        return wide
    return op("subtract", wide, cast(zero, INT32), bounded=x.dtype.itemsize <= 2)


@converts(INTEGERS_TO_FLOAT)
def _integers_as_float(
    *inputs: Tensor, product: Literal["MatMulInteger", "ConvInteger"], **attributes: Any
) -> Tensor:
    """Such a node and its Cast. That rounds large sums anyway, so they need no check."""
    flags = frozenset[Value]().union(*(item.inexact_flags for item in inputs if item))
    return replace(cast(call(product, *inputs, **attributes), FLOAT), inexact_flags=flags)


def n_bit_weights(
    b: Tensor, scales: Tensor, zeros: Tensor | None, bits: int, block_size: int, columns: int
) -> Tensor:
    """The transposed weights of a MatMulNBits, with whole blocks along their depth."""
    blocks = scales.size // columns
    if b.size * 8 != columns * blocks * block_size * bits:
        raise InputError(f"Its weights do not make {columns} rows of {blocks} blocks of codes.")
    if zeros is None:
        zeros = known(1 << bits - 1, FLOAT)
    elif zeros.dtype == UINT8 and bits == 4:
        zeros = widened(zeros, known(1, FLOAT), None, (1, 1), is_packed=True)
        zeros = zeros.reshape(columns, -1).slice(1, 0, blocks)
    codes = b if b.shape[0] == columns else b.reshape(columns, -1)
    return widened(codes, scales, zeros, (1, block_size), bits == 4).reshape(columns, -1)


@converts(N_BITS)
def _n_bit_matmul(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    /,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: Literal[4, 8] = 4,
    accuracy_level: int = 0,
) -> Tensor:
    if groups is not None:
        raise InputError("It reorders its blocks with g_idx. Quantise the model without that.")
    weights = n_bit_weights(b, scales, zeros, bits, block_size, N).retyped(a.dtype)
    if a.shape[-1] != K or not 0 <= weights.shape[1] - K < block_size:
        raise InputError(f"Its K is {K}, which is not the depth of both its operands.")
    y = matmul(padded(a, a.rank - 1, 0, weights.shape[1] - K), weights.transpose(1, 0))
    return y if bias is None else y + bias
