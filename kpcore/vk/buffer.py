"""Storage buffers."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kpcore.vk.allocator import Memory
from kpcore.vk.api import struct, vk
from kpcore.vk.device import Device, Resource


class Buffer(Resource):
    def __init__(self, device: Device, size: int, memory: Memory = Memory.DEVICE) -> None:
        super().__init__(device)
        self.size = size
        self.host_visible = memory is not Memory.DEVICE
        self.handle = self._create(
            "Buffer",
            size=size,
            usage=vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
            | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
            | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT,
        )
        needs = struct("VkMemoryRequirements")
        vk.vkGetBufferMemoryRequirements(device.handle, self.handle, needs)
        with device.lock:
            allocation = self._allocation = device.allocator.allocate(needs, memory)
            self._cleanups.insert(0, lambda: device.allocator.free(allocation))
        vk.vkBindBufferMemory(
            device.handle, self.handle, allocation.block.handle, allocation.offset
        )

    def mapped(self) -> NDArray[np.uint8]:
        """The bytes of a host-visible buffer. They are valid only while the buffer lives."""
        with self.device.lock:
            address = self.device.allocator.map(self._allocation)
        return np.frombuffer(vk.ffi.buffer(address, self.size), np.uint8)
