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


def as_shape(name: str, value: object) -> Shape:
    lengths = value if isinstance(value, tuple | list) else (value,)
    if not lengths:
        raise InputError(f"{name} is empty; give at least one length, such as (64,).")
    return tuple(inputs.as_count(f"A length in {name}", length) for length in lengths)


def as_names(name: str, value: object) -> tuple[str, ...]:
    items: Any = value.tolist() if isinstance(value, np.ndarray) else value
    listed = isinstance(items, tuple | list) and all(isinstance(item, str) for item in items)
    if not listed or len(set(items)) != len(items):
        raise InputError(f"{name} is {value!r:.80}; give a list of strings, no two alike.")
    return tuple(map(str, items))


def chosen(name: str, value: object, options: Mapping[str, T]) -> T:
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} is {value!r}; use one of {', '.join(map(repr, options))}.")
    return options[value]
