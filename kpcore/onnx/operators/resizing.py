"""Resize, an axis at a time. Its taps and their weights depend only on shapes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.lengths import divided, has_free
from kpcore.graph.value import Array
from kpcore.onnx.operators.arithmetic import cast
from kpcore.onnx.operators.indexing import take
from kpcore.onnx.operators.limits import counting, require_size
from kpcore.onnx.operators.table import converts
from kpcore.onnx.operators.tensor import (
    DOUBLE,
    INDEX,
    Tensor,
    along,
    ints,
    known,
    op,
    resized,
    where,
)

Mode = Literal["nearest", "linear", "cubic"]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Mapping = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
]
_REPEATING = (("nearest", "asymmetric", "floor"), ("nearest", "half_pixel", "round_prefer_floor"))
"""With these, a whole scale repeats each element, whatever the length."""


@converts("Resize", "Upsample")
def _resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    /,
    *,
    mode: Mode = "nearest",
    coordinate_transformation_mode: Mapping = "half_pixel",
    nearest_mode: Rounding = "round_prefer_floor",
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    antialias: int = 0,
    axes: Sequence[int] = (),
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    version: int,
) -> Tensor:
    mapping, dtype = coordinate_transformation_mode, x.dtype
    if version < 11:
        scales, mapping = roi, "asymmetric"
    chosen = [x.axis(axis) for axis in axes] or list(range(x.rank))
    lengths = [x.shape[axis] for axis in chosen]
    factors, counts = _targets(lengths, scales, sizes, keep_aspect_ratio_policy)
    box = np.array([[0.0] * len(chosen), [1.0] * len(chosen)])
    if mapping == "tf_crop_and_resize" and roi is not None:
        box = roi.setting.astype(np.float64).reshape(box.shape)
    if mode != "nearest" and dtype.kind != "f":
        x = cast(x, DOUBLE)
    beyond = known(False)
    for axis, length, scale, count, ends in zip(
        chosen, lengths, factors, counts, box.T, strict=True
    ):
        if scale == 1 and count == length and ends.tolist() == [0, 1]:
            continue
        if has_free(length) and (mode, mapping, nearest_mode) in _REPEATING and scale % 1 == 0:
            x = _repeated(x, axis, int(scale))
            continue
        require_size(resized(x.shape, axis, count)[1:])
        places = _places(mapping, length, count, scale, *ends)
        if mapping == "tf_crop_and_resize":
            beyond = beyond | known(along((places < 0) | (places > length - 1), axis, x.rank))
        if mode == "nearest":
            rounding = nearest_mode if version >= 11 else "ceil" if scale < 1 else "floor"
            x = _picked(x, np.clip(_rounded(places, rounding), 0, length - 1), axis)
            continue
        taps, weights = _taps(places, mode, min(scale, 1) if antialias else 1, cubic_coeff_a)
        if exclude_outside:
            weights = weights * ((taps >= 0) & (taps < length))
        weights = weights / weights.sum(1, keepdims=True)
        near = take(x, known(np.clip(taps, 0, length - 1), INDEX), axis)
        shares = near * weights.reshape(*weights.shape, *(1,) * (x.rank - axis - 1))
        x = shares.sum(axis + 1).reshape(*resized(x.shape, axis, count))
    if beyond.setting.any():
        x = where(beyond, extrapolation_value, x)
    if x.dtype != dtype:
        limits = np.iinfo(dtype)
        x = cast(op("minimum", op("maximum", op("round", x), limits.min), limits.max), dtype)
    return x


def _targets(
    lengths: list[int], scales: Tensor | None, sizes: Tensor | None, policy: str
) -> tuple[list[float], list[int]]:
    """The scale and the new length of each axis."""
    if sizes is not None and sizes.size:
        factors = [_ratio(count, n) for count, n in zip(ints(sizes), lengths, strict=True)]
        if policy == "stretch":
            return factors, ints(sizes)
        common = min(factors) if policy == "not_larger" else max(factors)
        return [common] * len(lengths), [int(common * n + 0.5) for n in lengths]
    if scales is None or scales.size != len(lengths) or not (scales.setting > 0).all():
        raise InputError(f"It needs {len(lengths)} sizes, or as many scales above zero.")
    return scales.setting.tolist(), list(map(_scaled, lengths, scales.setting))


def _ratio(count: int, length: int) -> float:
    whole = divided(count, length) if has_free(length) else None
    return count / length if whole is None else float(whole)


def _scaled(length: int, scale: Array) -> int:
    if has_free(length) and scale % 1 == 0:
        return length * int(scale)
    # The product is in float32, as in other runtimes: 10 * 0.7 is then 7, and not just under it.
    return int(np.floor(scale * np.float32(length)))


def _places(
    mapping: Mapping, length: int, count: int, scale: float, start: float, end: float
) -> Array:
    """Where in the input each element of the output lies."""
    index = counting(count).astype(np.float64)
    if mapping == "asymmetric":
        return index / scale
    if mapping == "align_corners":
        return index * (length - 1) / max(count - 1, 1)
    if mapping == "tf_crop_and_resize":
        share = index / (count - 1) if count > 1 else index + 0.5
        return (start + share * (end - start)) * (length - 1)
    if mapping == "pytorch_half_pixel" and count == 1:
        return index
    centres = (index + 0.5) / scale
    if mapping == "half_pixel_symmetric":
        centres += (length - count / scale) / 2
    return centres if mapping == "tf_half_pixel_for_nn" else centres - 0.5


def _rounded(places: Array, rounding: Rounding) -> Array:
    # A place that is whole, or half way, must not fall to the wrong side by a rounding error.
    places = places.round(6)
    if rounding in ("floor", "round_prefer_ceil"):
        return np.floor(places + 0.5 * (rounding != "floor")).astype(INDEX)
    return np.ceil(places - 0.5 * (rounding != "ceil")).astype(INDEX)


def _picked(x: Tensor, places: Array, axis: int) -> Tensor:
    length = x.shape[axis]
    times = len(places) // length
    if not (times and np.array_equal(places, np.arange(length).repeat(times))):
        return take(x, known(places), axis)
    return _repeated(x, axis, times)


def _repeated(x: Tensor, axis: int, times: int) -> Tensor:
    length = x.shape[axis]
    single = x.reshape(*resized(x.shape, axis, length, 1))
    repeated = single.expand(*resized(x.shape, axis, length, times))
    return repeated.reshape(*resized(x.shape, axis, length * times))


def _taps(places: Array, mode: Mode, squeeze: float, a: float) -> tuple[Array, Array]:
    """The inputs around each place, and their weights. A `squeeze` below 1 widens the filter."""
    reach = math.ceil((1 if mode == "linear" else 2) / squeeze)
    require_size((len(places), 2 * reach), "Its table of taps")
    taps = np.floor(places)[:, None] + np.arange(1 - reach, reach + 1)
    away = np.abs(taps - places[:, None]) * squeeze
    if mode == "linear":
        return taps, np.maximum(1 - away, 0)
    inner = ((a + 2) * away - (a + 3)) * away**2 + 1
    outer = a * (((away - 5) * away + 8) * away - 4)
    return taps, np.where(away <= 1, inner, np.where(away < 2, outer, 0))
