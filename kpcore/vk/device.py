"""A logical device, and the one place that decides when its objects may be freed.

An object dies when it is destroyed or its last reference goes. That can happen on any thread, in
the middle of any call, so dying only joins a queue. `Device.collect` frees the dead at safe
points, once no running batch uses them. Order between queues is decided here too, in `Batch`.
"""

from __future__ import annotations

import itertools
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from kpcore.errors import DeviceError, DeviceLostError, InputError
from kpcore.vk import api, matrices
from kpcore.vk.adapter import PIPELINE_ROBUSTNESS, SUBGROUP_CONTROL, Adapter, QueueFamily
from kpcore.vk.allocator import Allocator
from kpcore.vk.api import Handle, struct, vk

FOREVER = 2**64 - 1
POLLING_SECONDS = 2e-3
SOFTWARE_POLLING_SECONDS = 200e-6
"""Such a driver needs the core that polls."""


@dataclass(frozen=True)
class Queue:
    handle: Handle
    family: QueueFamily


class Device:
    def __init__(
        self, adapter: Adapter, handle: Handle, queues: Sequence[Queue], borrowed: bool = False
    ) -> None:
        self.adapter = adapter
        self.handle = handle
        self.queues = tuple(queues)
        self.borrowed = borrowed
        """Whether the VkDevice is someone else's to destroy."""
        self.allocator = Allocator(handle, adapter)
        self.lock = threading.RLock()
        """Guards the queues, the fences, the allocator and the tables below."""
        self.lost = False
        self.closed = False
        self.destructions = 0
        self.running: set[Batch] = set()
        self._keys = itertools.count()
        self._cleanups: dict[int, list[Callable[[], None]]] = {}
        self._dead: deque[int] = deque()
        self._lasting: set[int] = set()
        self._closing = threading.Lock()

    @classmethod
    def open(cls, adapter: Adapter, with_matrices: bool = False) -> Device:
        """Open one compute queue that yields to rendering as far as the driver allows."""
        families = [family for family in adapter.families if family.compute]
        family = min(families, key=lambda family: family.graphics)
        low_priority = "VK_EXT_global_priority" in adapter.extensions
        try:
            handle = _create_device(adapter, family, with_matrices, low_priority)
        except DeviceError:
            if not low_priority:
                raise
            handle = _create_device(adapter, family, with_matrices, low_priority=False)
        queue = vk.ffi.new("VkQueue*")
        vk.vkGetDeviceQueue(handle, family.index, 0, queue)
        return cls(adapter, handle, [Queue(queue[0], family)])

    @property
    def object_count(self) -> int:
        return len(self._cleanups)

    def register(
        self, resource: Resource
    ) -> tuple[int, list[Callable[[], None]], Callable[[], Any]]:
        """Return a new resource's key, its list of clean-ups, and the function that ends it."""
        self.collect()
        with self.lock:
            if self.closed:
                raise DeviceError("This device is closed. Open a new one.")
            key = next(self._keys)
            cleanups = self._cleanups[key] = []
            if resource.outlasts_close:
                self._lasting.add(key)
        end = weakref.finalize(resource, self._note_death, key)
        end.atexit = False
        return key, cleanups, end

    def collect(self) -> None:
        """Free the dead objects that no running batch uses."""
        with self.lock:
            if self.closed:
                return
            self.running -= {batch for batch in self.running if batch.has_finished()}
            for _ in range(len(self._dead)):
                key = self._dead.popleft()
                if any(key in batch.keys for batch in self.running):
                    self._dead.append(key)
                else:
                    self._free(key)

    def wait_idle(self) -> None:
        with self.lock:
            for batch in list(self.running):
                if not batch.has_finished():
                    batch.wait()
            self.running.clear()

    def wait_for_writers(self, resource: Resource) -> None:
        with self.lock:
            for batch in list(self.running):
                if resource.key in batch.written and not batch.has_finished():
                    batch.wait()

    def close(self) -> None:
        """Wait for all work, then free every object. The device goes with the last of them."""
        with self.lock:
            if self.closed:
                return
            self.wait_idle()
            for key in reversed(list(self._cleanups)):
                if key not in self._lasting:
                    self._free(key)
            self.destructions += 1
            self.closed = True
        self._note_death(-1)

    def _note_death(self, key: int) -> None:
        self._dead.append(key)
        # A closed device has no more safe points, and no other calls that this could disturb.
        while self.closed and self._dead and self._closing.acquire(blocking=False):
            while self._dead:
                self._free(self._dead.popleft())
            self.allocator.trim()
            if not self._cleanups:
                if not self.borrowed:
                    vk.vkDestroyDevice(self.handle, vk.ffi.NULL)
                return  # Still holding the lock, so that this happens once.
            self._closing.release()

    def _free(self, key: int) -> None:
        self._lasting.discard(key)
        for cleanup in reversed(self._cleanups.pop(key, ())):
            cleanup()


class Resource:
    """Owns Vulkan objects of one device. A constructor that fails part-way leaks nothing."""

    outlasts_close = False

    def __init__(self, device: Device) -> None:
        self.device = device
        self.alive = True
        self.key, self._cleanups, self._end = device.register(self)

    def destroy(self) -> None:
        """End this object. Work that is already running with it finishes first."""
        with self.device.lock:
            self.alive = False
            self.device.destructions += 1
            self._end()
            self.device.collect()

    def _create(self, kind: str, **fields: Any) -> Handle:
        return self._own(kind, api.create(kind, self.device.handle, **fields))

    def _own(self, kind: str, handle: Handle) -> Handle:
        device = self.device.handle
        self._cleanups.append(lambda: api.destroy(kind, device, handle))
        return handle


