"""The operations behind KomputeSummator and KomputeModelML."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from kpcore.errors import DeviceError
from kpcore.kompute import godot3

from .managers import manager_for
from .objects import objects

Array = NDArray[Any]


def add(handle: int, device: str, total: float, value: float) -> float:
    """The node keeps the total too, so that it outlasts a device that fails."""
    try:
        if handle not in objects:
            objects[handle] = godot3.Summator(manager_for(device))
            objects[handle].add(total)
        return float(objects[handle].add(value))
    except DeviceError:
        objects.pop(handle, None)
        raise


def train(device: str, y: Array, xi: Array, xj: Array) -> list[float]:
    return godot3.train_model(manager_for(device), y, xi, xj)


def predict(parameters: list[float], xi: Array, xj: Array) -> Array:
    return godot3.predict(parameters, xi, xj)


OPERATIONS = {operation.__name__: operation for operation in (add, train, predict)}
