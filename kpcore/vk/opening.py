"""Devices for users' shaders: opened with chosen queues and every feature, or adopted."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Sequence

from kpcore.errors import DeviceError, UsageError
from kpcore.vk import api
from kpcore.vk.adapter import Adapter, QueueFamily, describe
from kpcore.vk.api import Handle, listed, struct, vk
from kpcore.vk.device import Device, Queue
from kpcore.vk.features import Enabled, offered_features

# A driver that offers the portability subset demands it. The other lets debugPrintfEXT load.
_WHEN_OFFERED = {"VK_KHR_portability_subset", "VK_KHR_shader_non_semantic_info"}


def open_device(
    adapter: Adapter, family_indices: Sequence[int], extensions: Sequence[str]
) -> tuple[Device, Enabled]:
    """Open one queue for each index. A family that has too few hands its queues out in turn."""
    _require_usable(adapter)
    families = [_compute_family(adapter, index) for index in family_indices]
    families = families or [next(family for family in adapter.families if family.compute)]
    features, feature_names, needed = offered_features(adapter, set(extensions))
    names = sorted(adapter.extensions & {*extensions, *needed, *_WHEN_OFFERED})
    requests = [
        struct(
            "VkDeviceQueueCreateInfo",
            queueFamilyIndex=family.index,
            queueCount=min(count, family.count),
            pQueuePriorities=[1.0] * count,
        )
        for family, count in Counter(families).items()
    ]
    handle = api.create(
        "Device",
        adapter.handle,
        pNext=features,
        queueCreateInfoCount=len(requests),
        pQueueCreateInfos=requests,
        enabledExtensionCount=len(names),
        ppEnabledExtensionNames=names,
    )
    queues = []
    for position, family in enumerate(families):
        made, turn = vk.ffi.new("VkQueue*"), families[:position].count(family)
        vk.vkGetDeviceQueue(handle, family.index, turn % family.count, made)
        queues.append(Queue(made[0], family))
    enabled = Enabled(frozenset(feature_names), frozenset(names), adapter.version >> 12 & 0x3FF)
    return Device(adapter, handle, queues), enabled


def adopt_device(
    instance: Handle, physical_device: Handle, device: Handle, queue: Handle, family_index: int
) -> Device:
    """Use a device that someone else made. Each handle is an address or a cffi pointer."""
    instance = _handle("VkInstance", instance)
    physical_device = _handle("VkPhysicalDevice", physical_device)
    if physical_device not in listed("VkPhysicalDevice", vk.vkEnumeratePhysicalDevices, instance):
        raise UsageError(
            "The physical device is not one of this instance's. Pass the one that the device "
            "was created from."
        )
    adapter = describe(instance, physical_device)
    _require_usable(adapter)
    queues = [Queue(_handle("VkQueue", queue), _compute_family(adapter, family_index))]
    return Device(adapter, _handle("VkDevice", device), queues, borrowed=True)


def _handle(kind: str, given: Handle) -> Handle:
    if isinstance(given, vk.ffi.CData):
        fits = given and vk.ffi.typeof(given).cname in (vk.ffi.typeof(kind).cname, "void *")
    else:
        fits = hasattr(given, "__index__") and (given := operator.index(given)) > 0
    if not fits:
        raise UsageError(f"Got {given!r} for a {kind}. Pass its cffi handle or its address.")
    return vk.ffi.cast(kind, given)


def _require_usable(adapter: Adapter) -> None:
    if not adapter.usable:
        raise DeviceError(
            f"{adapter.name} has Vulkan {adapter.version_text}, but 1.1 with a compute queue is "
            "needed. Update its driver, or choose another device."
        )


def _compute_family(adapter: Adapter, index: int) -> QueueFamily:
    choices = [family.index for family in adapter.families if family.compute]
    if index not in choices:
        raise UsageError(
            f"{adapter.name} has no compute queue family {index!r}. Choose from {choices}."
        )
    return adapter.families[int(index)]
