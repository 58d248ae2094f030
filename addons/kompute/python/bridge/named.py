"""Runs an imported model on flat inputs by name."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import kpcore
from kpcore import nn
from kpcore.onnx import Port

Array = NDArray[Any]

_GODOT_TYPES = {"f": np.float32, "b": np.uint8, "i": np.int64, "u": np.int64}


def run_named(model: nn.Model, inputs: dict[str, Any]) -> dict[str, Array]:
    """From the ports "in/NAME" to the ports "out/NAME", in the types that Godot has arrays of."""
    ports = {port.name: port for port in model.inputs}
    named = {name.removeprefix("in/"): item for name, item in inputs.items()}
    # The model's own message names an input that it does not have.
    given = {
        name: shaped(ports[name], item) if name in ports else 0 for name, item in named.items()
    }
    return {f"out/{name}": _for_godot(name, output) for name, output in model.run(given).items()}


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
            cure = 'Nest its Arrays, or give {"values": rows, "shape": [...]}, with every length'
        raise kpcore.KomputeError(
            f'The input "{port.name}" has {values.size} values, which do not settle the shape '
            f"{shape}, where -1 is any length. {cure}."
        ) from None


def _for_godot(name: str, output: Array) -> Array:
    """A fraction may be rounded to float32, but an integer never changes."""
    with np.errstate(all="ignore"):
        converted = output.astype(_GODOT_TYPES[output.dtype.kind], copy=False)
    if output.dtype == np.uint64:
        changed = converted < 0
    elif output.dtype == np.float64:
        # Beyond 2^53 every float64 is whole, whatever it stands for.
        changed = (converted != output) & (output == np.rint(output)) & (np.abs(output) <= 2**53)
    else:
        return converted
    if changed.any():
        raise kpcore.KomputeError(
            f'The output "{name}" holds {int(output[changed][0])}, which Godot would get as '
            f"{converted.dtype}, and so changed. Export the model with that output as int64."
        )
    return converted
