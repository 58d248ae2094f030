"""Checks the settings that networks take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from kpcore import inputs
from kpcore.errors import InputError
from kpcore.graph.value import Shape

T = TypeVar("T")


def as_whole(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not 0 <= value < 2**32:
        raise InputError(f"{name} is {value!r}; use a whole number from 0 to {2**32 - 1}.")
    return int(value)


def as_fraction(name: str, value: object) -> float:
    try:
        if (amount := inputs.as_amount(name, value, zero_allowed=True)) < 1:
            return amount
    except InputError:
        pass
    raise InputError(f"{name} is {value!r}; use a number from 0 up to, but not including, 1.")


def as_list(value: object) -> list[Any] | None:
    """The items of a list or of what users give for one, or else None."""
    items = value.tolist() if isinstance(value, np.ndarray) else value
    return list(items) if isinstance(items, tuple | list | range) else None


def as_shape(name: str, value: object) -> Shape:
    lengths = [value] if (items := as_list(value)) is None else items
    if not lengths:
        raise InputError(f"{name} is empty; give at least one length, such as (64,).")
    return tuple(inputs.as_count(f"A length in {name}", length) for length in lengths)


def as_names(name: str, value: object) -> tuple[str, ...]:
    items = as_list(value)
    if items is None or len({item for item in items if isinstance(item, str)}) != len(items):
        raise InputError(f"{name} is {value!r:.80}; give a list of strings, no two alike.")
    return tuple(map(str, items))


def chosen(name: str, value: object, options: Mapping[str, T]) -> T:
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} is {value!r}; use one of {', '.join(map(repr, options))}.")
    return options[value]
