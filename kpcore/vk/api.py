"""The `vulkan` binding, loaded on first use, with every result checked.

This goes through the binding's raw `lib` and `ffi`. Its Python wrappers cost about 20 µs a
structure, and let the strings of a nested structure be freed while they are still needed.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any, TypeAlias

from kpcore.errors import DeviceError, DeviceLostError, OutOfMemoryError

Handle: TypeAlias = Any
"""A cffi value: a Vulkan handle, or a pointer to a structure or an array."""

_WORD = r"(?:Float|Int)\d+|\d+Bit|[A-Z][a-z]+|[A-Z]+(?![a-z])|\d+"
_OUT_OF_MEMORY = (OutOfMemoryError, "Use less data at once, or free other GPU objects.")
_FAILURES: dict[str, tuple[type[DeviceError], str]] = {
    "VK_ERROR_OUT_OF_HOST_MEMORY": _OUT_OF_MEMORY,
    "VK_ERROR_OUT_OF_DEVICE_MEMORY": _OUT_OF_MEMORY,
    "VK_ERROR_TOO_MANY_OBJECTS": _OUT_OF_MEMORY,
    "VK_ERROR_DEVICE_LOST": (DeviceLostError, "The driver reset the GPU. Start the work again."),
    "VK_ERROR_INCOMPATIBLE_DRIVER": (
        DeviceError,
        "No Vulkan driver is installed. Install the graphics driver of your GPU.",
    ),
}


class _Binding:
    """`vk.vkName` is a function that raises on failure, and `vk.VK_NAME` a constant."""

    _is_forked = False

    def disown(self) -> None:
        """In a forked process the driver's threads are missing, so a call to it would hang."""
        self._is_forked = True
        for name in [name for name in vars(self) if name.startswith("vk")]:
            delattr(self, name)

    def require_own(self) -> None:
        if self._is_forked:
            raise DeviceError(
                "This process was forked from one that had started Vulkan, which does not survive "
                'that. Start it with multiprocessing.get_context("spawn").'
            )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            import vulkan
        except (OSError, ImportError) as error:
            raise DeviceError(
                f"The Vulkan loader could not be opened ({error}). Install the graphics driver "
                "of your GPU; on Debian and Ubuntu, also libvulkan1."
            ) from error
        if name.startswith("vk"):
            self.require_own()
            value = checked(name, getattr(vulkan.lib, name))
        else:  # The module has the macros, but it lacks some enum values and miscomputes others.
            value = getattr(vulkan.lib if hasattr(vulkan.lib, name) else vulkan, name)
        setattr(self, name, value)
        return value


vk = _Binding()


def checked(name: str, function: Handle) -> Callable[..., Any]:
    """Wrap a function that returns a VkResult so that a failure raises."""
    if vk.ffi.typeof(function).result is not vk.ffi.typeof("VkResult"):
        return function  # type: ignore[no-any-return]

    def call(*arguments: Any) -> int:
        result: int = function(*arguments)
        if result < 0:
            raise failure(name, result)
        return result

    return call


def failure(function: str, result: int) -> DeviceError:
    code = vk.ffi.typeof("VkResult").elements.get(result, f"error {result}")
    kind, cure = _FAILURES.get(code, (DeviceError, "Run `kpcore doctor` to check the driver."))
    return kind(f"{function} failed with {code}. {cure}")


def struct(type_name: str, /, **fields: Any) -> Handle:
    """Return a pointer to a new structure, which keeps alive all that it points to.

    `sType` is filled in. A field takes a string, a list or another structure where C takes one.
    """
    structure_type, field_types = _describe(type_name)
    pointer = vk.ffi.new(f"{type_name}*")
    if structure_type is not None:
        pointer.sType = structure_type
    held: list[Any] = []
    for name, value in fields.items():
        setattr(pointer, name, _convert(value, field_types[name], held))
    return vk.ffi.gc(pointer, lambda _: held)


def array(type_name: str, items: list[Any]) -> Handle:
    """Return a pointer to a new C array, which keeps its items alive."""
    held: list[Any] = []
    made = _convert(items, vk.ffi.typeof(f"{type_name}*"), held)
    # ffi.gc of the array itself would have an undefined length.
    return vk.ffi.gc(made + 0, lambda _: held)


def create(kind: str, device: Handle, **fields: Any) -> Handle:
    """Call `vkCreate<kind>` with a `Vk<kind>CreateInfo` of these fields."""
    made = vk.ffi.new(f"Vk{kind}*")
    info = struct(f"Vk{kind}CreateInfo", **fields)
    getattr(vk, f"vkCreate{kind}")(device, info, vk.ffi.NULL, made)
    return made[0]


def destroy(kind: str, device: Handle, handle: Handle) -> None:
    getattr(vk, f"vkDestroy{kind}")(device, handle, vk.ffi.NULL)


def listed(type_name: str, function: Callable[..., Any], *arguments: Any) -> Handle:
    """Return the array from a function that is called once for a count and once for the items."""
    count = vk.ffi.new("uint32_t*")
    function(*arguments, count, vk.ffi.NULL)
    items = vk.ffi.new(f"{type_name}[]", count[0])
    function(*arguments, count, items)
    return items


def text(characters: Handle) -> str:
    return str(vk.ffi.string(characters), "utf-8", "replace")


@functools.cache
def _describe(type_name: str) -> tuple[int | None, dict[str, Handle]]:
    field_types = {name: field.type for name, field in vk.ffi.typeof(type_name).fields}
    if "sType" not in field_types:
        return None, field_types
    words = re.findall(_WORD, type_name.removeprefix("Vk"))
    return getattr(vk, "VK_STRUCTURE_TYPE_" + "_".join(words).upper()), field_types


def _convert(value: Any, wanted: Handle, held: list[Any]) -> Any:
    if isinstance(value, int | float):
        return value
    if value is None:
        return vk.ffi.NULL
    if isinstance(value, str):
        value = vk.ffi.new("char[]", value.encode())
    elif isinstance(value, bytes):
        value = vk.ffi.from_buffer(value)
    elif isinstance(value, list):
        items = [_convert(item, wanted.item, held) for item in value]
        value = vk.ffi.new(vk.ffi.getctype(wanted.item, "[]"), items)
    held.append(value)
    return value[0] if wanted.kind == "struct" else value
