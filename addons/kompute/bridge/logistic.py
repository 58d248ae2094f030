"""The operations behind KomputeLogisticRegression."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

import kpcore

from .layers import content_of
from .state import Task, checked_budget, objects, paced

Array = NDArray[Any]
Rows = tuple[Array, int]  # The values row by row, and the length of a row.
Labels = tuple[Array, Array | None]  # Integers, and the strings that they index if there are any.


def train(
    handle: int, settings: dict[str, Any], budget_ms: float, rows: Rows, labels: Labels
) -> Task:
    model = objects.setdefault(handle, kpcore.LogisticRegression())
    codes, names = labels
    targets = codes if names is None else names[codes]
    previous = {name: getattr(model, name) for name in settings}
    try:
        model.set_params(**settings)
        fit = model.begin_fit(_matrix(rows), targets, budget_ms=checked_budget(budget_ms))
    except BaseException:
        # A refused device must not stop the old weights from predicting.
        model.set_params(**previous)
        raise
    return (yield from paced(fit, lambda: {"has_string_labels": names is not None}))


def predict(handle: int, rows: Rows) -> Array:
    return _as_godot_labels(_trained(handle).predict(_matrix(rows)))


def predict_proba(handle: int, rows: Rows) -> Array:
    return np.asarray(_trained(handle).predict_proba(_matrix(rows)), np.float32)


def classes(handle: int) -> Array:
    return _as_godot_labels(getattr(objects.get(handle), "classes_", np.empty(0, np.int32)))


def loss_history(handle: int) -> Array:
    return np.asarray(getattr(objects.get(handle), "loss_history_", ()), np.float32)


def save(handle: int, path: str) -> None:
    _trained(handle).save(path)


def content(handle: int) -> memoryview:
    return content_of(_trained(handle))


def load(handle: int, content: Array, device: str) -> Array:
    model = kpcore.load(io.BytesIO(content.tobytes()), device=device)
    if not isinstance(model, kpcore.LogisticRegression):
        raise kpcore.KomputeError(f"It holds a {type(model).__name__}, not a LogisticRegression.")
    labels = _as_godot_labels(model.classes_)
    objects[handle] = model
    return labels


def _trained(handle: int) -> Any:
    if not hasattr(objects.get(handle), "classes_"):
        raise kpcore.KomputeError(
            "The model is not trained yet. Call train() and await finished, or load one."
        )
    return objects[handle]


def _matrix(rows: Rows) -> Array:
    values, width = rows
    return values.reshape(-1, width)


def _as_godot_labels(labels: Array) -> Array:
    """Strings or int32. A model trained in Python may have labels of any type."""
    if labels.dtype == object:
        labels = np.array(labels.tolist())
    if labels.dtype.kind in "US":
        return labels.astype(str, copy=False)
    with np.errstate(invalid="ignore"):
        narrow = labels.astype(np.int32)
    if not np.array_equal(narrow, labels):
        raise kpcore.KomputeError(
            f"The label {labels[narrow != labels][0]} does not fit a PackedInt32Array. "
            "Train the model with 32-bit integers or strings as labels."
        )
    return narrow


OPERATIONS = {
    operation.__name__: operation
    for operation in (train, predict, predict_proba, classes, loss_history, save, content, load)
}
