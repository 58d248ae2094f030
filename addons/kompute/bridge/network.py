"""The operations behind KomputeNetwork."""

from __future__ import annotations

import contextlib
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
    row_shape: tuple[int, ...] | None
    """With -1 for the batch. An imported model may not work row by row."""
    run: training.Run | None = None
    """The latest, which may be over."""


def open_model(handle: int, revision: int, source: dict[str, Any], device: str) -> bool:
    def make() -> Network:
        model = layers.build(source, device)
        if not isinstance(model, nn.Model):
            raise kpcore.KomputeError(
                f"The model is a {type(model).__name__}, not a network. Give it to its own node."
            )
        model.precision = source["precision"]
        try:
            return Network(model, (-1, *model.input_shape))
        except kpcore.KomputeError:
            return Network(model, None)

    return open_once(handle, revision, make)


def prepare(handle: int, _refusal: None) -> bool:
    network = held(handle)
    if network.row_shape:
        # Zeros may not suit the model, which is no fault of its own.
        with contextlib.suppress(ValueError):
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
    if network.row_shape is None:
        return _for_godot(network.model.predict(_shaped(network.model.inputs[0], rows)), np.float32)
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


def run(handle: int, inputs: dict[str, Any]) -> dict[str, Array]:
    model = held(handle).model
    ports = {port.name: port for port in model.inputs}
    # The model's own message names an input that it does not have.
    given = {key: _shaped(ports[key], item) if key in ports else 0 for key, item in inputs.items()}
    return {name: _for_godot(output) for name, output in model.run(given).items()}


def content(handle: int) -> memoryview:
    return layers.content_of(held(handle).model)


def loss_history(handle: int) -> Array:
    run = held(handle).run
    return np.asarray(run.trainer.loss_history_ if run else (), np.float32)


def _shaped(port: Any, given: Array | dict[str, Array]) -> Array:
    if isinstance(given, dict):
        values, shape = given["values"], given["shape"].tolist()
    else:
        values, shape = given, [axis if isinstance(axis, int) else -1 for axis in port.shape]
    try:
        return values.reshape(shape)
    except ValueError:
        cure = "Check the data"
        if shape.count(-1) > 1:
            cure = 'Give it as {"values": rows, "shape": [...]}, with every length'
        raise kpcore.KomputeError(
            f'The input "{port.name}" has {values.size} values, which do not settle the shape '
            f"{shape}, where -1 is any length. {cure}."
        ) from None


def _for_godot(output: Array, dtype: Any = None) -> Array:
    usual = {"f": np.float32, "b": np.uint8}.get(output.dtype.kind, np.int64)
    return output.astype(dtype or usual, copy=False)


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
