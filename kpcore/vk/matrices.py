"""Cooperative matrices: whether a device has the kind that mixed precision needs."""

from __future__ import annotations

from kpcore.errors import DeviceError
from kpcore.vk.api import Handle, checked, struct, vk

_FEATURES = {
    "VK_KHR_cooperative_matrix": ("CooperativeMatrixFeaturesKHR", "cooperativeMatrix"),
    "VK_KHR_shader_float16_int8": ("ShaderFloat16Int8Features", "shaderFloat16"),
    "VK_KHR_vulkan_memory_model": ("VulkanMemoryModelFeatures", "vulkanMemoryModel"),
}
EXTENSIONS = frozenset(_FEATURES)
SIDES = (16, 8)


def features(chain: Handle) -> Handle:
    """`chain`, behind the structures that turn the matrices on."""
    for structure, field in _FEATURES.values():
        chain = struct(f"VkPhysicalDevice{structure}", pNext=chain, **{field: 1})
    return chain


def side(instance: Handle, physical_device: Handle) -> int:
    """The side of the square float16 matrices that a subgroup sums in float32, or zero."""
    for structure, field in _FEATURES.values():
        offered = struct(f"VkPhysicalDevice{structure}")
        query = struct("VkPhysicalDeviceFeatures2", pNext=offered)
        vk.vkGetPhysicalDeviceFeatures2(physical_device, query)
        if not getattr(offered, field):
            return 0
    half, single = vk.VK_COMPONENT_TYPE_FLOAT16_KHR, vk.VK_COMPONENT_TYPE_FLOAT32_KHR
    try:
        shapes = {
            (kind.MSize, kind.NSize, kind.KSize)
            for kind in _kinds(instance, physical_device)
            if (kind.AType, kind.BType, kind.CType, kind.ResultType) == (half, half, single, single)
            and kind.scope == vk.VK_SCOPE_SUBGROUP_KHR
        }
    except DeviceError:
        return 0
    return next((length for length in SIDES if (length,) * 3 in shapes), 0)


def _kinds(instance: Handle, physical_device: Handle) -> Handle:
    name = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"
    if not (address := vk.vkGetInstanceProcAddr(instance, name.encode())):
        return []
    ask, count = checked(name, vk.ffi.cast(f"PFN_{name}", address)), vk.ffi.new("uint32_t*")
    ask(physical_device, count, vk.ffi.NULL)
    blank = {"sType": vk.VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR}
    kinds = vk.ffi.new("VkCooperativeMatrixPropertiesKHR[]", [blank] * count[0])
    ask(physical_device, count, kinds)
    return kinds
