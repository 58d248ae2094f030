"""Storage buffers, and what they have in common with images."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpcore.errors import OutOfMemoryError
from kpcore.vk.allocator import Allocation, Memory
from kpcore.vk.api import Handle, struct, vk
from kpcore.vk.device import Device, Resource


class Allocated(Resource):
    """A resource with a range of memory behind it."""

    handle: Handle
    size: int
    allocation: Allocation

    def _allocate(self, needs: Handle, memory: Memory) -> tuple[Handle, int]:
        """Return the VkDeviceMemory and the offset to bind."""
        allocator = self.device.allocator
        # Slivers between small objects could never be used, and would slow every search.
        needs.size += -needs.size % needs.alignment
        with self.device.lock:
            try:
                allocation = allocator.allocate(needs, memory)
            except OutOfMemoryError:
                if memory is not Memory.SHARED:
                    raise
                # Many cards let the host map only 256 MiB. Host memory behaves the same.
                allocation = allocator.allocate(needs, Memory.HOST)
            self.allocation = allocation
            self._cleanups.insert(0, lambda: allocator.free(allocation))
        return allocation.block.handle, allocation.offset

    def _sharing(self) -> dict[str, Any]:
        """The fields that let every queue use an object with no transfer of ownership."""
        families = sorted({queue.family.index for queue in self.device.queues})
        if len(families) == 1:
            return {}
        return {
            "sharingMode": vk.VK_SHARING_MODE_CONCURRENT,
            "queueFamilyIndexCount": len(families),
            "pQueueFamilyIndices": families,
        }


class Buffer(Allocated):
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
            **self._sharing(),
        )
        needs = struct("VkMemoryRequirements")
        vk.vkGetBufferMemoryRequirements(device.handle, self.handle, needs)
        vk.vkBindBufferMemory(device.handle, self.handle, *self._allocate(needs, memory))

    def mapped(self) -> NDArray[np.uint8]:
        """The bytes of a host-visible buffer. They are valid only while the buffer lives."""
        with self.device.lock:
            address = self.device.allocator.map(self.allocation)
        return np.frombuffer(vk.ffi.buffer(address, self.size), np.uint8)

    def descriptor(self) -> dict[str, Handle]:
        info = struct("VkDescriptorBufferInfo", buffer=self.handle, range=self.size)
        return {"pBufferInfo": info}


class Pin(Resource):
    """Keeps a buffer's mapped bytes valid past its destruction and the device's closing."""

    outlasts_close = True

    def __init__(self, buffer: Buffer) -> None:
        super().__init__(buffer.device)
        allocator, allocation = self.device.allocator, buffer.allocation
        with self.device.lock:
            allocator.share(allocation)
            self._cleanups.append(lambda: allocator.free(allocation))