class Commands(Resource):
    """A command buffer, and every resource that it needs to stay alive."""

    handle: Handle
    uses: set[Resource]
    written: set[int]
    """The keys of the resources that it may change."""


class Batch(Resource):
    """Command buffers that go to a queue together, any number of times, behind one fence.

    A batch runs after the running batches of other queues that it shares written memory with.
    """

    def __init__(self, device: Device, queue: Queue) -> None:
        super().__init__(device)
        self._queue = queue
        self._fence = self._create("Fence")
        self._fences = api.array("VkFence", [self._fence])
        self._semaphores: list[Handle] = []
        self._has_neighbours = len(device.queues) > 1
        self.load([])

    def load(self, commands: Sequence[Commands]) -> None:
        """Choose what the next start submits."""
        self._uses = {resource for item in commands for resource in (item, *item.uses)}
        self.keys = {self.key, *(resource.key for resource in self._uses)}
        self.written = {key for item in commands for key in item.written}
        self._checked_at = -1
        self._info = struct(
            "VkSubmitInfo",
            commandBufferCount=len(commands),
            pCommandBuffers=[item.handle for item in commands],
        )

    def start(self) -> None:
        device = self.device
        with device.lock:
            if self._checked_at != device.destructions:
                if device.closed or not all(item.alive for item in (self, *self._uses)):
                    raise InputError("These commands use a destroyed object. Record them again.")
                self._checked_at = device.destructions
            try:
                if self._has_neighbours:
                    self._follow_other_queues()
                vk.vkResetFences(device.handle, 1, self._fences)
                vk.vkQueueSubmit(self._queue.handle, 1, self._info, self._fence)
            except DeviceLostError:
                device.lost = True
                raise
            device.running.add(self)

    def wait(self, nanoseconds: int = FOREVER) -> bool:
        """Wait with the GIL released. False means that the time ran out and the work goes on."""
        device = self.device
        try:
            if vk.vkWaitForFences(device.handle, 1, self._fences, 1, nanoseconds):
                return False
        except DeviceLostError:
            device.lost = True
            raise
        with device.lock:
            device.running.discard(self)
        return True

    def wait_eagerly(self) -> None:
        """Poll for a moment first. Waking a sleeping thread takes up to a millisecond."""
        is_software = self.device.adapter.kind == "software"
        until = time.perf_counter() + (SOFTWARE_POLLING_SECONDS if is_software else POLLING_SECONDS)
        while not (finished := self.has_finished()) and time.perf_counter() < until:
            pass
        if finished and not self.device.lost:
            with self.device.lock:
                self.device.running.discard(self)
        else:
            self.wait()

    def has_finished(self) -> bool:
        try:
            return not vk.vkGetFenceStatus(self.device.handle, self._fence)
        except DeviceLostError:
            self.device.lost = True
            return True
        except DeviceError:
            return False  # The driver could not tell, so what the batch uses must stay.

    def _follow_other_queues(self) -> None:
        # An empty submission signals once all before it on its queue is done. So only batches
        # that really clash pay for a semaphore, and the host never waits.
        ahead = {
            id(other._queue): other._queue
            for other in self.device.running
            if other._queue is not self._queue
            and not (other.written.isdisjoint(self.keys) and self.written.isdisjoint(other.keys))
        }
        while len(self._semaphores) < len(ahead):
            self._semaphores.append(self._create("Semaphore"))
        for queue, semaphore in zip(ahead.values(), self._semaphores, strict=False):
            signal = struct("VkSubmitInfo", signalSemaphoreCount=1, pSignalSemaphores=[semaphore])
            vk.vkQueueSubmit(queue.handle, 1, signal, vk.ffi.NULL)
        self._info.waitSemaphoreCount = len(ahead)
        if ahead:
            stages = [vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT] * len(ahead)
            self._waits = api.array("VkSemaphore", self._semaphores), api.array("uint32_t", stages)
            self._info.pWaitSemaphores, self._info.pWaitDstStageMask = self._waits


def _create_device(
    adapter: Adapter, family: QueueFamily, with_matrices: bool, low_priority: bool
) -> Handle:
    # A driver that offers the portability subset demands that it be enabled.
    extensions = list(adapter.extensions & {"VK_KHR_portability_subset"})
    priority = features = None
    if low_priority:
        extensions.append("VK_EXT_global_priority")
        priority = struct(
            "VkDeviceQueueGlobalPriorityCreateInfoKHR",
            globalPriority=vk.VK_QUEUE_GLOBAL_PRIORITY_LOW_KHR,
        )
    if adapter.limits.subgroup_size:
        extensions.append(SUBGROUP_CONTROL)
        features = struct("VkPhysicalDeviceSubgroupSizeControlFeatures", computeFullSubgroups=1)
    if PIPELINE_ROBUSTNESS in adapter.extensions:
        extensions.append(PIPELINE_ROBUSTNESS)
        kind = "VkPhysicalDevicePipelineRobustnessFeaturesEXT"
        features = struct(kind, pNext=features, pipelineRobustness=1)
    if with_matrices:
        extensions += matrices.EXTENSIONS
        features = matrices.features(features)
    queue = struct(
        "VkDeviceQueueCreateInfo",
        pNext=priority,
        queueFamilyIndex=family.index,
        queueCount=1,
        pQueuePriorities=[0.0],
    )
    return api.create(
        "Device",
        adapter.handle,
        pNext=features,
        queueCreateInfoCount=1,
        pQueueCreateInfos=queue,
        enabledExtensionCount=len(extensions),
        ppEnabledExtensionNames=extensions,
    )
