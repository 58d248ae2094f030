"""Blocking, timed work on one queue: replaying recordings, and transfers through staging."""

from __future__ import annotations

import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kpcore.vk.allocator import Memory
from kpcore.vk.buffer import Buffer
from kpcore.vk.device import Batch, Device
from kpcore.vk.recording import Recording
from kpcore.vk.timestamps import Timestamps

STAGING_BYTES = 4 << 20
# In seconds. A long wait wakes this much ahead of the end that it expects.
BRIEF, LONG, LEAD = 100e-6, 4e-3, 1.5e-3


class Stream:
    """One thread at a time may use a stream. A device can have any number of them."""

    def __init__(self, device: Device, largest_transfer: int = STAGING_BYTES) -> None:
        self.device = device
        self.busy_seconds = 0.0
        """How long the device has worked for this stream, by its own clock if it has one."""
        self._queue = device.queues[0]
        self._batch = Batch(device, self._queue)
        self._staging = Buffer(device, min(largest_transfer, STAGING_BYTES), Memory.HOST)
        self._staged = self._staging.mapped()
        self._transfer = Recording(device, self._queue)
        self._clock = Timestamps(device, 2) if self._queue.family.timestamp_bits else None
        self._before, self._after = self._read_clock(0), self._read_clock(1)

    def record(self) -> Recording:
        return Recording(self.device, self._queue).begin()

    def batch(self, recordings: Sequence[Recording]) -> Batch:
        """For the caller to start and wait for. It is not timed, which saves microseconds."""
        batch = Batch(self.device, self._queue)
        batch.load(recordings)
        return batch

    def run(self, recordings: Sequence[Recording], expected_seconds: float = 0.0) -> None:
        """Submit the recordings together, and wait."""
        self._batch.load([self._before, *recordings, self._after])
        began = time.perf_counter()
        self._batch.start()
        self._wait(expected_seconds)
        if self._clock is None:
            self.busy_seconds += time.perf_counter() - began
        else:
            start, end = self._clock.read(2)
            ticks = (end - start) % (1 << self._queue.family.timestamp_bits)
            self.busy_seconds += ticks * self.device.adapter.limits.timestamp_seconds

    def upload(self, buffer: Buffer, offset: int, data: NDArray[np.uint8]) -> None:
        for start in range(0, len(data), self._staging.size):
            piece = data[start : start + self._staging.size]
            self._staged[: len(piece)] = piece
            self._transfer.begin().copy(self._staging, buffer, len(piece), 0, offset + start)
            self.run([self._transfer.end()])

    def download(self, buffer: Buffer, offset: int, data: NDArray[np.uint8]) -> None:
        for start in range(0, len(data), self._staging.size):
            piece = data[start : start + self._staging.size]
            self._transfer.begin().copy(buffer, self._staging, len(piece), offset + start, 0)
            self.run([self._transfer.end()])
            piece[:] = self._staged[: len(piece)]

    def _wait(self, expected_seconds: float) -> None:
        """Sleep through a game's slices, which leaves it the core. Poll for the end of the rest."""
        if self.device.adapter.kind == "software" or BRIEF < expected_seconds < LONG:
            self._batch.wait()
        elif expected_seconds <= BRIEF or not self._batch.wait(
            int(1e9 * (expected_seconds - LEAD))
        ):
            self._batch.wait_eagerly()

    def _read_clock(self, index: int) -> Recording:
        recording = self.record()
        if self._clock is not None:
            recording.timestamp(self._clock, index)
        return recording.end()
