"""Suballocation. Vulkan guarantees only 4,096 allocations, and each one is slow."""

from __future__ import annotations

import bisect
import enum
from collections import Counter, defaultdict
from dataclasses import dataclass

from kpcore.errors import DeviceError, OutOfMemoryError
from kpcore.vk.adapter import Adapter
from kpcore.vk.api import Handle, struct, vk

SMALLEST_BLOCK = 4 << 20
LARGEST_BLOCK = 64 << 20

# VkMemoryPropertyFlagBits
_LOCAL, _VISIBLE, _COHERENT, _CACHED = 1, 2, 4, 8


class Memory(enum.Enum):
    """Where memory lives: the properties it must have, and those it should have."""

    DEVICE = (0, _LOCAL)
    # Reading uncached memory from the CPU is many times slower.
    HOST = (_VISIBLE | _COHERENT, _CACHED)
    SHARED = (_VISIBLE | _COHERENT, _LOCAL)


class FreeList:
    """The unused ranges of one block, in address order."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._ranges = [(0, size)]

    @property
    def unused(self) -> bool:
        return self._ranges == [(0, self.size)]

    def take(self, size: int, alignment: int) -> int | None:
        """Return the first offset with room, or None."""
        for index, (start, end) in enumerate(self._ranges):
            offset = -(-start // alignment) * alignment
            if offset + size <= end:
                rest = [(start, offset), (offset + size, end)]
                self._ranges[index : index + 1] = [(a, b) for a, b in rest if a < b]
                return offset
        return None

    def give_back(self, offset: int, size: int) -> None:
        start, end = offset, offset + size
        index = bisect.bisect(self._ranges, (start, end))
        if index < len(self._ranges) and self._ranges[index][0] == end:
            end = self._ranges.pop(index)[1]
        if index and self._ranges[index - 1][1] == start:
            index -= 1
            start = self._ranges.pop(index)[0]
        self._ranges.insert(index, (start, end))


@dataclass(eq=False)
class Block:
    handle: Handle
    memory_type: int
    free: FreeList
    mapping: Handle | None = None


@dataclass(frozen=True)
class Allocation:
    block: Block
    offset: int
    size: int


class Allocator:
    """Hands out ranges of a few large blocks. The caller holds the device's lock."""

    def __init__(self, device: Handle, adapter: Adapter) -> None:
        self._device = device
        self._adapter = adapter
        self._pools: defaultdict[int, list[Block]] = defaultdict(list)
        self._shares: Counter[Allocation] = Counter()
        self.used_bytes = 0

    @property
    def block_count(self) -> int:
        return sum(len(pool) for pool in self._pools.values())

    def allocate(self, needs: Handle, memory: Memory) -> Allocation:
        """Find room for a VkMemoryRequirements."""
        memory_type = self._choose_type(needs.memoryTypeBits, memory)
        for block in self._pools[memory_type]:
            offset = block.free.take(needs.size, needs.alignment)
            if offset is not None:
                break
        else:
            block, offset = self._grow(memory_type, needs.size), 0
            block.free.take(needs.size, needs.alignment)
        self.used_bytes += needs.size
        return Allocation(block, offset, needs.size)

    def map(self, allocation: Allocation) -> Handle:
        """The host address of an allocation. Its block stays mapped from then on."""
        block = allocation.block
        if block.mapping is None:
            address = vk.ffi.new("void**")
            vk.vkMapMemory(self._device, block.handle, 0, block.free.size, 0, address)
            block.mapping = vk.ffi.cast("char*", address[0])
        return block.mapping + allocation.offset

    def share(self, allocation: Allocation) -> None:
        """Add an owner, so that it takes one more `free` to give the range back."""
        self._shares[allocation] += 1

    def free(self, allocation: Allocation) -> None:
        if others := self._shares.pop(allocation, 0):
            if others > 1:
                self._shares[allocation] = others - 1
            return
        block = allocation.block
        block.free.give_back(allocation.offset, allocation.size)
        self.used_bytes -= allocation.size
        if block.free.unused:
            # One spare block stays, so that making and dropping a buffer in a loop is cheap.
            spares = sum(other.free.unused for other in self._pools[block.memory_type])
            if spares > 1 or block.free.size > LARGEST_BLOCK:
                self._release(block)

    def trim(self) -> None:
        """Give every unused block back to the driver."""
        for pool in self._pools.values():
            for block in [block for block in pool if block.free.unused]:
                self._release(block)

    def _choose_type(self, allowed: int, memory: Memory) -> int:
        required, preferred = memory.value
        types = self._adapter.memory_types
        fitting = [
            index
            for index, flags in enumerate(types)
            if allowed >> index & 1 and flags & required == required
        ]
        if not fitting:
            raise DeviceError(f"{self._adapter.name} has no {memory.name.lower()} memory for this.")
        # Drivers list plainer and faster types first, and max() keeps the first of equals.
        return max(fitting, key=lambda index: (types[index] & preferred).bit_count())

    def _grow(self, memory_type: int, size: int) -> Block:
        if size > self._adapter.limits.allocation_size:
            raise OutOfMemoryError(
                f"{size:,} bytes were asked for at once, but {self._adapter.name} allocates at "
                f"most {self._adapter.limits.allocation_size:,}. Split the data."
            )
        pool = self._pools[memory_type]
        roomy = max(size, min(SMALLEST_BLOCK << len(pool), LARGEST_BLOCK))
        try:
            block = self._new_block(memory_type, roomy)
        except OutOfMemoryError:
            self.trim()
            block = self._new_block(memory_type, size)
        pool.append(block)
        return block

    def _new_block(self, memory_type: int, size: int) -> Block:
        info = struct("VkMemoryAllocateInfo", allocationSize=size, memoryTypeIndex=memory_type)
        made = vk.ffi.new("VkDeviceMemory*")
        vk.vkAllocateMemory(self._device, info, vk.ffi.NULL, made)
        return Block(made[0], memory_type, FreeList(size))

    def _release(self, block: Block) -> None:
        self._pools[block.memory_type].remove(block)
        vk.vkFreeMemory(self._device, block.handle, vk.ffi.NULL)
