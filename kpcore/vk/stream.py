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

    def run(self, recordings: Sequence[Recording]) -> None:
        """Submit the recordings together, and wait."""
        self._batch.load([self._before, *recordings, self._after])
        began = time.perf_counter()
        self._batch.start()
        self._batch.wait()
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

    def _read_clock(self, index: int) -> Recording:
        recording = self.record()
        if self._clock is not None:
            recording.timestamp(self._clock, index)
        return recording.end()
