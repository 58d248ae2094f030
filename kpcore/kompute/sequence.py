"""Operations that are recorded once and run any number of times."""

from __future__ import annotations

import threading
from typing import Self

from kpcore.errors import DeviceError, DeviceLostError, InputError, UsageError
from kpcore.kompute.arguments import whole_number
from kpcore.kompute.commands import Commands
from kpcore.kompute.context import Context, Owned
from kpcore.kompute.operations import OpBase
from kpcore.kompute.recorded import RecordedOps
from kpcore.vk.device import FOREVER, Batch
from kpcore.vk.recording import Recording
from kpcore.vk.timestamps import Timestamps

MOST_TIMESTAMPS = 1 << 20


class Sequence(Owned):
    """Make one with `Manager.sequence`. It keeps what it recorded alive."""

    _noun = "sequence"

    def __init__(self, context: Context, queue_index: int, total_timestamps: int) -> None:
        device = context.device
        if whole_number(queue_index, "queue_index") >= len(device.queues):
            raise UsageError(
                f"Got queue_index {queue_index}, but the manager has {len(device.queues)} queues. "
                "Ask for more with Manager(family_queue_indices=[...])."
            )
        self._queue = device.queues[int(queue_index)]
        self._clock = None
        if timestamps := whole_number(total_timestamps, "total_timestamps"):
            if timestamps > MOST_TIMESTAMPS:
                raise UsageError(
                    f"Got {timestamps} for total_timestamps. Pass the number of operations, at "
                    f"most {MOST_TIMESTAMPS:,}."
                )
            if not self._queue.family.timestamp_bits:
                raise DeviceError(
                    f"This queue of {device.adapter.name} has no timestamps. "
                    "Leave total_timestamps at 0."
                )
            self._clock = Timestamps(device, timestamps + 1)
        self._recording = Recording(device, self._queue)
        self._batch = Batch(device, self._queue)
        self._lock = threading.RLock()
        self._entries: list[tuple[OpBase, Commands]] = []
        self._recorded: RecordedOps | None = None
        self._open = self._running = self._replayable = self._timed = False
        super().__init__(context)

    def record(self, op: OpBase) -> Self:
        """Add an operation. As in Kompute, the first one after an evaluation starts afresh."""
        with self._lock:
            entry = self._prepare(op, len(self._entries) if self._open else 0)
            if not self._open:
                self._reset([], recording=True)
            self._entries.append(entry)
            self._recorded = None
        return self

    def eval(self, op: OpBase | None = None) -> Self:
        """Run what was recorded, or `op` in its place, and wait."""
        with self._lock:
            self._start(op)
            self._finish(FOREVER)
        return self

    def eval_async(self, op: OpBase | None = None) -> Self:
        """Start what was recorded, or `op` in its place. Call `eval_await` for the results."""
        with self._lock:
            self._start(op)
        return self

    def eval_await(self, nanoseconds: int | None = None) -> Self:
        """Wait for the run to end. If the time runs out first, `is_running()` stays true."""
        limit = FOREVER if nanoseconds is None else whole_number(nanoseconds, "the nanoseconds")
        # Another thread that waits holds the lock, and must not stretch this wait.
        if self._lock.acquire(timeout=-1 if limit > 10**15 else limit / 1e9):
            try:
                self._require_usable()
                if self._running:
                    self._finish(min(limit, FOREVER))
            finally:
                self._lock.release()
        return self

    def is_recording(self) -> bool:
        """Whether operations were recorded since the last evaluation."""
        return self._open

    def is_running(self) -> bool:
        """Whether a run was started and has not been waited for."""
        return self._running

    def clear(self) -> None:
        """Drop the recorded operations."""
        with self._lock:
            self._require_idle()
            self._reset([], recording=False)

    def rerecord(self) -> None:
        """Call every operation's `record` again, to pick up what changed in it."""
        with self._lock:
            self._require_idle()
            entries = [self._prepare(op, at) for at, (op, _) in enumerate(self._entries)]
            self._reset(entries, recording=bool(entries))

    def get_timestamps(self) -> list[int]:
        """The device's clock, in ticks, at the start of the last run and after each operation."""
        with self._lock:
            self._require_idle()
            if self._clock is None:
                raise UsageError(
                    "This sequence takes no timestamps. Make it with total_timestamps set to "
                    "its number of operations."
                )
            if not self._timed:
                raise UsageError("These operations have not run yet. Call eval() first.")
            valid = (1 << self._queue.family.timestamp_bits) - 1
            return [ticks & valid for ticks in self._clock.read(len(self._entries) + 1)]

    def destroy(self) -> None:
        """Wait for a run that is under way, then free the sequence."""
        with self._lock:
            try:
                if self._running:
                    self._finish(FOREVER)
            except DeviceLostError:
                pass  # There are no results to deliver, and all can still be freed.
            finally:
                super().destroy()

    def _prepare(self, op: OpBase, position: int) -> tuple[OpBase, Commands]:
        self._require_idle()
        if not isinstance(op, OpBase):
            raise UsageError(f"Got {op!r} for an operation. Pass one such as OpSyncDevice([t]).")
        if self._clock is not None and position + 1 >= self._clock.count:
            raise UsageError(
                f"This is operation {position + 1}, but the sequence has timestamps for "
                f"{self._clock.count - 1}. Make it with a larger total_timestamps."
            )
        commands = Commands(self._context)
        op.record(commands)
        return op, commands

    def _reset(self, entries: list[tuple[OpBase, Commands]], recording: bool) -> None:
        if self._recorded is not None:
            self._batch.load([])
            self._recording.uses.clear()
        self._entries, self._open, self._recorded = entries, recording, None
        self._replayable = self._timed = False

    def _start(self, op: OpBase | None) -> None:
        if op is not None:
            self._reset([self._prepare(op, 0)], recording=True)
        recorded = self._recorded
        if self._running or recorded is None:
            self._require_idle()
            with self._context.device.lock:
                recorded = self._recorded = RecordedOps(self._entries, self._recording, self._clock)
        for step in recorded.before:
            step()
        try:
            if self._replayable:
                self._batch.start()
            else:
                self._start_first(recorded)
        except InputError:
            recorded.require_usable()  # This can name the object, which the batch cannot.
            raise
        self._running = True

    def _start_first(self, recorded: RecordedOps) -> None:
        """Start a run that may be the first use of some memory, which is then zeroed first."""
        device = self._context.device
        with device.lock:
            recorded.require_usable()
            blank = [storage for storage in recorded.storages if storage.blank]
            recordings = [self._recording]
            if blank:
                zeroing = Recording(device, self._queue).begin()
                for storage in blank:
                    zeroing.zero(storage.resource)
                recordings.insert(0, zeroing.end())
            self._batch.load(recordings)
            self._batch.start()
            for storage in blank:
                storage.blank = False
        self._open, self._replayable, self._timed = False, not blank, True

    def _finish(self, nanoseconds: int) -> None:
        try:
            finished = self._batch.wait(nanoseconds)
        except DeviceLostError:
            self._running = False
            raise
        if finished:
            self._running = False
            for step in self._recorded.after if self._recorded else ():
                step()

    def _require_idle(self) -> None:
        self._require_usable()
        if self._running:
            raise UsageError(
                "This sequence is still running. Call eval_await() first, or use another sequence."
            )

    def _release(self) -> None:
        self._running = False
        for resource in (self._batch, self._recording, self._clock):
            if resource is not None:
                resource.destroy()
        self._reset([], recording=False)
