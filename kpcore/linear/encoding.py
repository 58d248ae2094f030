"""Brings rows to the float32 matrix that a logistic regression takes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kpcore import inputs
from kpcore.data.survey import FEWEST_ROWS, STRAY, survey
from kpcore.data.table import Table, as_table, is_named
from kpcore.errors import InputError
from kpcore.graph.value import Array
from kpcore.linear.trained import Trained

Rows: TypeAlias = ArrayLike | Mapping[str, Any]


def as_rows(data: Rows, trained: Trained | None) -> Table | Array:
    """A model that knows no names takes a DataFrame's columns in their order."""
    if not is_named(data):
        return inputs.as_rows(data)  # type: ignore[arg-type]
    if trained and not trained.features.names and not hasattr(data, "columns"):
        raise InputError(
            "The rows have names, but the model was trained on plain numbers. Give an array."
        )
    return as_table(data)


def for_prediction(trained: Trained, data: Rows) -> NDArray[np.float32]:
    return trained.features.narrowed(_numbers(trained, as_rows(data, trained)))


def for_training(start: Trained, rows: Table | Array, surveys: bool) -> tuple[Trained, Array]:
    """The model with room for what is new in the rows, and those rows as it takes them.

    A `start` of width 0 has seen nothing. With `surveys`, strays and far origins get limits.
    """
    features = start.features
    if isinstance(rows, Table) and (features.names or not start.width):
        features = features.extended(rows)
    width = len(features.names) or start.width or features.numbers(rows).shape[1]
    more = (0, width - start.width)
    start = replace(
        start,
        weights=np.pad(start.weights, [(0, 0), more]),
        mean=np.pad(start.mean, more),
        variance=np.pad(start.variance, more),
        features=features,
    )
    numbers = _numbers(start, rows)
    if surveys:
        mean, spread = start.mean + features.origins(width), np.sqrt(start.variance, dtype=float)
        if len(numbers) < FEWEST_ROWS <= start.seen:
            # Too few rows to find strays among, so what came before them decides.
            reach = np.where(spread > 0, STRAY * spread, np.inf)
            numbers = numbers.clip(mean - reach, mean + reach)
        found = survey(numbers, features.limits, (mean, spread) if start.seen else None)
        features = replace(features, limits=found.limits)
        start = replace(start, features=features)
        if start.weights.any() or start.seen:
            start = replace(start, mean=(mean - features.origins(width)).astype(np.float32))
    return start, features.narrowed(numbers)


def _numbers(trained: Trained, rows: Table | Array) -> Array:
    numbers = trained.features.numbers(rows)
    if numbers.shape[1] != trained.width:
        raise InputError(
            f"The rows have {numbers.shape[1]} features, but the model was trained on "
            f"{trained.width}. Give the same features, in the same order."
        )
    return numbers
