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
    return _content_of(_policy(**given))


def normalized(content: Array) -> dict[str, Any]:
    model = opened(content)
    assert isinstance(model, nn.Model)
    return network.normalized(model._network.structure)


def from_onnx(source: str | Array, options: dict[str, Any]) -> memoryview:
    """A `.kpmodel`'s bytes, from an ONNX file's bytes or, if it may have weight files, its path."""
    file = source if isinstance(source, str) else io.BytesIO(source.data)
    return _content_of(kpcore.onnx.load(file, device="cpu", **options))


def plans(request: dict[str, str], content: Array) -> memoryview:
    return memoryview(bake(request, content.tobytes()))


def plans_again(content: Array, path: str) -> memoryview:
    return memoryview(bake_again(content.tobytes(), path))


def devices() -> list[dict[str, str]]:
    return [{"id": item.id, "name": item.name, "kind": item.kind} for item in kpcore.devices()]


def _policy(
    observations: list[Any], actions: list[Any], scene: dict[str, Any] | None = None, **rest: Any
) -> rl.Policy:
    """host/brain/recipe.gd describes the arguments."""
    seen = {name: _observation(own) for name, own in observations}
    done: dict[str, rl.Discrete | rl.Continuous] = {
        name: rl.Discrete(choices, *more) if choices else rl.Continuous(size, *more)
        for name, size, choices, *more in actions
    }
    body = layers.build(**scene["body"]) if scene and "body" in scene else None
    policy = rl.Policy(seen, done, body=body, device="cpu", **rest)
    policy._notes = {"scene": scene} if scene else {}
    return policy


def _observation(given: int | dict[str, Any]) -> int | rl.Discrete | rl.Image:
    if isinstance(given, int):
        return given
    return rl.Image(**given) if "shape" in given else rl.Discrete(**given)


def _content_of(model: nn.Model | rl.Policy) -> memoryview:
    file = io.BytesIO()
    model.save(file)
    return file.getbuffer()


OPERATIONS = {
    operation.__name__: operation
    for operation in (first, normalized, from_onnx, plans, plans_again, devices)
}
