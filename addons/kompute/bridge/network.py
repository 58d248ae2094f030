"""The operations behind KomputeNetwork."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import kpcore
from kpcore import nn

from . import layers, training
from .opened import held, open_once
from .state import Task

Array = NDArray[Any]


@dataclass
class Network:
    model: Any
    row_shape: tuple[int, ...]
    """With -1 for the batch."""
    run: training.Run | None = None
    """The latest, which may be over."""


def open_model(handle: int, revision: int, source: dict[str, Any], device: str) -> bool:
    def make() -> Network:
        model = layers.build(source, device)
        if not isinstance(model, nn.Model):
            raise kpcore.KomputeError(
                f"The model is a {type(model).__name__}, not a network. Give it to its own node."
            )
        return Network(model, (-1, *model.input_shape))

    return open_once(handle, revision, make)


def prepare(handle: int, _refusal: None) -> bool:
    network = held(handle)
    network.model.predict(np.zeros((1, *network.row_shape[1:]), np.float32))
    return True


def train(handle: int, settings: dict[str, Any], budget_ms: float, samples: dict[str, Any]) -> Task:
    network = held(handle)
    run = network.run = training.Run(network.model, settings, budget_ms, samples)
    report = yield from run.slices()
    return report | {"content": layers.content_of(network.model)}


def add(handle: int, samples: dict[str, Any]) -> None:
    if run := held(handle).run:
        run.add(samples)


def predict(handle: int, rows: Array) -> Array:
    network = held(handle)
    try:
        batch = rows.reshape(network.row_shape)
    except ValueError:
        raise kpcore.KomputeError(
            f"{rows.size} values do not make whole rows of {math.prod(network.row_shape[1:])}. "
            "Check the data."
        ) from None
    outputs: Array = network.model.predict(batch)
    return outputs


def predict_proba(handle: int, rows: Array) -> Array:
    scores = _scores(handle, rows)
    powers: Array = np.exp(scores - scores.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers


def predict_classes(handle: int, rows: Array) -> Array:
    best: Array = _scores(handle, rows).argmax(axis=1).astype(np.int32)
    labels = held(handle).model.labels
    return np.array(labels)[best] if labels else best


def run(handle: int, inputs: dict[str, Array]) -> dict[str, Array]:
    if list(inputs) != ["x"]:
        raise kpcore.KomputeError(f'The inputs are {list(inputs)}, but the model takes "x".')
    return {"y": predict(handle, inputs["x"])}


def content(handle: int) -> memoryview:
    return layers.content_of(held(handle).model)


def loss_history(handle: int) -> Array:
    run = held(handle).run
    return np.asarray(run.trainer.loss_history_ if run else (), np.float32)


def _scores(handle: int, rows: Array) -> Array:
    """One for each class. A lone output is the second class's score against the first's."""
    outputs = predict(handle, rows)
    scores = outputs.reshape(len(outputs), -1)
    if scores.shape[1] == 1:
        scores = np.hstack([np.zeros_like(scores), scores])
    return scores[:, : len(held(handle).model.labels) or None]


OPERATIONS = {"open": open_model} | {
    operation.__name__: operation
    for operation in (
        prepare,
        train,
        add,
        predict,
        predict_proba,
        predict_classes,
        run,
        content,
        loss_history,
    )
}
