"""Runs an imported model on flat inputs by name."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import kpcore
from kpcore import nn
from kpcore.onnx import Port

Array = NDArray[Any]


def run_named(model: nn.Model, inputs: dict[str, Any]) -> dict[str, Array]:
    """From the ports "in/NAME" to the ports "out/NAME", in the types that Godot has arrays of."""
    ports = {port.name: port for port in model.inputs}
    named = {name.removeprefix("in/"): item for name, item in inputs.items()}
    # The model's own message names an input that it does not have.
    given = {
        name: shaped(ports[name], item) if name in ports else 0 for name, item in named.items()
    }
    types = {"f": np.float32, "b": np.uint8}
    return {
        f"out/{name}": output.astype(types.get(output.dtype.kind, np.int64), copy=False)
        for name, output in model.run(given).items()
    }


def shaped(port: Port, given: Array | dict[str, Array]) -> Array:
    if isinstance(given, dict):
        values, shape = given["values"], given["shape"].tolist()
    else:
        values, shape = given, [axis if isinstance(axis, int) else -1 for axis in port.shape or ()]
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
