import random
from dataclasses import replace

import numpy as np
import pytest
from support import fail_vulkan

from kpcore.errors import InputError, OutOfMemoryError
from kpcore.vk.allocator import FreeList, Memory
from kpcore.vk.buffer import Buffer
from kpcore.vk.device import Batch
from kpcore.vk.stream import STAGING_BYTES, Stream


def test_free_list_ranges_are_aligned_disjoint_and_merge_again():
    chance, free, taken = random.Random(0), FreeList(1 << 16), {}
    for _ in range(3000):
        if taken and chance.random() < 0.45:
            offset = chance.choice(list(taken))
            free.give_back(offset, taken.pop(offset))
            continue
        size, alignment = chance.randint(1, 900), 1 << chance.randint(0, 8)
        offset = free.take(size, alignment)
        if offset is not None:
            assert offset % alignment == 0
            assert offset + size <= free.size
            assert all(offset + size <= at or at + other <= offset for at, other in taken.items())
            taken[offset] = size
    assert len(taken) > 50
    for offset, size in taken.items():
        free.give_back(offset, size)
    assert free.take(free.size, 1) == 0


def test_many_buffers_share_few_allocations_and_give_them_back(device):
    buffers = [Buffer(device, 4096) for _ in range(5000)]
    assert device.allocator.block_count <= 4
    del buffers
    device.collect()
    assert (device.allocator.used_bytes, device.object_count) == (0, 0)
    assert device.allocator.block_count == 1


def test_transfers_larger_than_staging_arrive_whole_at_an_offset(device):
    data = np.random.default_rng(0).integers(0, 256, 2 * STAGING_BYTES + 13, np.uint8)
    stream, buffer, back = Stream(device), Buffer(device, len(data) + 7), np.zeros_like(data)
    stream.upload(buffer, 7, data)
    stream.download(buffer, 7, back)
    assert np.array_equal(back, data)
    assert stream.busy_seconds > 0


def test_a_buffer_destroyed_in_flight_is_freed_only_after_its_fence(device, monkeypatch):
    stream, buffer = Stream(device), Buffer(device, 1 << 20)
    recording = stream.record()
    recording.zero(buffer)
    batch = Batch(device, device.queues[0])
    batch.load([recording.end()])
    used = device.allocator.used_bytes
    with monkeypatch.context() as slow_device:
        slow_device.setattr(batch, "has_finished", lambda: False)
        batch.start()
        buffer.destroy()
        assert device.allocator.used_bytes == used
    assert batch.wait()
    device.collect()
    assert device.allocator.used_bytes == used - buffer.size
    with pytest.raises(InputError, match="destroyed"):
        batch.start()


@pytest.mark.parametrize("function", ["vkCreateBuffer", "vkAllocateMemory", "vkBindBufferMemory"])
def test_running_out_of_memory_leaks_nothing_and_the_device_goes_on(device, monkeypatch, function):
    with monkeypatch.context() as faulty:
        fail_vulkan(faulty, function, "VK_ERROR_OUT_OF_DEVICE_MEMORY")
        with pytest.raises(OutOfMemoryError, match=function):
            Buffer(device, 1024)
    device.collect()
    assert (device.allocator.used_bytes, device.object_count) == (0, 0)
    assert Buffer(device, 1024).size == device.allocator.used_bytes


def test_a_full_device_gets_a_block_of_just_the_size_needed(device, monkeypatch):
    fail_vulkan(monkeypatch, "vkAllocateMemory", "VK_ERROR_OUT_OF_DEVICE_MEMORY", times=1)
    kept = [Buffer(device, 1024), Buffer(device, 1024)]
    assert device.allocator.block_count == len(kept)


@pytest.mark.parametrize("expected_seconds", [0, 1e-3, 4e-3, 60])
def test_work_is_done_when_run_returns_however_wrong_its_expected_time(device, expected_seconds):
    device.adapter = replace(device.adapter, kind="discrete")
    stream, size = Stream(device), 64 << 20
    source, target = (Buffer(device, size, Memory.HOST) for _ in range(2))
    source.mapped()[:], target.mapped()[:] = 7, 0
    recording = stream.record()
    recording.copy(source, target, size)
    stream.run([recording.end()], expected_seconds)
    assert target.mapped()[-1] == 7
    assert not device.running
