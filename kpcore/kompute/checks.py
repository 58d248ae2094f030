"""Compares a shader with what it was given, before a driver can trip over the difference.

What could crash is an error. A list of constants takes the shader's types. An array of another type
only gets a warning, since Kompute's programs pack mixed types that way.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from kpcore.errors import ShaderError, UsageError
from kpcore.kompute.arguments import Constants, listed, whole_number
from kpcore.kompute.context import log
from kpcore.kompute.memory import Image, Memory
from kpcore.vk.adapter import Adapter
from kpcore.vk.image import Format
from kpcore.vk.reflect import Shader, Slot

_OTHER_WIDTHS = "For other widths than 32 bits, pass an array such as np.array([1], np.float64)."


def check_limits(shader: Shader, objects: Sequence[Memory], adapter: Adapter) -> None:
    limits, size = adapter.limits, shader.local_size
    fits = all(0 < given <= most for given, most in zip(size, limits.group_size, strict=True))
    if not fits or math.prod(size) > limits.group_invocations:
        raise ShaderError(
            f"The shader's local size is {size}, but {adapter.name} allows 1 to "
            f"{limits.group_size}, and {limits.group_invocations} invocations in all. "
            "Make it smaller."
        )
    images = sum(isinstance(item, Image) for item in objects)
    largest = max(
        (item._storage.resource.size for item in objects if not isinstance(item, Image)), default=0
    )
    for what, given, most in (
        ("bytes of shared memory", shader.shared_bytes, limits.shared_memory),
        ("bytes of push constants", shader.push.size if shader.push else 0, limits.push_bytes),
        ("tensors", len(objects) - images, limits.bound_buffers),
        ("images", images, limits.bound_images),
        ("bytes in one tensor", largest, limits.buffer_range),
    ):
        if given > most:
            raise ShaderError(
                f"The algorithm uses {given:,} {what}, but {adapter.name} allows {most:,}. "
                "Use fewer, or split the work."
            )


def group_counts(workgroup: Iterable[int] | None, default: int, adapter: Adapter) -> list[int]:
    given = [] if workgroup is None else listed(workgroup, "the workgroup")
    if len(given) > 3:
        raise UsageError(f"Got {len(given)} numbers for the workgroup. Pass at most x, y and z.")
    counts = [whole_number(count, "a workgroup count") for count in (*given, 0, 0, 0)[:3]]
    origin = "" if counts[0] else ", by default one for each element of the first object"
    counts = [count or 1 for count in counts] if counts[0] else [default, 1, 1]
    limit = adapter.limits.group_count
    if any(count > most for count, most in zip(counts, limit, strict=True)):
        raise UsageError(
            f"The dispatch has {tuple(counts)} workgroups{origin}, but {adapter.name} allows at "
            f"most {limit}. Give the shader a larger local size, or spread the groups over y and z."
        )
    return counts


def check_bindings(shader: Shader, objects: Sequence[Memory]) -> None:
    for slot in shader.slots:
        if not slot.used:
            continue
        if slot.descriptor_set:
            raise ShaderError(
                f"The shader uses descriptor set {slot.descriptor_set}, but objects are bound to "
                "set 0. Declare everything with set = 0."
            )
        if slot.kind not in ("buffer", "image"):
            raise ShaderError(
                f"Binding {slot.binding} of the shader is {slot.kind}, but only storage buffers "
                "and 2D storage images can be bound. Declare it as a `buffer` or an `image2D`."
            )
        if slot.binding >= len(objects):
            needed = 1 + max(other.binding for other in shader.slots if other.used)
            raise ShaderError(
                f"The shader uses binding {slot.binding}, but got {len(objects)} objects. "
                f"They bind in order from 0, so pass {needed}."
            )
        item = objects[slot.binding]
        if isinstance(item, Image) != (slot.kind == "image"):
            wanted = "an image" if slot.kind == "image" else "a tensor"
            raise ShaderError(
                f"Binding {slot.binding} of the shader is a storage {slot.kind}, but got {item!r}. "
                f"Pass {wanted} there."
            )
    for index, item in enumerate(objects):
        slots = [slot for slot in shader.slots if slot.used and slot.binding == index]
        if slots and not isinstance(item, Image):
            _warn_about_elements(slots, item)
    declared = 1 + max((slot.binding for slot in shader.slots), default=-1)
    if len(objects) > declared:
        # Optimisers drop bindings that a shader does not use, so this may be as intended.
        log.warning("Got %d objects for a shader with %d bindings.", len(objects), declared)


def view_format(shader: Shader, binding: int, own: Format) -> Format:
    """The format in which the shader sees an image: the one it declares, where the bytes allow."""
    slot = next((slot for slot in shader.slots if slot.used and slot.binding == binding), None)
    if slot is None or slot.texel == own:
        return own
    texel = slot.texel
    problem = (
        f"Binding {binding} of the shader is an image of "
        f"{texel.glsl if texel else min(slot.scalars)}, but got one of {own.glsl}."
    )
    if texel and texel.texel_bytes == own.texel_bytes:
        if (texel.number, own.number) not in (("UNORM", "UINT"), ("SNORM", "SINT")):
            log.warning("%s Its bytes are read as they are.", problem)
        return texel
    if {"SFLOAT": "float32", "SINT": "int32", "UINT": "uint32"}[own.number] not in slot.scalars:
        raise ShaderError(f"{problem} Declare it as {own.glsl}, or convert the data.")
    if texel:
        log.warning("%s The values are undefined on some devices.", problem)
    return own


def specialisation_bytes(shader: Shader, constants: Constants) -> tuple[bytes, ...]:
    """The bytes of each constant, from id 0."""
    values = constants.values()
    found = [value.tobytes() for value in values]
    for index, wanted in shader.constants:
        if index >= len(values):
            continue
        given, what = values[index].dtype, f"Specialisation constant {index}"
        problem = f"{what} is {wanted} in the shader, but got {given}."
        bits = 32 if wanted == "bool" else int(wanted.lstrip("floatuin"))
        if 8 * given.itemsize != bits:
            raise ShaderError(f"{problem} Pass a {bits}-bit value. {_OTHER_WIDTHS}")
        if constants.untyped:
            found[index] = _word(constants.untyped[index], wanted, what)
        elif wanted != "bool" and not _alike(given.name, wanted):
            log.warning("%s Its bits are read as they are.", problem)
    return tuple(found)


def push_bytes(shader: Shader, constants: Constants) -> bytes:
    """The bytes to push for a dispatch."""
    block, data = shader.push, constants.data
    if block is None or not block.used:
        if data and block is None:
            log.warning("Got push constants for a shader that has none. They are ignored.")
        if block is None or not data:
            return b""
    size = block.size + -block.size % 4
    # A struct's last field may be followed by padding that the block does not count.
    last = max((field[1] for field in (constants.dtype.fields or {}).values()), default=size)
    padded = last < block.size <= len(data) < size + 16
    if len(data) != size and not padded:
        raise ShaderError(
            f"The shader's push-constant block has {block.size} bytes, but got {len(data)} "
            f"({len(data) // constants.dtype.itemsize} of {constants.dtype}). "
            "Pass one value for each member, with its type."
        )
    if constants.untyped:
        words = bytearray(data)
        for at, wanted in block.numbers:
            what = f"The push constant at byte {at}"
            words[at : at + 4] = _word(constants.untyped[at // 4], wanted, what)
        return bytes(words)
    given = {value.dtype.name for value in constants.values()}
    if strange := [name for name in given if not any(_alike(name, own) for own in block.scalars)]:
        log.warning(
            "The shader's push constants are %s, but got %s. Their bits are read as they are.",
            " and ".join(sorted(block.scalars)),
            " and ".join(sorted(strange)),
        )
    return data[:size].ljust(size, b"\0")


def _word(number: float, wanted: str, what: str) -> bytes:
    """A number of a list, in the type that the shader declares."""
    problem = f"{what} is {wanted} in the shader, but got {number}."
    if wanted == "float32":
        return np.float32(number).tobytes()
    if wanted == "bool":
        return np.uint32(number != 0).tobytes()
    if wanted not in ("int32", "uint32"):
        raise ShaderError(f"{problem} {_OTHER_WIDTHS}")
    if not (number.is_integer() and -(2**31) <= number < 2**32):
        raise ShaderError(f"{problem} Pass a whole number that fits 32 bits.")
    return np.uint32(int(number) % 2**32).tobytes()


def _warn_about_elements(slots: list[Slot], item: Memory) -> None:
    binding, dtype = slots[0].binding, item.dtype
    scalars = sorted({name for slot in slots for name in slot.scalars})
    if dtype.names:
        if all(slot.stride and dtype.itemsize % slot.stride for slot in slots):
            log.warning(
                "Binding %d of the shader has elements of %d bytes, but got structs of %d. "
                "Declare it std430, with the struct that glsl_struct writes.",
                *(binding, slots[0].stride, dtype.itemsize),
            )
    # Integers under 32 bits are often packed into words on purpose.
    elif not any(
        _alike(dtype.name, name) or (dtype.kind in "iu" and dtype.itemsize < 4 and name == "uint32")
        for name in scalars
    ):
        log.warning(
            "Binding %d of the shader holds %s, but got a tensor of %s. "
            "Its bytes are read as they are.",
            *(binding, " and ".join(scalars), dtype),
        )


def _alike(given: str, wanted: str) -> bool:
    """Raw bytes can hold anything, and a change of sign leaves most values as they are."""
    return given == "uint8" or given.removeprefix("u") == wanted.removeprefix("u")
