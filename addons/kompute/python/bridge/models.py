"""Operations that make models and plan files. They belong to no node."""

from __future__ import annotations

import io
import json
from typing import Any

from numpy.typing import NDArray

import kpcore
from kpcore import nn, rl
from kpcore.bake import bake, bake_again, network

from . import layers

Array = NDArray[Any]


def opened(content: Array, device: str = "cpu") -> object:
    """The model in a file's bytes, or None if there are none."""
    return kpcore.load(io.BytesIO(content.data), device) if len(content) else None


def first(design: str) -> memoryview:
    """An untrained model, from the JSON of a network's layers or of a policy's spaces."""
    given = json.loads(design)
    if "layers" in given:
        return _content_of(layers.build(**given))
    actions: dict[str, rl.Discrete | rl.Continuous] = {
        name: rl.Discrete(choices) if choices else rl.Continuous(size)
        for name, size, choices in given["actions"]
    }
    settings = {"hidden": given["hidden"], "seed": given["seed"], "device": "cpu"}
    return _content_of(rl.Policy(dict(given["observations"]), actions, **settings))


def normalized(content: Array) -> dict[str, Any]:
    model = opened(content)
    assert isinstance(model, nn.Model)
    return network.normalized(model._network.structure)


def from_onnx(source: str | Array) -> memoryview:
    """A `.kpmodel`'s bytes, from an ONNX file's bytes or, if it may have weight files, its path."""
    file = source if isinstance(source, str) else io.BytesIO(source.data)
    return _content_of(kpcore.onnx.load(file, device="cpu"))


def plans(request: dict[str, str], content: Array) -> memoryview:
    return memoryview(bake(request, content.tobytes()))


def plans_again(content: Array, path: str) -> memoryview:
    return memoryview(bake_again(content.tobytes(), path))


def devices() -> list[dict[str, str]]:
    return [{"id": item.id, "name": item.name, "kind": item.kind} for item in kpcore.devices()]


def _content_of(model: nn.Model | rl.Policy) -> memoryview:
    file = io.BytesIO()
    model.save(file)
    return file.getbuffer()


OPERATIONS = {
    operation.__name__: operation
    for operation in (first, normalized, from_onnx, plans, plans_again, devices)
}
