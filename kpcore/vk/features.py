"""What users' shaders may need from a device, and which SPIR-V capabilities that unlocks."""

from __future__ import annotations

from dataclasses import dataclass

from kpcore.errors import ShaderError
from kpcore.vk.adapter import Adapter
from kpcore.vk.api import Handle, struct, vk
from kpcore.vk.reflect import Shader

# Feature structures, each with the extension that brings it, or None if Vulkan 1.1 has it.
_STRUCTURES = {
    "16BitStorageFeatures": None,
    "VariablePointersFeatures": None,
    "8BitStorageFeatures": "VK_KHR_8bit_storage",
    "ShaderFloat16Int8Features": "VK_KHR_shader_float16_int8",
    "ShaderAtomicInt64Features": "VK_KHR_shader_atomic_int64",
    "ShaderAtomicFloatFeaturesEXT": "VK_EXT_shader_atomic_float",
    "ShaderSubgroupExtendedTypesFeatures": "VK_KHR_shader_subgroup_extended_types",
    "ShaderIntegerDotProductFeatures": "VK_KHR_shader_integer_dot_product",
    "ShaderClockFeaturesKHR": "VK_KHR_shader_clock",
    "ScalarBlockLayoutFeatures": "VK_EXT_scalar_block_layout",
    "VulkanMemoryModelFeatures": "VK_KHR_vulkan_memory_model",
    "Maintenance4Features": "VK_KHR_maintenance4",
    "CooperativeMatrixFeaturesKHR": "VK_KHR_cooperative_matrix",
}
# Validation layers that are still common reject these, so they are enabled only on request.
_ON_REQUEST = {"VK_KHR_cooperative_matrix"}
_CORE = (
    # Buffers share blocks of memory, so a write out of bounds would otherwise hit a neighbour.
    "robustBufferAccess",
    "shaderFloat64",
    "shaderInt64",
    "shaderInt16",
    "shaderStorageImageExtendedFormats",
    "shaderStorageImageReadWithoutFormat",
    "shaderStorageImageWriteWithoutFormat",
)
_ALWAYS = {0, 1, 50, 51, 4437}  # Matrix, Shader, ImageQuery, DerivativeControl, DeviceGroup
_NEEDS_FEATURE = {
    9: ("Float16", "shaderFloat16"),
    10: ("Float64", "shaderFloat64"),
    11: ("Int64", "shaderInt64"),
    12: ("Int64Atomics", "shaderBufferInt64Atomics"),
    22: ("Int16", "shaderInt16"),
    39: ("Int8", "shaderInt8"),
    49: ("StorageImageExtendedFormats", "shaderStorageImageExtendedFormats"),
    55: ("StorageImageReadWithoutFormat", "shaderStorageImageReadWithoutFormat"),
    56: ("StorageImageWriteWithoutFormat", "shaderStorageImageWriteWithoutFormat"),
    4433: ("StorageBuffer16BitAccess", "storageBuffer16BitAccess"),
    4434: ("UniformAndStorageBuffer16BitAccess", "uniformAndStorageBuffer16BitAccess"),
    4435: ("StoragePushConstant16", "storagePushConstant16"),
    4441: ("VariablePointersStorageBuffer", "variablePointersStorageBuffer"),
    4442: ("VariablePointers", "variablePointers"),
    4448: ("StorageBuffer8BitAccess", "storageBuffer8BitAccess"),
    4449: ("UniformAndStorageBuffer8BitAccess", "uniformAndStorageBuffer8BitAccess"),
    4450: ("StoragePushConstant8", "storagePushConstant8"),
    5055: ("ShaderClockKHR", "shaderSubgroupClock"),
    5345: ("VulkanMemoryModel", "vulkanMemoryModel"),
    5346: ("VulkanMemoryModelDeviceScope", "vulkanMemoryModelDeviceScope"),
    5347: ("PhysicalStorageBufferAddresses", "bufferDeviceAddress"),
    6016: ("DotProductInputAll", "shaderIntegerDotProduct"),
    6017: ("DotProductInput4x8Bit", "shaderIntegerDotProduct"),
    6018: ("DotProductInput4x8BitPacked", "shaderIntegerDotProduct"),
    6019: ("DotProduct", "shaderIntegerDotProduct"),
    6022: ("CooperativeMatrixKHR", "cooperativeMatrix"),
    6033: ("AtomicFloat32AddEXT", "shaderBufferFloat32AtomicAdd"),
    6034: ("AtomicFloat64AddEXT", "shaderBufferFloat64AtomicAdd"),
}
# Capabilities 61 to 68, which are in the order of VkSubgroupFeatureFlagBits.
_SUBGROUP = ("", "Vote", "Arithmetic", "Ballot", "Shuffle", "ShuffleRelative", "Clustered", "Quad")
_NEWEST_SPIRV = {1: (1, 3), 2: (1, 5), 3: (1, 6)}


@dataclass(frozen=True)
class Enabled:
    """What a logical device was made with."""

    features: frozenset[str]
    extensions: frozenset[str]
    minor_version: int


def offered_features(adapter: Adapter, desired: set[str]) -> tuple[Handle, set[str], set[str]]:
    """Return a chain that enables every shader feature on offer, their names, and extensions."""
    chain, links, extensions = None, [], set()
    offered = adapter.extensions - (_ON_REQUEST - desired)
    for name, extension in _STRUCTURES.items():
        if extension is None or extension in offered:
            chain = struct(f"VkPhysicalDevice{name}", pNext=chain)
            links.append(chain)
            if extension:
                extensions.add(extension)
    head = struct("VkPhysicalDeviceFeatures2", pNext=chain)
    vk.vkGetPhysicalDeviceFeatures2(adapter.handle, head)
    for name in set(dir(head.features)) - set(_CORE):
        setattr(head.features, name, 0)
    names = {name for link in (head.features, *links) for name in dir(link) if getattr(link, name)}
    return head, names - {"sType", "pNext"}, extensions


def require_support(shader: Shader, adapter: Adapter, enabled: Enabled) -> None:
    newest = _NEWEST_SPIRV[min(enabled.minor_version, 3)]
    if shader.version > newest:
        raise ShaderError(
            "The shader is SPIR-V {}.{}, but {} takes at most {}.{}. ".format(
                *shader.version, adapter.name, *newest
            )
            + "Compile it for Vulkan 1.1."
        )
    # For capabilities that are not listed here, asking for the extension is the user's word.
    vouched = any(
        name.replace("SPV_", "VK_", 1) in enabled.extensions - set(_STRUCTURES.values())
        for name in shader.extensions
    )
    for capability in sorted(shader.capabilities - _ALWAYS):
        if capability in _NEEDS_FEATURE:
            name, needed = _NEEDS_FEATURE[capability]
            supported = needed in enabled.features
        elif 0 <= (bit := capability - 61) < len(_SUBGROUP):
            name, needed = f"GroupNonUniform{_SUBGROUP[bit]}", "those subgroup operations"
            supported = bool(adapter.limits.subgroup_operations >> bit & 1)
        else:
            name, needed, supported = f"number {capability}", "what it takes", vouched
        if not supported:
            raise ShaderError(
                f"The shader needs the capability {name}, but {adapter.name} does not have "
                f"{needed} enabled. Write the shader without it, use a device that has it, or "
                "name its extension in desired_extensions."
            )
