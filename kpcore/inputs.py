"""Checks what users pass as rows, labels, sample weights and settings."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kpcore.errors import InputError

MAX_FEATURE_VALUE = 1e18
"""Beyond this, a variance overflows float32."""


def as_rows(data: ArrayLike) -> NDArray[Any]:
    """A finite matrix of any type of number. It is `data` itself if that already is one."""
    rows = as_numbers(data, "The rows")
    if rows.size == 0:
        raise InputError(
            f"The rows are empty (shape {rows.shape}). Give at least one row and one feature."
        )
    if rows.ndim != 2:
        raise InputError(
            f"The rows have shape {rows.shape}, but a 2D array of rows by features is expected. "
            "Reshape your data: x.reshape(1, -1) for one row, or x.reshape(-1, 1) for one feature."
        )
    # A NaN fails both comparisons.
    if not (float(rows.min()) >= -MAX_FEATURE_VALUE and float(rows.max()) <= MAX_FEATURE_VALUE):
        row, feature = np.argwhere(~(np.abs(rows, dtype=np.float64) <= MAX_FEATURE_VALUE))[0]
        raise InputError(
            f"Row {row}, feature {feature} is {_spelt(rows[row, feature])}. Features must be "
            f"finite and within ±{MAX_FEATURE_VALUE:g}: remove or replace that value."
        )
    return rows


def as_tensor(data: ArrayLike, what: str) -> NDArray[np.float32]:
    """A finite float32 array with at least one axis. `what` is plural, and opens a sentence."""
    return as_finite(data, what).astype(np.float32, copy=False)


def as_finite(data: ArrayLike, what: str) -> NDArray[Any]:
    """Like `as_tensor`, but the numbers keep their type."""
    array = as_numbers(data, what)
    if array.size == 0 or array.ndim == 0:
        raise InputError(f"{what} have shape {array.shape}. Give a list of one or more.")
    if not (float(array.min()) >= -MAX_FEATURE_VALUE and float(array.max()) <= MAX_FEATURE_VALUE):
        place = np.argwhere(~(np.abs(array, dtype=np.float64) <= MAX_FEATURE_VALUE))[0]
        raise InputError(
            f"{what} hold {_spelt(array[tuple(place)])} at {place.tolist()}. Values must be "
            f"finite and within ±{MAX_FEATURE_VALUE:g}: remove or replace that one."
        )
    return array


def as_labels(data: ArrayLike, count: int | None = None) -> NDArray[Any]:
    """A vector of whole numbers, bools or strings: `count` of them, if that is given."""
    if data is None:
        raise InputError("The labels are None. Give one label for each row.")
    labels = _as_array(data, "The labels")
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise InputError(
            f"The labels have shape {labels.shape}. Give a flat list, one for each row."
        )
    if count is not None and len(labels) != count:
        raise InputError(f"There are {count} rows but {len(labels)} labels. Give one for each row.")
    # numpy turns a list that mixes numbers and strings into strings without a word.
    if labels.dtype.kind in "OT" or (labels.dtype.kind == "U" and not isinstance(data, np.ndarray)):
        labels = _of_one_kind(np.asarray(data, object).ravel().tolist())
    if labels.dtype.kind not in "biufU":
        raise InputError(f"The labels are of type {labels.dtype}. Use integers, bools or strings.")
    if labels.dtype.kind == "f":
        odd = np.flatnonzero(~np.isfinite(labels) | (labels != np.floor(labels)))
        if len(odd):
            raise InputError(
                f"Label {odd[0]} is {_spelt(labels[odd[0]])}. Labels name classes, not continuous "
                "values: use integers, bools or strings."
            )
    return labels


def as_sample_weights(data: ArrayLike, count: int) -> NDArray[np.float64]:
    weights = as_numbers(data, "The sample weights").astype(np.float64)
    if weights.shape != (count,):
        raise InputError(
            f"There are {count} rows but the sample weights have shape {weights.shape}. "
            "Give one for each row."
        )
    odd = np.flatnonzero(~((weights >= 0) & (weights <= MAX_FEATURE_VALUE)))
    if len(odd):
        raise InputError(
            f"Sample weight {odd[0]} is {_spelt(weights[odd[0]])}. "
            f"Sample weights must be from 0 to {MAX_FEATURE_VALUE:g}."
        )
    if not weights.any():
        raise InputError("Every sample weight is zero. Give at least one row some weight.")
    return weights


def as_amount(name: str, value: object, *, zero_allowed: bool = False) -> float:
    """A setting that must be a positive number that float32 can hold."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    try:
        amount = float(value) if real else math.nan  # type: ignore[arg-type]
    except OverflowError:
        amount = math.inf
    if not (0 < amount < 3e38 or (zero_allowed and amount == 0)):
        bound = "of 0 or more" if zero_allowed else "above 0"
        raise InputError(f"{name} is {value!r:.80}; use a finite number {bound}.")
    return amount


def as_count(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not 0 < value < 2**31:
        raise InputError(f"{name} is {value!r}; use a whole number from 1 to {2**31 - 1}.")
    return int(value)


def _as_array(data: Any, what: str) -> NDArray[Any]:
    if hasattr(data, "toarray"):
        raise InputError(f"{what} are a sparse matrix. Pass its .toarray() instead.")
    if np.ma.is_masked(data):
        raise InputError(f"{what} have masked values. Fill or remove them.")
    try:
        return np.asarray(data)
    except ValueError as error:
        sizes = [len(row) if hasattr(row, "__len__") else 1 for row in data]
        odd = next((index for index, size in enumerate(sizes) if size != sizes[0]), None)
        where = f": row 0 has {sizes[0]} values and row {odd} has {sizes[odd]}" if odd else ""
        raise InputError(f"{what} are ragged{where}. Give every row the same shape.") from error


def as_numbers(data: Any, what: str) -> NDArray[Any]:
    array = _as_array(data, what)
    if array.dtype.kind == "O":
        if array.ndim == 1:
            array = _as_array(array.tolist(), what)
        odd = [item for item in array.flat if not isinstance(item, numbers.Real | np.bool_)]
        if odd:
            raise InputError(f"{what} must hold numbers, but one value is {odd[0]!r}.")
        try:
            return array.astype(np.float64)
        except OverflowError as error:
            raise InputError(f"{what} hold a number beyond ±{MAX_FEATURE_VALUE:g}.") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must hold real numbers, but they are of type {array.dtype}.")
    return array


def _of_one_kind(items: list[Any]) -> NDArray[Any]:
    kind = str if items and isinstance(items[0], str) else numbers.Real | np.bool_
    for index, item in enumerate(items):
        if not isinstance(item, kind):
            raise InputError(
                f"Label {index} is {item!r} and label 0 is {items[0]!r}. "
                "Use integers, bools or strings, all of one kind."
            )
    return np.array(items)


def _spelt(value: float) -> str:
    if math.isinf(value):
        return "infinity" if value > 0 else "minus infinity"
    return "NaN" if math.isnan(value) else f"{value:g}"
