"""`Table`: rows whose columns have names."""

from __future__ import annotations

import math
import numbers
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.value import Array
from kpcore.inputs import MAX_FEATURE_VALUE


class Category(str):
    """A string that was declared a category, however much it looks like a number."""

    __slots__ = ()


@dataclass(frozen=True, eq=False)
class Table:
    columns: Mapping[str, Array]
    """Numbers are a float64 matrix with NaN for a gap. Strings are objects with None for a gap.

    A column that has only gaps is a matrix of width 0, since it could be either.
    """

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, rows: Any) -> Table:
        return Table({name: column[rows] for name, column in self.columns.items()})

    def copy(self) -> Table:
        return self[np.arange(len(self))]

    def records(self) -> Array:
        """A dict for each row."""
        cells = zip(*(map(_cell, column) for column in self.columns.values()), strict=True)
        return np.array([dict(zip(self.columns, row, strict=True)) for row in cells], object)


def is_named(data: object) -> bool:
    """Whether these are rows with named columns: a DataFrame, a dict, or a list of dicts."""
    if isinstance(data, list | tuple | np.ndarray):
        return getattr(data, "ndim", 1) == 1 and len(data) > 0 and isinstance(data[0], Mapping)
    # pandas numbers the columns of a frame that was given no names.
    names = getattr(data, "columns", ())
    return isinstance(data, Mapping) or any(isinstance(name, str) for name in names)


def as_table(data: Any) -> Table:
    """From what `is_named` accepts. A dict that holds a lone number or string is one row."""
    if isinstance(data, Table):
        return data
    if isinstance(data, Mapping) and any(map(_is_lone, data.values())):
        data = [data]
    if not (isinstance(data, Mapping) or hasattr(data, "columns")):
        data = _columns_of(data)
    names = list(data if isinstance(data, Mapping) else data.columns)
    if not names:
        raise InputError("The rows have no columns. Give each row at least one feature.")
    if twice := [name for name, count in Counter(map(str, names)).items() if count > 1]:
        raise InputError(f"Two columns are named {twice[0]!r}. Give each its own name.")
    columns = {str(name): _column(str(name), data[name]) for name in names}
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) != 1 or 0 in lengths.values():
        raise InputError(f"The columns have the lengths {lengths}. Give each the same, above 0.")
    return Table(columns)


def require_columns(given: Sequence[str], wanted: Sequence[str], subject: str) -> None:
    """`subject` opens the message, as in "Row 3"."""
    if set(given) == set(wanted):
        return
    faults = {
        "lacks": [name for name in wanted if name not in given],
        "has the unknown": [name for name in given if name not in wanted],
    }
    said = (f"{verb} column {', '.join(map(repr, own))}" for verb, own in faults.items() if own)
    raise InputError(
        f"{subject} {', and '.join(said)}. Give the columns {list(wanted)}, with None for a gap."
    )


def _columns_of(records: Sequence[Any]) -> dict[str, list[Any]]:
    names = list(records[0])
    for index, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise InputError(f"Row {index} is {record!r:.60}, but row 0 is a dict. Use one kind.")
        require_columns(list(record), names, f"Row {index}")
    return {name: [record[name] for record in records] for name in names}


def _column(name: str, values: Any) -> Array:
    kind = getattr(values, "dtype", None)
    if str(kind) == "category":
        return _of_items(name, [None if _is_gap(item) else Category(item) for item in values])
    if np.ma.is_masked(values):
        return _of_items(name, values.tolist())
    if isinstance(kind, np.dtype) and kind.kind in "biuf" and len(values):
        return _checked(name, np.asarray(values, np.float64).reshape(len(values), -1))
    return _of_items(name, list(values.values() if isinstance(values, Mapping) else values))


def _of_items(name: str, items: list[Any]) -> Array:
    present = {row: item for row, item in enumerate(items) if not _is_gap(item)}
    first = next(iter(present.values()), ())
    width = _width(first)
    for row, item in present.items():
        if (own := _width(item)) is None:
            raise InputError(
                f"Row {row} has {item!r:.60} in column {name!r}. Give a number, a string, a list "
                "of numbers, or None for a gap."
            )
        if own != width:
            raise InputError(
                f"Column {name!r} holds {first!r:.60}, and in row {row} {item!r:.60}. Give it "
                "values of one kind, with None for a gap."
            )
    if isinstance(first, str):
        return np.array([present.get(row) for row in range(len(items))], object)
    matrix = np.full((len(items), width or 0), np.nan)
    matrix[list(present)] = np.reshape(list(present.values()), (len(present), matrix.shape[1]))
    return _checked(name, matrix)


def _width(item: object) -> int | None:
    """How many numbers it is: -1 for a string, and None for what a column cannot hold."""
    if isinstance(item, str | numbers.Real | np.bool_):
        return -1 if isinstance(item, str) else 1
    if isinstance(item, list | tuple | np.ndarray) and all(_width(part) == 1 for part in item):
        return len(item)
    return None


def _checked(name: str, matrix: Array) -> Array:
    if len(odd := np.argwhere(np.abs(matrix) > MAX_FEATURE_VALUE)):
        raise InputError(
            f"Row {odd[0][0]} has {matrix[tuple(odd[0])]:g} in column {name!r}. Values must be "
            f"finite and within ±{MAX_FEATURE_VALUE:g}: replace that one, or make it a gap."
        )
    return matrix[:, :0] if np.isnan(matrix).all() else matrix


def _is_gap(item: object) -> bool:
    is_nan = isinstance(item, float | np.floating) and math.isnan(item)
    return item is None or is_nan or type(item).__name__ == "NAType"


def _is_lone(value: object) -> bool:
    return isinstance(value, str) or not np.iterable(value)


def _cell(item: Any) -> Any:
    """One row's value in a column, as a user would write it."""
    if not isinstance(item, np.ndarray):
        return item
    return None if np.isnan(item).all() else item.item() if item.size == 1 else item.tolist()
