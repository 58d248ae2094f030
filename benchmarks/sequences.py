"""What a Sequence adds to bare Vulkan: replaying a tiny one, and uploading a large tensor.

Each figure is the median of runs that alternate with its baseline, so both see the same load.
"""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Callable, Sequence

import numpy as np

import kpcore as kp
from benchmarks import timing
from kpcore.vk.allocator import Memory
from kpcore.vk.api import Handle, create, destroy, struct, vk
from kpcore.vk.buffer import Buffer
from kpcore.vk.device import FOREVER, Device
from kpcore.vk.recording import Recording

MOST_REPLAY_COST = 1.15
LEAST_UPLOAD_RATE = 0.8


def bare_submission(device: Device, commands: Handle, fence: Handle) -> Callable[[], None]:
    """The least that Python can do to run a command buffer: three unchecked calls."""
    reset, submit, wait = vk.lib.vkResetFences, vk.lib.vkQueueSubmit, vk.lib.vkWaitForFences
    handle, queue = device.handle, device.queues[0].handle
    fences = vk.ffi.new("VkFence[]", [fence])
    info = struct("VkSubmitInfo", commandBufferCount=1, pCommandBuffers=[commands])

    def run() -> None:
        reset(handle, 1, fences)
        submit(queue, 1, info, fence)
        wait(handle, 1, fences, 1, FOREVER)

    return run


def medians(runs: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    turns = [[timing.seconds_of(run) for run in runs] for _ in range(rounds)]
    return [statistics.median(own) for own in zip(*turns, strict=True)]


def time_replay(manager: kp.Manager, fence: Handle, rounds: int) -> list[float]:
    """Upload, dispatch and read back three numbers. The baseline submits the same commands."""
    left, right, product = (manager.tensor(data) for data in ([1, 2, 3], [4, 5, 6], [0, 0, 0]))
    sequence = manager.sequence().record(kp.OpSyncDevice([left, right]))
    sequence.record(kp.OpMult([left, right, product])).record(kp.OpSyncLocal([product])).eval()
    bare = bare_submission(manager._context.device, sequence._recording.handle, fence)
    runs: list[Callable[[], object]] = [sequence.eval, bare]
    for run in runs:
        left.data()[:] += 1
        run()
        np.testing.assert_array_equal(product.data(), left.data() * right.data())
    return medians(runs, rounds)


def time_upload(manager: kp.Manager, fence: Handle, size: int, rounds: int) -> list[float]:
    """The baseline is a lone vkCmdCopyBuffer from mapped memory, with no barrier."""
    device = manager._context.device
    data = np.arange(size // 4, dtype=np.uint32)
    tensor = manager.tensor_t(data)
    sequence = manager.sequence().record(kp.OpSyncDevice([tensor])).eval()
    tensor.data()[:] = 0
    manager.sequence().eval(kp.OpSyncLocal([tensor]))
    np.testing.assert_array_equal(tensor.data(), data)

    source, target = Buffer(device, size, Memory.HOST), manager.tensor_t(np.zeros_like(data))
    source.mapped()[:] = data.view(np.uint8)
    read_back = manager.sequence().eval(kp.OpSyncLocal([target]))
    copy = Recording(device, device.queues[0]).begin()
    region = vk.ffi.new("VkBufferCopy*", (0, 0, size))
    vk.vkCmdCopyBuffer(copy.handle, source.handle, target._storage.resource.handle, 1, region)
    bare = bare_submission(device, copy.end().handle, fence)
    bare()
    read_back.eval()
    np.testing.assert_array_equal(target.data(), data)
    return medians([sequence.eval, bare], rounds)


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="bench sequences", description=__doc__)
    parser.add_argument("--device", type=int, default=0, help="its place in list_devices()")
    parser.add_argument("--replays", type=int, default=5000)
    parser.add_argument("--uploads", type=int, default=20)
    parser.add_argument("--mebibytes", type=int, default=256, help="the size of an upload")
    options = parser.parse_args(arguments)
    size = options.mebibytes << 20
    with kp.Manager(options.device) as manager:
        device = manager._context.device
        fence = create("Fence", device.handle)
        try:
            replay, bare_replay = time_replay(manager, fence, options.replays)
            upload, bare_upload = time_upload(manager, fence, size, options.uploads)
        finally:
            destroy("Fence", device.handle, fence)
    cost, rate = replay / bare_replay, bare_upload / upload
    print(f"Sequences on {device.adapter.name}")
    print(
        f"  replay: {replay * 1e6:.1f} µs, bare {bare_replay * 1e6:.1f} µs, "
        f"{cost:.3f} times (target on a GPU: at most {MOST_REPLAY_COST})"
    )
    print(
        f"  upload of {options.mebibytes} MiB: {size / upload / 1e9:.1f} GB/s, "
        f"bare {size / bare_upload / 1e9:.1f} GB/s, "
        f"{rate:.0%} (target on a GPU: at least {LEAST_UPLOAD_RATE:.0%})"
    )
