"""The std430 layout of what host/shader/values.gd sends. A `kind` is a GLSL type or "bytes"."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import kpcore

Array = NDArray[Any]

_NUMBERS = {"bytes": np.uint8, "int": np.int32, "double": np.float64}


def elements(content: Array, kind: str) -> Array:
    """The bytes of a packed array, as a shader expects them."""
    data = content.view(_NUMBERS.get(kind, np.float32))
    # Each vec3 takes the room of a vec4.
    return np.pad(data.reshape(-1, 3), ((0, 0), (0, 1))).ravel() if kind == "vec3" else data


def content(data: Array, kind: str) -> Array:
    """The reverse of `elements`, as a copy."""
    return (data.reshape(-1, 4)[:, :3] if kind == "vec3" else data).flatten().view(np.uint8)


def struct(constants: list[tuple[str, Any]]) -> Array:
    """Lay values out as the members of a std430 block."""
    if not constants:
        return np.zeros(0, np.float32)
    fields: list[tuple[Any, ...]] = [
        (f"m{index}", "uint8_t", len(value)) if kind == "bytes" else (f"m{index}", kind)
        for index, (kind, value) in enumerate(constants)
    ]
    packed = np.zeros(1, kpcore.std430_dtype(fields))
    for field, (kind, value) in zip(fields, constants, strict=True):
        packed[field[0]] = value - 2**32 if kind == "int" and value >= 2**31 else value
    return packed
