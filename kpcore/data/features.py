"""`Features`: how a model's input is made from the rows that users give it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kpcore.data.table import Category, Table, require_columns
from kpcore.errors import InputError
from kpcore.graph.value import Array
from kpcore.inputs import MAX_FEATURE_VALUE

MOST_CATEGORIES = 1000
MOST_NUMBERED = 10
"""So many strings of digits alone may well be categories."""
NUMBER = re.compile(r"\s*[-+]?[\d.,]*\d\.?([eE][-+]?\d+)?\s*")
Part = int | str | None
"""What a feature tells of its column: one of its numbers, that it is this string, or a gap."""


class Limits(NamedTuple):
    """A feature is kept from `low` to `high`. Then `origin` is subtracted, before it is float32."""

    origin: float = 0.0
    low: float = -MAX_FEATURE_VALUE
    high: float = MAX_FEATURE_VALUE


@dataclass(frozen=True, eq=False)
class Features:
    """addons/kompute/values/features.gd is its twin."""

    names: tuple[tuple[str, Part], ...] = ()
    """Empty if rows are plain numbers. Names are only ever added, so weights keep their places."""
    fills: tuple[float, ...] = ()
    """What each named feature is when its column has a gap, or a string that is not known."""
    limits: Mapping[int, Limits] = field(default_factory=dict)
    """By the feature's place, for those that have any."""

    @cached_property
    def is_plain(self) -> bool:
        """Whether rows go to the model as they are."""
        return not (self.names or self.limits)

    @cached_property
    def columns(self) -> dict[str, dict[Part, int]]:
        """The place of each part of each column."""
        found: dict[str, dict[Part, int]] = {}
        for place, (name, part) in enumerate(self.names):
            found.setdefault(name, {})[part] = place
        return found

    def extended(self, table: Table) -> Features:
        """With a feature for whatever is new in these rows."""
        added: dict[tuple[str, Part], float] = {}
        if self.names:
            self._require_fit(table)
        for name, column in table.columns.items():
            known = self.columns.get(name, {})
            new = {part: fill for part, fill in _parts(column).items() if part not in known}
            if new:
                _require_categories(name, [p for p in (*new, *known) if isinstance(p, str)])
            # A late category is no part of the average row that training has got used to.
            is_late = any(isinstance(part, str) for part in known)
            added |= {(name, part): 0.0 if is_late else fill for part, fill in new.items()}
            if (name, None) in added:
                added[name, None] = 1.0
        if not added:
            return self
        return replace(self, names=(*self.names, *added), fills=(*self.fills, *added.values()))

    def numbers(self, rows: Table | Array) -> Array:
        """A value for each feature, before its limits."""
        if not isinstance(rows, Table):
            return self._by_position(rows) if self.names else rows
        if not self.names:
            return _in_order(rows)
        self._require_fit(rows)
        matrix = np.tile(np.array(self.fills), (len(rows), 1))
        for name, parts in self.columns.items():
            _write(matrix, rows.columns[name], parts)
        return matrix

    def narrowed(self, numbers: Array, width: int = 0) -> Array:
        """`numbers` within their limits, as float32. Named ones are filled up to `width`."""
        if self.limits:
            flat = numbers.reshape(len(numbers), -1)
            places, (origin, low, high) = list(self.limits), np.array([*self.limits.values()]).T
            result = flat.astype(np.float32)
            result[:, places] = np.clip(flat[:, places], low, high) - origin
            numbers = result.reshape(numbers.shape)
        if self.names and width > len(self.names):
            numbers = np.pad(numbers, [(0, 0), (0, width - len(self.names))])
        return numbers.astype(np.float32, copy=False)

    def origins(self, width: int) -> Array:
        found = np.zeros(width)
        found[list(self.limits)] = [limits.origin for limits in self.limits.values()]
        return found

    def to_json(self) -> dict[str, Any]:
        limits = [[place, *own] for place, own in self.limits.items()]
        return {"names": self.names, "fills": self.fills, "limits": limits}

    @classmethod
    def from_json(cls, data: Any, width: int) -> Features:
        """For a model with so many inputs. It raises a ValueError, a TypeError or a KeyError."""
        names = tuple((name, part) for name, part in data["names"])
        fills = tuple(map(float, data["fills"]))
        limits = {place: Limits(*map(float, own)) for place, *own in data["limits"]}
        features = cls(names, fills, limits)
        values = [*fills, *(value for own in limits.values() for value in own)]
        if not (
            len(set(names)) == len(names) == len(fills) <= width
            and all(isinstance(name, str) and _is_column(p) for name, p in features.columns.items())
            and all(type(place) is int and 0 <= place < (len(names) or width) for place in limits)
            and all(own.low <= own.high for own in limits.values())
            and all(abs(value) <= MAX_FEATURE_VALUE for value in values)
        ):
            raise ValueError("its features are described wrongly")
        return features

    def _by_position(self, rows: Array) -> Array:
        if rows.shape[1:] != (len(self.names),) or not all(type(p) is int for _, p in self.names):
            raise InputError(
                f"The rows are numbers of shape {rows.shape}, but the model was trained on the "
                f"columns {list(self.columns)}. Give a DataFrame or a dict of those."
            )
        return rows

    def _require_fit(self, table: Table) -> None:
        require_columns(list(table.columns), list(self.columns), "The data")
        for name, parts in self.columns.items():
            wanted, given = _kind(parts), _kind_of(table.columns[name])
            if wanted and given and wanted != given:
                raise InputError(
                    f"Column {name!r} holds {given}, but the model was trained on {wanted} there. "
                    "Give the same kind, with None for a gap."
                )


