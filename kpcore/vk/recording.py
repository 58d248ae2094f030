"""Recording commands once, with barriers wherever they are needed, to replay many times."""

from __future__ import annotations

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator, Sequence

from kpcore.vk.api import Handle, array, struct, vk
from kpcore.vk.buffer import Buffer
from kpcore.vk.device import Commands, Device, Queue, Resource
from kpcore.vk.hazards import Access, Hazards
from kpcore.vk.image import Image, ImageView, whole_image
from kpcore.vk.instance import is_validating
from kpcore.vk.pipeline import Pipeline
from kpcore.vk.timestamps import Timestamps


class Binding(Resource):
    """A pipeline with its buffers and images. `writes` says which the kernel may change.

    `ranges` narrows that, for the buffers it names, to the bytes that the kernel touches.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        buffers: Sequence[Buffer | ImageView],
        writes: Sequence[bool],
        ranges: Sequence[Access] = (),
    ) -> None:
        device = pipeline.device
        super().__init__(device)
        self.pipeline = pipeline
        self.buffers = tuple(buffers)
        self.memories = [item.image if isinstance(item, ImageView) else item for item in buffers]
        # The layer sees only whole bindings, and would report hazards that are not there.
        ranges = () if is_validating() else ranges
        narrowed = {access.resource for access in ranges}
        self.accesses = [
            Access(memory.key, 0, memory.size, written)
            for memory, written in zip(self.memories, writes, strict=True)
            if memory.key not in narrowed
        ] + list(ranges)
        types = [pipeline.spec.descriptor_type(index) for index in range(len(buffers))]
        # A pool may not be empty, even for a kernel that binds nothing.
        counts = Counter(types or [vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER])
        sizes = [
            struct("VkDescriptorPoolSize", type=kind, descriptorCount=count)
            for kind, count in counts.items()
        ]
        info = struct(
            "VkDescriptorSetAllocateInfo",
            descriptorPool=self._create(
                "DescriptorPool", maxSets=1, poolSizeCount=len(sizes), pPoolSizes=sizes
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
                descriptorType=types[index],
                **item.descriptor(),
            )
            for index, item in enumerate(buffers)
        ]
        if updates:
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
        self.uses, self.written = set(), set()

    def begin(self) -> Recording:
        """Start again from nothing. No batch that holds this recording may be running."""
        vk.vkResetCommandPool(self.device.handle, self._pool, 0)
        vk.vkBeginCommandBuffer(self.handle, struct("VkCommandBufferBeginInfo"))
        self.uses, self.written = set(), set()
        self._hazards = Hazards()
        self._stage = 0
        return self

    def dispatch(self, binding: Binding, groups: Sequence[int], push: bytes = b"") -> None:
        pipeline, point = binding.pipeline, vk.VK_PIPELINE_BIND_POINT_COMPUTE
        self.uses.update((binding, pipeline, *binding.buffers, *binding.memories))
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

    def copy_whole(self, source: Buffer | Image, target: Buffer | Image) -> None:
        """Copy between objects of one size. An image's texels are packed row by row."""
        if isinstance(source, Buffer) and isinstance(target, Buffer):
            return self.copy(source, target, min(source.size, target.size))
        self.uses.update((source, target))
        # Changing an image's layout writes to it, even if the copy only reads.
        read = Access(source.key, 0, source.size, writes=isinstance(source, Image))
        written = Access(target.key, 0, target.size, writes=True)
        self._order(vk.VK_PIPELINE_STAGE_TRANSFER_BIT, [read, written])
        giving = vk.VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL
        taking = vk.VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL
        commands, old, new = self.handle, source.handle, target.handle
        with self._in_layout(source, giving), self._in_layout(target, taking):
            if isinstance(source, Image) and isinstance(target, Image):
                vk.vkCmdCopyImage(commands, old, giving, new, taking, 1, source.image_region())
            elif isinstance(source, Image):
                vk.vkCmdCopyImageToBuffer(commands, old, giving, new, 1, source.buffer_region())
            elif isinstance(target, Image):
                vk.vkCmdCopyBufferToImage(commands, old, new, taking, 1, target.buffer_region())

    def zero(self, buffer: Buffer | Image) -> None:
        """Fill with zeros. An image needs this before any other use, for its layout."""
        self.uses.add(buffer)
        self._order(vk.VK_PIPELINE_STAGE_TRANSFER_BIT, [Access(buffer.key, 0, buffer.size, True)])
        if isinstance(buffer, Buffer):
            vk.vkCmdFillBuffer(self.handle, buffer.handle, 0, buffer.size, 0)
            return
        taking, black = vk.VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL, vk.ffi.new("VkClearColorValue*")
        with self._in_layout(buffer, taking):
            vk.vkCmdClearColorImage(self.handle, buffer.handle, taking, black, 1, whole_image())

    def barrier(self) -> None:
        """Make the next command wait for all earlier ones, whatever they touch."""
        self._stage = 0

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

    @contextlib.contextmanager
    def _in_layout(self, memory: Buffer | Image, layout: int) -> Iterator[None]:
        """Lend an image to a transfer. Between commands it is always in the general layout."""
        if isinstance(memory, Buffer):
            yield
            return
        general = vk.VK_IMAGE_LAYOUT_GENERAL
        # A transfer into an image replaces all of it, so what it held need not be kept.
        kept = layout == vk.VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL
        self._change_layout(memory, general if kept else vk.VK_IMAGE_LAYOUT_UNDEFINED, layout)
        yield
        self._change_layout(memory, layout, general)

    def _change_layout(self, image: Image, old: int, new: int) -> None:
        stage, null = vk.VK_PIPELINE_STAGE_TRANSFER_BIT, vk.ffi.NULL
        barrier = image.layout_barrier(old, new)
        vk.vkCmdPipelineBarrier(self.handle, stage, stage, 0, 0, null, 0, null, 1, barrier)

    def _order(self, stage: int, accesses: Sequence[Access]) -> None:
        """Make the next command wait for those it depends on.

        A barrier releases only the stage that asked for it, since holding up both is slower. So
        a command of the other stage gets a barrier of its own, against all earlier work.
        """
        self.written.update(access.resource for access in accesses if access.writes)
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
