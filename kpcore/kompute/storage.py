"""The device and host memory behind one tensor or image."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpcore.kompute.enums import MemoryTypes
from kpcore.vk.allocator import Memory
from kpcore.vk.buffer import Buffer, Pin
from kpcore.vk.device import Device
from kpcore.vk.image import Format, Image


class Storage:
    def __init__(
        self,
        device: Device,
        data: NDArray[Any],
        memory_type: MemoryTypes,
        picture: tuple[int, int, Format] | None,
    ) -> None:
        padded = data.nbytes + -data.nbytes % 4  # Shaders and fills work in whole words.
        direct = memory_type in (MemoryTypes.host, MemoryTypes.deviceAndHost)
        self.resource: Buffer | Image
        """What shaders see."""
        self.host: Buffer | None = None
        """What the host sees. It may be the resource itself."""
        if direct and picture is None:
            memory = Memory.SHARED if memory_type is MemoryTypes.deviceAndHost else Memory.HOST
            self.resource = self.host = Buffer(device, padded, memory)
        else:
            self.resource = Image(device, *picture) if picture else Buffer(device, padded)
            if memory_type is not MemoryTypes.storage:
                self.host = Buffer(device, padded, Memory.HOST)
        self.staged = memory_type is MemoryTypes.device
        self.self_syncing = direct and picture is not None
        """Few devices let shaders use mappable images, so sequences copy these unasked."""
        self.blank = self.resource is not self.host
        """Whether the resource still holds what an earlier object left in its memory."""
        self.writers: weakref.WeakSet[object] = weakref.WeakSet()
        """On a borrowed device, the runs whose results `bytes` has yet to receive."""
        self.bytes: NDArray[np.uint8] | None = None
        """What `data()` shows."""
        self.keeper: object = None
        """Whoever holds this keeps `bytes` valid."""
        if self.host is None:
            return
        mapped = self.host.mapped()
        mapped[data.nbytes :] = 0
        self._mapped = mapped[: data.nbytes]
        if device.borrowed:
            # The device's owner may destroy it under a live view, so views get plain memory.
            self.keeper = self.bytes = np.zeros(data.nbytes, np.uint8)
        else:
            self.keeper, self.bytes = Pin(self.host), self._mapped
        if data.dtype.names:  # Assigning structs skips their padding.
            self.bytes[:] = 0
        self.bytes.view(data.dtype).reshape(data.shape)[...] = data

    def push(self) -> None:
        """On a borrowed device, hand over what the host wrote, unless newer results wait there."""
        if self.bytes is not None and not self.writers:
            self._mapped[:] = self.bytes

    def pull(self) -> None:
        """On a borrowed device, show the host what the device wrote."""
        if self.bytes is not None:
            self.bytes[:] = self._mapped

    def release(self) -> None:
        self.bytes = self.keeper = None
        self.resource.destroy()
        if self.host is not None:
            self.host.destroy()
