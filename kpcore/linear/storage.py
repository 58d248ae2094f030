"""How a logistic regression is laid out in a `.kpmodel` file."""

from __future__ import annotations

import re
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpcore import inputs
from kpcore.compiler.logistic.layout import output_count
from kpcore.data.features import Features
from kpcore.data.weights import class_weight_json
from kpcore.errors import ModelFileError
from kpcore.linear.problem import Settings
from kpcore.linear.trained import Trained
from kpcore.modelfile import ModelFile, reading

KIND = "logistic_regression"
MOST_LETTERS = 1 << 26


def to_file(settings: Settings, trained: Trained) -> ModelFile:
    classes = trained.classes
    model = {
        "kind": KIND,
        "settings": asdict(settings) | {"class_weight": class_weight_json(settings.class_weight)},
        "classes": classes.tolist(),
        "class_type": "str" if classes.dtype.kind == "U" else classes.dtype.name,
        "seen": trained.seen,
        "converged": trained.converged,
    }
    if not trained.features.is_plain:
        model["features"] = trained.features.to_json()
    names = ("weights", "bias", "mean", "variance", "losses")
    tensors = {name: np.asarray(getattr(trained, name), np.float32) for name in names}
    return ModelFile(_graph(trained), model, tensors)


def from_file(file: ModelFile, name: str) -> tuple[Settings, Trained]:
    kind = file.model.get("kind") if isinstance(file.model, dict) else None
    if kind != KIND:
        raise ModelFileError(
            f"{name} holds a model of kind {kind!r}, which this kpcore cannot run."
        )
    with reading(name):
        model, tensors = file.model, file.tensors
        settings = Settings.checked(**model["settings"])
        trained = Trained(
            _classes(model["classes"], model["class_type"]),
            weights=tensors["weights"],
            bias=tensors["bias"],
            mean=tensors["mean"],
            variance=tensors["variance"],
            seen=inputs.as_amount("seen", model["seen"], zero_allowed=True),
            losses=tensors["losses"],
            converged=bool(model["converged"]),
        )
        _check(file, trained)
        if "features" in model:
            features = Features.from_json(model["features"], trained.width)
            if len(features.names) not in (0, trained.width):
                raise ValueError("its features are not those of its weights")
            trained = replace(trained, features=features)
    return settings, trained


@np.errstate(over="ignore")
def _classes(values: list[Any], type_name: str) -> NDArray[Any]:
    if not re.fullmatch(r"str|bool|(u?int|float)\d+", type_name):
        raise ValueError(f"its classes are of type {type_name!r}")
    # numpy gives every string the room of the longest.
    if len(values) * max((len(str(value)) for value in values), default=0) > MOST_LETTERS:
        raise ValueError(
            f"the names of its classes are beyond the limit of {MOST_LETTERS:,} letters"
        )
    classes = inputs.as_labels(np.array(values, type_name))
    if classes.tolist() != values:
        raise ValueError(f"its classes are not of type {type_name}")
    return classes


def _check(file: ModelFile, trained: Trained) -> None:
    classes = trained.classes
    if len(classes) < 2 or not np.array_equal(classes, np.unique(classes)):
        raise ValueError("its classes are not two or more, in order")
    outputs, features = output_count(len(classes)), max(trained.mean.size, 1)
    shapes = {
        "weights": (outputs, features),
        "bias": (outputs,),
        "mean": (features,),
        "variance": (features,),
        "losses": (np.size(trained.losses),),
    }
    for part, shape in shapes.items():
        tensor = file.tensors[part]
        if tensor.shape != shape or tensor.dtype != np.float32 or not np.isfinite(tensor).all():
            raise ValueError(f"{part} is not a finite float32 tensor of shape {shape}")
    if trained.variance.min() < 0:
        raise ValueError("a variance is negative")
    if file.graph != _graph(trained):
        raise ValueError("its graph is not that of a logistic regression")


def _graph(trained: Trained) -> dict[str, Any]:
    link = "sigmoid" if len(trained.bias) == 1 else "softmax"
    return {
        "inputs": [{"name": "x", "dtype": "float32", "shape": ["rows", trained.width]}],
        "nodes": [
            {"op": "subtract", "inputs": ["x", "mean"], "output": "centered"},
            {"op": "linear", "inputs": ["centered", "weights", "bias"], "output": "scores"},
            {"op": link, "inputs": ["scores"], "output": "probabilities"},
        ],
        "outputs": ["probabilities"],
    }
