"""Physical devices: what each one is, and what it can do."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from kpcore.vk import matrices
from kpcore.vk.api import Handle, listed, struct, text, vk
from kpcore.vk.instance import VULKAN_1_1, shared_instance

SUBGROUP_CONTROL = "VK_EXT_subgroup_size_control"
PIPELINE_ROBUSTNESS = "VK_EXT_pipeline_robustness"
_KINDS = {1: "integrated", 2: "discrete", 3: "virtual", 4: "software"}
# Only each maker's own extension tells the compute units: its structure, and the field.
_UNIT_COUNTS = {
    "VK_NV_shader_sm_builtins": ("ShaderSMBuiltinsPropertiesNV", "shaderSMCount"),
    "VK_AMD_shader_core_properties2": ("ShaderCoreProperties2AMD", "activeComputeUnitCount"),
    "VK_ARM_shader_core_builtins": ("ShaderCoreBuiltinsPropertiesARM", "shaderCoreCount"),
}


@dataclass(frozen=True)
class Limits:
    buffer_range: int
    allocation_size: int
    group_count: tuple[int, ...]
    group_size: tuple[int, ...]
    group_invocations: int
    shared_memory: int
    timestamp_seconds: float
    subgroup_size: int
    """Zero unless kernels can count on full subgroups of this size, with shuffles."""
    # The defaults are what Vulkan guarantees.
    subgroup_operations: int = 1
    """VkSubgroupFeatureFlags."""
    push_bytes: int = 128
    bound_buffers: int = 4
    bound_images: int = 4
    image_side: int = 4096
    image_granularity: int = 131072


@dataclass(frozen=True)
class QueueFamily:
    index: int
    count: int
    compute: bool
    graphics: bool
    timestamp_bits: int


@dataclass(frozen=True)
class Adapter:
    handle: Handle
    name: str
    kind: str
    """"discrete", "integrated", "virtual", "software" or "other"."""
    version: int
    driver_identity: str
    """Differs between devices or drivers whose compiled pipelines differ."""
    limits: Limits
    families: tuple[QueueFamily, ...]
    extensions: frozenset[str]
    memory_types: tuple[int, ...]
    """The property flags of each memory type."""
    memory_bytes: int
    compute_units: int
    """Zero if the driver does not say."""
    matrix_side: int
    """The side of the float16 cooperative matrices that kernels can use, or zero."""

    @property
    def version_text(self) -> str:
        return f"{self.version >> 22 & 0x7F}.{self.version >> 12 & 0x3FF}"

    @property
    def usable(self) -> bool:
        return self.version >= VULKAN_1_1 and any(family.compute for family in self.families)


@functools.cache
def adapters() -> tuple[Adapter, ...]:
    """Every physical device, in the loader's order."""
    instance = shared_instance()
    handles = listed("VkPhysicalDevice", vk.vkEnumeratePhysicalDevices, instance)
    return tuple(describe(instance, handle) for handle in handles)


def describe(instance: Handle, handle: Handle) -> Adapter:
    properties = struct("VkPhysicalDeviceProperties")
    vk.vkGetPhysicalDeviceProperties(handle, properties)
    memory = struct("VkPhysicalDeviceMemoryProperties")
    vk.vkGetPhysicalDeviceMemoryProperties(handle, memory)
    offered = listed(
        "VkExtensionProperties", vk.vkEnumerateDeviceExtensionProperties, handle, vk.ffi.NULL
    )
    extensions = frozenset(text(item.extensionName) for item in offered)
    families = listed(
        "VkQueueFamilyProperties", vk.vkGetPhysicalDeviceQueueFamilyProperties, handle
    )
    return Adapter(
        handle=handle,
        name=text(properties.deviceName),
        kind=_KINDS.get(properties.deviceType, "other"),
        version=properties.apiVersion,
        driver_identity=f"{properties.vendorID:x}-{properties.deviceID:x}-"
        f"{properties.driverVersion:x}-{bytes(properties.pipelineCacheUUID).hex()}",
        limits=_limits(handle, properties, extensions),
        families=tuple(
            QueueFamily(
                index=index,
                count=family.queueCount,
                compute=bool(family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT),
                graphics=bool(family.queueFlags & vk.VK_QUEUE_GRAPHICS_BIT),
                timestamp_bits=family.timestampValidBits,
            )
            for index, family in enumerate(families)
        ),
        extensions=extensions,
        memory_types=tuple(
            kind.propertyFlags for kind in memory.memoryTypes[0 : memory.memoryTypeCount]
        ),
        memory_bytes=max(
            heap.size
            for heap in memory.memoryHeaps[0 : memory.memoryHeapCount]
            if heap.flags & vk.VK_MEMORY_HEAP_DEVICE_LOCAL_BIT
        ),
        compute_units=_compute_units(handle, extensions),
        matrix_side=matrices.side(instance, handle) if extensions >= matrices.EXTENSIONS else 0,
    )


def _compute_units(handle: Handle, extensions: frozenset[str]) -> int:
    for extension, (structure, field) in _UNIT_COUNTS.items():
        if extension in extensions:
            found = struct(f"VkPhysicalDevice{structure}")
            query = struct("VkPhysicalDeviceProperties2", pNext=found)
            vk.vkGetPhysicalDeviceProperties2(handle, query)
            return int(getattr(found, field))
    return 0


def _limits(handle: Handle, properties: Handle, extensions: frozenset[str]) -> Limits:
    subgroups = struct("VkPhysicalDeviceSubgroupProperties")
    maintenance = struct("VkPhysicalDeviceMaintenance3Properties", pNext=subgroups)
    control = struct("VkPhysicalDeviceSubgroupSizeControlFeatures")
    if properties.apiVersion >= VULKAN_1_1:
        query = struct("VkPhysicalDeviceProperties2", pNext=maintenance)
        vk.vkGetPhysicalDeviceProperties2(handle, query)
        if SUBGROUP_CONTROL in extensions:
            vk.vkGetPhysicalDeviceFeatures2(
                handle, struct("VkPhysicalDeviceFeatures2", pNext=control)
            )
    # Some drivers run fewer lanes than the size they report, unless full subgroups are required.
    dependable = (
        control.computeFullSubgroups
        and subgroups.supportedStages & vk.VK_SHADER_STAGE_COMPUTE_BIT
        and subgroups.supportedOperations & vk.VK_SUBGROUP_FEATURE_SHUFFLE_BIT
    )
    limits = properties.limits
    return Limits(
        buffer_range=limits.maxStorageBufferRange,
        allocation_size=maintenance.maxMemoryAllocationSize,
        group_count=tuple(limits.maxComputeWorkGroupCount),
        group_size=tuple(limits.maxComputeWorkGroupSize),
        group_invocations=limits.maxComputeWorkGroupInvocations,
        shared_memory=limits.maxComputeSharedMemorySize,
        timestamp_seconds=limits.timestampPeriod * 1e-9,
        subgroup_size=subgroups.subgroupSize if dependable else 0,
        subgroup_operations=subgroups.supportedOperations,
        push_bytes=limits.maxPushConstantsSize,
        bound_buffers=limits.maxPerStageDescriptorStorageBuffers,
        bound_images=limits.maxPerStageDescriptorStorageImages,
        image_side=limits.maxImageDimension2D,
        image_granularity=limits.bufferImageGranularity,
    )
