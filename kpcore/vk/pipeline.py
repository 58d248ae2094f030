"""Compute pipelines, cached in memory and on disk."""

from __future__ import annotations

import itertools
import os
import threading
from collections import OrderedDict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from kpcore.files import cache_folder, read_cached, write_cached
from kpcore.vk.adapter import PIPELINE_ROBUSTNESS
from kpcore.vk.api import Handle, struct, vk
from kpcore.vk.device import Device, Resource

MOST_KEPT = 256
COMPILING_THREADS = min((os.cpu_count() or 1) - 2, 12)
"""Two cores are left to a game's main and render threads."""
LARGEST_FILE = 32 << 20


@dataclass(frozen=True)
class PipelineSpec:
    spirv: bytes
    bindings: int
    push_bytes: int = 0
    constants: tuple[bytes, ...] = ()
    """The value of each specialisation constant, from id 0."""
    full_subgroups: bool = False
    images: frozenset[int] = frozenset()
    """The bindings that are storage images. The rest are storage buffers."""
    entry: str = "main"
    stays_in_bounds: bool = False
    """If so, the driver is told that it need not check. NVIDIA's does by default, at a cost of up
    to a tenth of a kernel's time. It is only for a device that `Device.open` made."""

    def descriptor_type(self, binding: int) -> int:
        if binding in self.images:
            return int(vk.VK_DESCRIPTOR_TYPE_STORAGE_IMAGE)
        return int(vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER)


class Pipeline(Resource):
    def __init__(self, device: Device, spec: PipelineSpec, driver_cache: Handle) -> None:
        super().__init__(device)
        self.spec = spec
        compute = vk.VK_SHADER_STAGE_COMPUTE_BIT
        bindings = [
            struct(
                "VkDescriptorSetLayoutBinding",
                binding=index,
                descriptorType=spec.descriptor_type(index),
                descriptorCount=1,
                stageFlags=compute,
            )
            for index in range(spec.bindings)
        ]
        self.set_layout = self._create(
            "DescriptorSetLayout", bindingCount=len(bindings), pBindings=bindings
        )
        self.layout = self._create(
            "PipelineLayout",
            setLayoutCount=1,
            pSetLayouts=[self.set_layout],
            pushConstantRangeCount=int(spec.push_bytes > 0),
            pPushConstantRanges=struct(
                "VkPushConstantRange", stageFlags=compute, size=spec.push_bytes
            ),
        )
        code = vk.ffi.from_buffer("uint32_t[]", spec.spirv)
        full = vk.VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
        stage = struct(
            "VkPipelineShaderStageCreateInfo",
            flags=full if spec.full_subgroups else 0,
            stage=compute,
            module=self._create("ShaderModule", codeSize=len(spec.spirv), pCode=code),
            pName=spec.entry,
            pSpecializationInfo=_specialization(spec.constants),
        )
        unchecked = None
        if spec.stays_in_bounds and PIPELINE_ROBUSTNESS in device.adapter.extensions:
            off = vk.VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_DISABLED_EXT
            unchecked = struct("VkPipelineRobustnessCreateInfoEXT", storageBuffers=off)
        info = struct(
            "VkComputePipelineCreateInfo", pNext=unchecked, stage=stage, layout=self.layout
        )
        made = vk.ffi.new("VkPipeline*")
        vk.vkCreateComputePipelines(device.handle, driver_cache, 1, info, vk.ffi.NULL, made)
        self.handle = self._own("Pipeline", made[0])


class PipelineCache(Resource):
    """Keeps recent pipelines, and the driver's compiled code from one run to the next."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._lock = threading.Lock()
        self._recent: OrderedDict[PipelineSpec, Pipeline] = OrderedDict()
        self.path = cache_folder() / f"pipelines-{device.adapter.driver_identity}.bin"
        stored = read_cached(self.path)
        self._stored = stored if len(stored) <= LARGEST_FILE else b""
        self._compiled = False
        self._handle = self._create(
            "PipelineCache", initialDataSize=len(self._stored), pInitialData=self._stored or None
        )

    def get(self, spec: PipelineSpec) -> Pipeline:
        with self._lock:
            pipeline = self._recent.get(spec)
        if pipeline is None:  # Compiling can take a second, and other threads need not wait.
            pipeline = Pipeline(self.device, spec, self._handle)
            self._compiled = True
        with self._lock:
            self._recent[spec] = pipeline
            self._recent.move_to_end(spec)
            if len(self._recent) > MOST_KEPT:
                self._recent.popitem(last=False)
        return pipeline

    def get_all(self, specs: Iterable[PipelineSpec]) -> dict[PipelineSpec, Pipeline]:
        """Like `get`. With cores to spare, those that are new compile side by side."""
        # The largest takes longest, so it must not be left until last.
        wanted = sorted(dict.fromkeys(specs), key=lambda spec: -len(spec.spirv))
        threads = min(COMPILING_THREADS, sum(spec not in self._recent for spec in wanted))
        if threads < 2:
            return {spec: self.get(spec) for spec in wanted}
        with ThreadPoolExecutor(threads, "kpcore-compile") as pool:
            return dict(zip(wanted, pool.map(self.get, wanted), strict=True))

    def save(self) -> None:
        """Store what was compiled, for the next run."""
        if not self._compiled:
            return
        self._compiled = False
        size = vk.ffi.new("size_t*")
        vk.vkGetPipelineCacheData(self.device.handle, self._handle, size, vk.ffi.NULL)
        data = vk.ffi.new("char[]", size[0])
        vk.vkGetPipelineCacheData(self.device.handle, self._handle, size, data)
        content = vk.ffi.unpack(data, size[0])
        if content != self._stored:
            self._stored = content
            write_cached(self.path, content)


def _specialization(constants: tuple[bytes, ...]) -> Handle | None:
    if not constants:
        return None
    offsets = itertools.accumulate(map(len, constants), initial=0)
    entries = [
        struct("VkSpecializationMapEntry", constantID=index, offset=offset, size=len(value))
        for index, (value, offset) in enumerate(zip(constants, offsets, strict=False))
    ]
    data = b"".join(constants)
    return struct(
        "VkSpecializationInfo",
        mapEntryCount=len(entries),
        pMapEntries=entries,
        dataSize=len(data),
        pData=data,
    )