def _parts(column: Array) -> dict[Part, float]:
    """The parts that a column has, each with its usual value."""
    parts: dict[Part, float] = {}
    if column.dtype == object:
        present = [item for item in column if item is not None]
        for item in present:
            parts[item] = parts.get(item, 0.0) + 1 / len(present)
        has_gaps = len(present) < len(column)
    else:
        for index, values in enumerate(column.T):
            finite = values[~np.isnan(values)]
            parts[index] = float(np.median(finite)) if len(finite) else 0.0
        has_gaps = not column.shape[1] or bool(np.isnan(column).any())
    return parts | {None: 1.0} if has_gaps else parts


def _require_categories(name: str, strings: list[str]) -> None:
    """Numbers that were read as text, as from a CSV file, would each become a category."""
    written = [string for string in strings if string.strip()]
    are_numbers = all(NUMBER.fullmatch(own) and not isinstance(own, Category) for own in written)
    are_digits = all(string.strip().isdigit() for string in written)
    if are_numbers and (len(written) > MOST_NUMBERED or not are_digits):
        raise InputError(
            f"Column {name!r} holds numbers as strings, such as {written[0]!r}. Convert them to "
            "numbers. If they are categories, give them that dtype, or put a letter in front."
        )
    if len(strings) > MOST_CATEGORIES:
        raise InputError(
            f"Column {name!r} has over {MOST_CATEGORIES} different strings, and each is a "
            "category. Leave it out, or give it as numbers."
        )


def _write(matrix: Array, column: Array, parts: Mapping[Part, int]) -> None:
    """Puts a column's known values in the place of the fills."""
    if column.dtype == object:
        places = np.array([-1 if item is None else parts.get(item, -1) for item in column])
        rows = np.flatnonzero(places >= 0)
        matrix[rows[:, None], [*parts.values()]] = 0.0
        matrix[rows, places[rows]] = 1.0
    elif column.shape[1] and 0 in parts:
        present = ~np.isnan(column)
        for index, values in enumerate(column.T):
            np.copyto(matrix[:, parts[index]], values, where=present[:, index])
        if None in parts:
            matrix[present.all(axis=1), parts[None]] = 0.0


def _in_order(table: Table) -> Array:
    """For a model that knows no names."""
    for name, column in table.columns.items():
        if column.dtype == object or not column.shape[1] or np.isnan(column).any():
            raise InputError(
                f"Column {name!r} has strings or gaps, but the model was trained on plain numbers. "
                "Give it those, or train a new model on these columns."
            )
    return np.hstack(list(table.columns.values()))


def _kind(parts: Mapping[Part, int]) -> str:
    if any(isinstance(part, str) for part in parts):
        return "strings"
    return _spelt(sum(part is not None for part in parts))


def _kind_of(column: Array) -> str:
    return "strings" if column.dtype == object else _spelt(column.shape[1])


def _spelt(width: int) -> str:
    return {0: "", 1: "numbers"}.get(width, f"lists of {width} numbers")


def _is_column(parts: Mapping[Part, int]) -> bool:
    own = [part for part in parts if part is not None]
    is_numbers = all(type(part) is int for part in own) and own == list(range(len(own)))
    return is_numbers or all(isinstance(part, str) for part in own)
