"""Turns what a user passes to `fit` or `partial_fit` into a checked problem."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kpcore import inputs
from kpcore.data.weights import ClassWeight, as_class_weight, class_weights
from kpcore.errors import InputError
from kpcore.linear import encoding
from kpcore.linear.encoding import Rows
from kpcore.linear.penalty import PRIOR, penalty_share
from kpcore.linear.trained import Trained

# What `partial_fit` has seen holds the weights in place as firmly as this times its square root.
INERTIA = 0.3


@dataclass(frozen=True)
class Settings:
    solver: str
    learning_rate: float
    iterations: int
    l2: float | None
    class_weight: ClassWeight

    @classmethod
    def checked(
        cls,
        solver: object,
        learning_rate: object,
        iterations: object,
        l2: object,
        class_weight: object = None,
    ) -> Settings:
        if not isinstance(solver, str) or solver not in ("auto", "gd"):
            raise InputError(f'solver is {solver!r}; use "auto" or "gd".')
        return cls(
            solver,
            inputs.as_amount("learning_rate", learning_rate),
            inputs.as_count("iterations", iterations),
            None if l2 is None else inputs.as_amount("l2", l2, zero_allowed=True),
            as_class_weight(class_weight),
        )


@dataclass(frozen=True, eq=False)
class Problem:
    settings: Settings
    rows: NDArray[np.float32]
    targets: NDArray[np.float32]
    """Each row's index into `start.classes`."""
    sample_weights: NDArray[np.float32] | None
    """Scaled to a mean of 1, which keeps their sums in range."""
    total_weight: float
    start: Trained
    continues: bool

    @property
    def l2(self) -> float:
        if self.settings.l2 is not None:
            return self.settings.l2
        if self.settings.solver != "auto":
            return 0.0
        usual = min(PRIOR / (self.start.seen + self.total_weight), 1e9)
        return usual * penalty_share(self.rows, self.targets)

    @property
    def pull(self) -> float:
        """Without this, the default solver would fit each new batch alone and forget the rest."""
        firmness = PRIOR + INERTIA * math.sqrt(self.start.seen)
        return min(firmness / self.total_weight, 1e9) if self.continues else 0.0


def problem_for(
    settings: Settings,
    x: Rows,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    *,
    continues: bool = False,
    earlier: Trained | None = None,
    classes: ArrayLike | None = None,
) -> Problem:
    rows = encoding.as_rows(x, earlier)
    labels = inputs.as_labels(y, len(rows))
    declared = None if classes is None else np.unique(inputs.as_labels(classes))
    if declared is not None and not len(declared):
        raise InputError("classes is empty. Name every class, or leave it out.")
    if earlier is None:
        start = Trained.blank(np.unique(labels) if declared is None else declared, 0)
    else:
        start = _resumed(earlier, declared, settings.solver)
    targets = _encoded(labels, start.classes)
    weights, total = None, float(len(rows))
    if (given := _weights(settings, sample_weight, targets, start.classes)) is not None:
        if not given.all():
            rows, targets, given = rows[given > 0], targets[given > 0], given[given > 0]
        weights, total = (given / given.mean()).astype(np.float32), float(given.sum())
    if len(start.classes) < 2 or (not continues and targets.min() == targets.max()):
        cure = "name them all with classes=" if continues else "add rows of another class"
        raise InputError(
            f"The rows that count have only one class ({start.classes[int(targets[0])].item()!r}). "
            f"Training needs at least two classes: {cure}."
        )
    start, matrix = encoding.for_training(start, rows, surveys=settings.solver == "auto")
    return Problem(settings, matrix, targets, weights, total, start, continues)


def _weights(
    settings: Settings,
    sample_weight: ArrayLike | None,
    targets: NDArray[np.float32],
    classes: NDArray[Any],
) -> NDArray[np.float64] | None:
    given = None if sample_weight is None else inputs.as_sample_weights(sample_weight, len(targets))
    if settings.class_weight is None:
        return given
    places = targets.astype(np.intp)
    totals = np.bincount(places, given, len(classes))
    by_class = class_weights(settings.class_weight, totals, classes.tolist())[places]
    return np.asarray(by_class if given is None else by_class * given)


def _resumed(earlier: Trained, declared: NDArray[Any] | None, solver: str) -> Trained:
    if declared is not None and declared.tolist() != earlier.classes.tolist():
        raise InputError(
            f"classes is {declared.tolist()}, but the model has {earlier.classes.tolist()}. "
            "Call fit to change the classes."
        )
    if solver == "auto":
        return earlier
    blank = Trained.blank(earlier.classes, earlier.width)
    bias = (earlier.bias - earlier.weights.astype(np.float64) @ earlier.mean).astype(np.float32)
    return replace(blank, weights=earlier.weights, bias=bias, features=earlier.features)


def _encoded(labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.float32]:
    unknown = labels
    if len(classes) and (labels.dtype.kind == "U") == (classes.dtype.kind == "U"):
        indices = np.minimum(np.searchsorted(classes, labels), len(classes) - 1)
        unknown = labels[classes[indices] != labels]
    if len(unknown):
        raise InputError(
            f"The label {unknown[0].item()!r} is not among the classes {classes.tolist()}. "
            "Name every class with classes= in the first partial_fit, or call fit."
        )
    return indices.astype(np.float32)
