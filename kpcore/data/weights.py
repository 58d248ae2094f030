"""`class_weight`: how much each class counts in training."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from kpcore import inputs
from kpcore.errors import InputError
from kpcore.graph.value import Array

ClassWeight: TypeAlias = str | Mapping[Any, float] | None


def as_class_weight(given: object) -> ClassWeight:
    """A copy whose labels are Python's own values. A file has it as a list of pairs."""
    if given is None or (isinstance(given, str) and given == "balanced"):
        return given
    is_pairs = isinstance(given, list) and all(isinstance(pair, list) for pair in given)
    if not (isinstance(given, Mapping) or is_pairs):
        raise InputError(
            f'class_weight is {given!r:.80}; use "balanced", or a dict of weights by label.'
        )
    return {
        np.asarray(label).item(): inputs.as_amount(
            f"class_weight[{label!r}]", weight, zero_allowed=True
        )
        for label, weight in dict(given).items()  # type: ignore[call-overload]
    }


def class_weight_json(given: ClassWeight) -> Any:
    """The keys of a JSON object could only be strings."""
    return [list(pair) for pair in given.items()] if isinstance(given, Mapping) else given


def class_weights(given: ClassWeight, totals: Array, *names: Sequence[Any]) -> Array:
    """A weight for each class. "balanced" makes those that occur count alike.

    Args:
        totals: The rows of each class, or their sample weights.
        names: One or more lists of labels, by which a dict may know the classes.
    """
    weights = np.ones(len(totals))
    if isinstance(given, str):
        present = totals > 0
        weights[present] = totals[present].mean() / totals[present]
    places = {label: place for own in names for place, label in enumerate(own[: len(totals)])}
    for label, weight in given.items() if isinstance(given, Mapping) else ():
        if label not in places:
            raise InputError(
                f"class_weight has the label {label!r}, which is not among {list(places)!r:.200}. "
                "Check its spelling."
            )
        weights[places[label]] = weight
    if not weights @ totals:
        raise InputError("class_weight leaves every row a weight of zero. Give a class some.")
    return weights
