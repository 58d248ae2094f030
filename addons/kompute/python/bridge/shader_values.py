"""The std430 layout of what host/shader/values.gd sends. A `kind` is a GLSL type or "bytes"."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import kpcore
from kpcore.vk.reflect import Shader, Slot

Array = NDArray[Any]

_NUMBERS = {"bytes": np.uint8, "int64": np.uint8, "int": np.int32, "double": np.float64}


def elements(content: Array, kind: str) -> Array:
    """The bytes of a packed array, as a shader expects them."""
    data = content.view(_NUMBERS.get(kind, np.float32))
    # Each vec3 takes the room of a vec4.
    return np.pad(data.reshape(-1, 3), ((0, 0), (0, 1))).ravel() if kind == "vec3" else data


def content(data: Array, kind: str) -> Array:
    """The reverse of `elements`, as a copy."""
    return (data.reshape(-1, 4)[:, :3] if kind == "vec3" else data).flatten().view(np.uint8)


def push_constants(constants: list[tuple[str, Any]], shader: Shader) -> list[float] | Array:
    """A number for each word of a std430 block. kpcore gives it the type that the shader has."""
    words: list[float] = []
    last = 0
    for kind, value in constants:
        if kind == "bytes":
            return np.array(value, np.uint8).view([("bytes", np.uint8, (len(value),))])
        parts = np.ravel(value).tolist()
        words += [0] * (-len(words) % (4 if len(parts) == 3 else len(parts)))
        last = len(words)
        words += parts
    wanted = shader.push.size // 4 if shader.push else 0
    # The last vector may be longer than the shader's, as a Color is for a vec3.
    return words[:wanted] if last < wanted else words


def require_types(kinds: dict[int, str], shader: Shader) -> None:
    """Refuse a buffer whose bits the shader would read as numbers of another type."""
    for binding, kind in kinds.items():
        slots = [slot for slot in shader.slots if slot.used and slot.binding == binding]
        if slots and not any(_fits(kind, slot) for slot in slots):
            held = " and ".join(sorted(slots[0].scalars))
            raise kpcore.KomputeError(
                f"Buffer {binding} holds {held} in the shader, but was set with {kind} values. "
                "Set a packed array of the shader's type, or its to_byte_array() for the bits."
            )


def _fits(kind: str, slot: Slot) -> bool:
    if kind == "bytes":
        return True
    if kind.startswith("int"):
        is_cut_in_two = kind == "int64" and slot.stride == 4
        return not (is_cut_in_two or slot.scalars <= {"float32", "float64"})
    return ("float64" if kind == "double" else "float32") in slot.scalars
