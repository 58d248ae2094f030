"""The process's Vulkan instance, with the validation layer when `KPCORE_VALIDATE=1`."""

from __future__ import annotations

import functools
import logging
import os
import sys
import threading
from collections.abc import Callable

from kpcore.errors import DeviceError
from kpcore.vk.api import Handle, checked, listed, struct, text, vk

VULKAN_1_1 = 1 << 22 | 1 << 12
VULKAN_1_3 = 1 << 22 | 3 << 12
"""The newest version that users' shaders may be built for. kpcore itself needs only 1.1."""
VALIDATION_LAYER = "VK_LAYER_KHRONOS_validation"

validation_log = logging.getLogger("kpcore.validation")
_lock = threading.Lock()


def shared_instance() -> Handle:
    """The instance, made on first use and kept until the process ends."""
    vk.require_own()
    with _lock:
        return _create_instance()


def after_fork(function: Callable[[], object]) -> None:
    """Have it called in each process that is forked from this one. Windows cannot fork."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=function)


@functools.cache
def _create_instance() -> Handle:
    offered = listed(
        "VkExtensionProperties", vk.vkEnumerateInstanceExtensionProperties, vk.ffi.NULL
    )
    extensions, layers, flags, features = [], [], 0, None
    # Without this, the loader hides drivers that run on another API, such as MoltenVK.
    if "VK_KHR_portability_enumeration" in {text(item.extensionName) for item in offered}:
        extensions.append("VK_KHR_portability_enumeration")
        flags = vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR
    if is_validating():
        features = _validation_features()
        layers.append(VALIDATION_LAYER)
        extensions += ["VK_EXT_debug_utils", "VK_EXT_validation_features"]
    info = struct(
        "VkInstanceCreateInfo",
        pNext=features,
        flags=flags,
        pApplicationInfo=struct("VkApplicationInfo", pEngineName="kpcore", apiVersion=VULKAN_1_3),
        enabledLayerCount=len(layers),
        ppEnabledLayerNames=layers,
        enabledExtensionCount=len(extensions),
        ppEnabledExtensionNames=extensions,
    )
    instance = vk.ffi.new("VkInstance*")
    vk.vkCreateInstance(info, vk.ffi.NULL, instance)
    after_fork(vk.disown)
    if layers:
        _log_validation_messages(instance[0])
    return instance[0]


def is_validating() -> bool:
    return os.environ.get("KPCORE_VALIDATE") == "1"


def _validation_features() -> Handle:
    layers = listed("VkLayerProperties", vk.vkEnumerateInstanceLayerProperties)
    if VALIDATION_LAYER not in {text(layer.layerName) for layer in layers}:
        raise DeviceError(
            f"KPCORE_VALIDATE is 1, but {VALIDATION_LAYER} is not installed. "
            "Install the Vulkan validation layers, or unset KPCORE_VALIDATE."
        )
    return struct(
        "VkValidationFeaturesEXT",
        enabledValidationFeatureCount=1,
        pEnabledValidationFeatures=[vk.VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT],
    )


@functools.cache  # The layer calls it for as long as the process lives.
def _message_callback() -> Handle:
    def log(_severity: int, _kind: int, data: Handle, _user: Handle) -> int:
        validation_log.error("Vulkan validation: %s", text(data.pMessage))
        return 0

    return vk.ffi.callback("PFN_vkDebugUtilsMessengerCallbackEXT", log)


def _log_validation_messages(instance: Handle) -> None:
    name = "vkCreateDebugUtilsMessengerEXT"
    address = vk.vkGetInstanceProcAddr(instance, name.encode())
    info = struct(
        "VkDebugUtilsMessengerCreateInfoEXT",
        messageSeverity=vk.VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT
        | vk.VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        messageType=vk.VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT
        | vk.VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
        pfnUserCallback=_message_callback(),
    )
    create = checked(name, vk.ffi.cast(f"PFN_{name}", address))
    create(instance, info, vk.ffi.NULL, vk.ffi.new("VkDebugUtilsMessengerEXT*"))
