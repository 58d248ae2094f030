"""Recording commands once, with barriers wherever they are needed, to replay many times."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from kpcore.vk.api import Handle, array, struct, vk
from kpcore.vk.buffer import Buffer
from kpcore.vk.device import Commands, Device, Queue, Resource
from kpcore.vk.hazards import Access, Hazards
from kpcore.vk.pipeline import Pipeline
from kpcore.vk.timestamps import Timestamps


class Binding(Resource):
    """A pipeline with its buffers. `writes` says which of them the kernel may change."""

    def __init__(
        self, pipeline: Pipeline, buffers: Sequence[Buffer], writes: Sequence[bool]
    ) -> None:
        device = pipeline.device
        super().__init__(device)
        self.pipeline = pipeline
        self.buffers = tuple(buffers)
        self.accesses = [
            Access(buffer.key, 0, buffer.size, written)
            for buffer, written in zip(buffers, writes, strict=True)
        ]
        storage = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
        sizes = struct("VkDescriptorPoolSize", type=storage, descriptorCount=len(buffers))
        info = struct(
            "VkDescriptorSetAllocateInfo",
            descriptorPool=self._create(
                "DescriptorPool", maxSets=1, poolSizeCount=1, pPoolSizes=sizes
            ),
            descriptorSetCount=1,
            pSetLayouts=[pipeline.set_layout],
        )
        self.sets = vk.ffi.new("VkDescriptorSet[1]")
        vk.vkAllocateDescriptorSets(device.handle, info, self.sets)
        updates = [
            struct(
                "VkWriteDescriptorSet",
                dstSet=self.sets[0],
                dstBinding=index,
                descriptorCount=1,
                descriptorType=storage,
                pBufferInfo=struct(
                    "VkDescriptorBufferInfo", buffer=buffer.handle, range=buffer.size
                ),
            )
            for index, buffer in enumerate(buffers)
        ]
        vk.vkUpdateDescriptorSets(
            device.handle, len(updates), array("VkWriteDescriptorSet", updates), 0, vk.ffi.NULL
        )


class Recording(Commands):
    """Call `begin`, then commands, then `end`.

    Its first command waits for all earlier work on the queue, and the host can read what it
    wrote once its batch has finished.
    """

    def __init__(self, device: Device, queue: Queue) -> None:
        super().__init__(device)
        self._pool = self._create("CommandPool", queueFamilyIndex=queue.family.index)
        info = struct("VkCommandBufferAllocateInfo", commandPool=self._pool, commandBufferCount=1)
        made = vk.ffi.new("VkCommandBuffer*")
        vk.vkAllocateCommandBuffers(device.handle, info, made)
        self.handle = made[0]
        self.uses = set()

    def begin(self) -> Recording:
        """Start again from nothing. No batch that holds this recording may be running."""
        vk.vkResetCommandPool(self.device.handle, self._pool, 0)
        vk.vkBeginCommandBuffer(self.handle, struct("VkCommandBufferBeginInfo"))
        self.uses = set()
        self._hazards = Hazards()
        self._stage = 0
        return self

    def dispatch(self, binding: Binding, groups: Sequence[int], push: bytes = b"") -> None:
        pipeline, point = binding.pipeline, vk.VK_PIPELINE_BIND_POINT_COMPUTE
        self.uses.update((binding, pipeline, *binding.buffers))
        self._order(vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, binding.accesses)
        vk.vkCmdBindPipeline(self.handle, point, pipeline.handle)
        vk.vkCmdBindDescriptorSets(
            self.handle, point, pipeline.layout, 0, 1, binding.sets, 0, vk.ffi.NULL
        )
        if push:
            stage = vk.VK_SHADER_STAGE_COMPUTE_BIT
            vk.vkCmdPushConstants(self.handle, pipeline.layout, stage, 0, len(push), push)
        vk.vkCmdDispatch(self.handle, *groups)

    def copy(
        self, source: Buffer, target: Buffer, size: int, source_at: int = 0, target_at: int = 0
    ) -> None:
        self.uses.update((source, target))
        read = Access(source.key, source_at, source_at + size, writes=False)
        written = Access(target.key, target_at, target_at + size, writes=True)
        self._order(vk.VK_PIPELINE_STAGE_TRANSFER_BIT, [read, written])
        region = vk.ffi.new("VkBufferCopy*", (source_at, target_at, size))
        vk.vkCmdCopyBuffer(self.handle, source.handle, target.handle, 1, region)

    def zero(self, buffer: Buffer) -> None:
        self.uses.add(buffer)
        self._order(vk.VK_PIPELINE_STAGE_TRANSFER_BIT, [Access(buffer.key, 0, buffer.size, True)])
        vk.vkCmdFillBuffer(self.handle, buffer.handle, 0, buffer.size, 0)

    def timestamp(self, timestamps: Timestamps, index: int) -> None:
        """Note the time at which all earlier commands have finished."""
        self.uses.add(timestamps)
        vk.vkCmdResetQueryPool(self.handle, timestamps.handle, index, 1)
        stage = vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT
        vk.vkCmdWriteTimestamp(self.handle, stage, timestamps.handle, index)

    def end(self) -> Recording:
        if any(isinstance(used, Buffer) and used.host_visible for used in self.uses):
            self._barrier(_any_stage(), vk.VK_PIPELINE_STAGE_HOST_BIT)
        vk.vkEndCommandBuffer(self.handle)
        return self

    def _order(self, stage: int, accesses: Sequence[Access]) -> None:
        """Make the next command wait for those it depends on.

        A barrier releases only the stage that asked for it, since holding up both is slower. So
        a command of the other stage gets a barrier of its own, against all earlier work.
        """
        if stage != self._stage:
            self._stage = stage
            self._barrier(_any_stage(), stage)
            self._hazards.clear()
        if self._hazards.needs_barrier(accesses):
            self._barrier(stage, stage)

    def _barrier(self, before: int, after: int) -> None:
        memory, null = _memory_barrier(before, after), vk.ffi.NULL
        vk.vkCmdPipelineBarrier(self.handle, before, after, 0, 1, memory, 0, null, 0, null)


def _any_stage() -> int:
    return int(vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | vk.VK_PIPELINE_STAGE_TRANSFER_BIT)


@functools.cache
def _memory_barrier(before: int, after: int) -> Handle:
    reads_and_writes = {
        vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT: (
            vk.VK_ACCESS_SHADER_READ_BIT,
            vk.VK_ACCESS_SHADER_WRITE_BIT,
        ),
        vk.VK_PIPELINE_STAGE_TRANSFER_BIT: (
            vk.VK_ACCESS_TRANSFER_READ_BIT,
            vk.VK_ACCESS_TRANSFER_WRITE_BIT,
        ),
        vk.VK_PIPELINE_STAGE_HOST_BIT: (vk.VK_ACCESS_HOST_READ_BIT, vk.VK_ACCESS_HOST_WRITE_BIT),
    }
    return struct(
        "VkMemoryBarrier",
        srcAccessMask=sum(bits[1] for stage, bits in reads_and_writes.items() if stage & before),
        dstAccessMask=sum(sum(bits) for stage, bits in reads_and_writes.items() if stage & after),
    )
