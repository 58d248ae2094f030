"""The manager: one device, and the maker of everything on it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self

from numpy.typing import ArrayLike, NDArray

from kpcore.errors import DeviceError, UsageError
from kpcore.kompute.algorithm import Algorithm, ShaderCode
from kpcore.kompute.arguments import chosen_memory, floats, listed, typed, whole_number
from kpcore.kompute.context import Context, log
from kpcore.kompute.enums import DATA_TYPES, MemoryTypes
from kpcore.kompute.memory import Image, Memory, Tensor
from kpcore.kompute.sequence import Sequence
from kpcore.vk.adapter import Adapter, adapters
from kpcore.vk.features import Enabled
from kpcore.vk.opening import adopt_device, open_device

_IMAGE_TYPES = [name for name in DATA_TYPES if name not in ("float64", "bool")]


class Manager:
    """Opens a device by its place in `list_devices()`.

    Each entry of `family_queue_indices` gives one queue of that family, for `sequence` to choose
    from. A desired extension that the device lacks is logged and left out.
    """

    def __init__(
        self,
        device: int = 0,
        family_queue_indices: Iterable[int] = (),
        desired_extensions: Iterable[str] = (),
    ) -> None:
        found = adapters()
        if not found:
            raise DeviceError("Vulkan found no device. Install the graphics driver of your GPU.")
        if whole_number(device, "the device") >= len(found):
            choices = ", ".join(f"{index} ({item.name})" for index, item in enumerate(found))
            raise UsageError(f"There is no device {device}. Choose from {choices}.")
        adapter = found[int(device)]
        families = listed(family_queue_indices, "family_queue_indices")
        extensions = _names(desired_extensions, "desired_extensions")
        for name in extensions:
            if name not in adapter.extensions:
                log.warning("%s lacks the extension %s, so it is left out.", adapter.name, name)
        self._context = Context(*open_device(adapter, families, extensions))
        log.info("Using device %d, %s.", device, adapter.name)

    @classmethod
    def from_vulkan(
        cls,
        instance: Any,
        physical_device: Any,
        device: Any,
        queue: Any,
        queue_family_index: int,
        *,
        features: Iterable[str] = (),
        extensions: Iterable[str] = (),
    ) -> Self:
        """Work on an existing Vulkan 1.1 device, and never destroy it.

        Handles are addresses, or objects of the `vulkan` package. Vulkan cannot be asked what a
        device was made with, so name the `features`, such as "shaderFloat64", and `extensions`
        that shaders need. Destroy the manager before the device.
        """
        enabled = Enabled(
            frozenset(_names(features, "features")), frozenset(_names(extensions, "extensions")), 1
        )
        adopted = adopt_device(instance, physical_device, device, queue, queue_family_index)
        manager = cls.__new__(cls)
        manager._context = Context(adopted, enabled)
        return manager

    def tensor(
        self,
        data: ArrayLike,
        memory_type: MemoryTypes | None = None,
        *,
        tensor_type: MemoryTypes | None = None,
    ) -> Tensor:
        """A tensor with a copy of the data, converted to float32."""
        return self.tensor_t(floats(data, "a tensor"), memory_type, tensor_type=tensor_type)

    def tensor_t(
        self,
        data: ArrayLike,
        memory_type: MemoryTypes | None = None,
        *,
        tensor_type: MemoryTypes | None = None,
    ) -> Tensor:
        """A tensor with a copy of the data, in its own type: numbers or std430 structs."""
        array = typed(data, DATA_TYPES, "a tensor", structs=True)
        with self._context.making():
            return Tensor(self._context, array, chosen_memory(memory_type, tensor_type))

    def image(
        self,
        data: ArrayLike,
        width: int,
        height: int,
        num_channels: int,
        memory_type: MemoryTypes | None = None,
    ) -> Image:
        """An image with a copy of the data, row by row, converted to float32."""
        return self.image_t(floats(data, "an image"), width, height, num_channels, memory_type)

    def image_t(
        self,
        data: ArrayLike,
        width: int,
        height: int,
        num_channels: int,
        memory_type: MemoryTypes | None = None,
    ) -> Image:
        """An image with a copy of the data, row by row, in its own type."""
        array: NDArray[Any] = typed(data, _IMAGE_TYPES, "an image", structs=False)
        memory = chosen_memory(memory_type, None)
        with self._context.making():
            return Image(self._context, array, memory, width, height, num_channels)

    def algorithm(
        self,
        tensors: Iterable[Memory] = (),
        spirv: ShaderCode | None = None,
        workgroup: Iterable[int] | None = None,
        spec_consts: ArrayLike | None = None,
        push_consts: ArrayLike | None = None,
    ) -> Algorithm:
        """Bind tensors and images, in order, to a shader given as SPIR-V or GLSL.

        `workgroup` counts groups, and defaults to one for each element of the first object.
        With no objects and no shader the algorithm is blank, for an operation such as `OpMult`.
        """
        objects = listed(tensors, "the objects of the algorithm")
        with self._context.making():
            algorithm = Algorithm(self._context)
        code = b"" if spirv is None else spirv
        if objects or not (isinstance(code, bytes) and not code):
            algorithm._build(objects, code, workgroup, spec_consts, push_consts)
        return algorithm

    def sequence(self, queue_index: int = 0, total_timestamps: int = 0) -> Sequence:
        """A sequence on one of the queues, which can time up to `total_timestamps` operations."""
        with self._context.making():
            return Sequence(self._context, queue_index, total_timestamps)

    def list_devices(self) -> list[dict[str, Any]]:
        """The properties of every device, in the order that `Manager(device)` counts them."""
        return [_properties(adapter) for adapter in adapters()]

    def get_device_properties(self) -> dict[str, Any]:
        return _properties(self._context.device.adapter)

    def is_init(self) -> bool:
        """Whether it can be used: it was not destroyed, and the driver did not reset its device."""
        return not (self._context.destroyed or self._context.device.lost)

    def destroy(self) -> None:
        """Wait for running work, then free all that this manager made."""
        self._context.destroy()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()


def _names(given: Iterable[str], what: str) -> list[str]:
    names = listed(given, what)
    if not all(isinstance(name, str) for name in names):
        raise UsageError(f"Got {names!r:.80} for {what}. Pass a list of names.")
    return names


def _properties(adapter: Adapter) -> dict[str, Any]:
    families = [family for family in adapter.families if family.compute]
    return {
        "device_name": adapter.name,
        "max_work_group_count": adapter.limits.group_count,
        "max_work_group_invocations": adapter.limits.group_invocations,
        "max_work_group_size": adapter.limits.group_size,
        "timestamps_supported": all(family.timestamp_bits for family in families),
        "timestamp_period": adapter.limits.timestamp_seconds * 1e9,
        "compute_queue_families": {family.index: family.count for family in families},
    }
