"""A sequence's operations, turned into one recording and the host's work around each run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from kpcore.kompute.commands import Commands
from kpcore.kompute.memory import Memory
from kpcore.kompute.operations import OpBase
from kpcore.kompute.storage import Storage
from kpcore.vk.device import Device
from kpcore.vk.recording import Recording
from kpcore.vk.timestamps import Timestamps


class RecordedOps:
    """Make it while holding the device's lock, so that no object is destroyed meanwhile."""

    def __init__(
        self,
        entries: Sequence[tuple[OpBase, Commands]],
        recording: Recording,
        clock: Timestamps | None,
    ) -> None:
        lists = [commands for _, commands in entries]
        self.used = list(dict.fromkeys(item for commands in lists for item in commands._used))
        self.require_usable()
        self.storages = [item._storage for item in self.used if isinstance(item, Memory)]
        self._encode(lists, recording, clock)
        self.before = _overridden(entries, "pre_eval")
        self.after: list[Callable[[], None]] = []
        if recording.device.borrowed:
            self._shadow(recording)
        for target, source in _host_copies(lists):
            self.after.append(partial(_copy_on_host, recording.device, source, target))
        self.after += _overridden(entries, "post_eval")

    def require_usable(self) -> None:
        for item in self.used:
            item._require_usable()

    def _encode(
        self, lists: list[Commands], recording: Recording, clock: Timestamps | None
    ) -> None:
        syncing = [(item, item.host) for item in self.storages if item.self_syncing and item.host]
        written = {storage for commands in lists for storage in commands._written}
        recording.begin()
        for storage, host in syncing:
            recording.copy_whole(host, storage.resource)
        if clock is not None:
            recording.timestamp(clock, 0)
        for index, commands in enumerate(lists, start=1):
            for method, *arguments in commands._steps:
                method(recording, *arguments)
            if clock is not None:
                recording.timestamp(clock, index)
        for storage, host in syncing:
            if storage in written:
                recording.copy_whole(storage.resource, host)
        recording.end()

    def _shadow(self, recording: Recording) -> None:
        """On a borrowed device `data()` is plain memory, which each run must copy to and from."""
        touched = [item for item in self.storages if item.host in recording.uses]
        changed = [item for item in touched if item.host and item.host.key in recording.written]
        self.before.append(partial(_push, recording.device, touched, changed, recording))
        self.after.append(partial(_pull, recording.device, changed, recording))


def _overridden(entries: Sequence[tuple[OpBase, Commands]], step: str) -> list[Callable[[], None]]:
    """Leaving out the steps that do nothing keeps a replay's cost apart from its length."""
    steps = [getattr(op, step) for op, _ in entries]
    return [item for item in steps if getattr(item, "__func__", None) is not getattr(OpBase, step)]


def _host_copies(lists: list[Commands]) -> list[tuple[Storage, Storage]]:
    """Each target and source of OpCopy, less the targets that the device refreshes later."""
    copies: list[tuple[Storage, Storage]] = []
    for commands in lists:
        for source, target in commands._host_updates:
            if source is None:
                copies = [copy for copy in copies if copy[0] is not target]
            else:
                copies.append((target, source))
    return copies


def _copy_on_host(device: Device, source: Storage, target: Storage) -> None:
    with device.lock:
        old, new, _keepers = source.bytes, target.bytes, (source.keeper, target.keeper)
    if old is not None and new is not None:
        new[:] = old


def _push(device: Device, touched: list[Storage], changed: list[Storage], run: object) -> None:
    with device.lock:
        for storage in changed:  # In case its last submission failed.
            storage.writers.discard(run)
        for storage in touched:
            storage.push()
        for storage in changed:
            storage.writers.add(run)


def _pull(device: Device, changed: list[Storage], run: object) -> None:
    with device.lock:
        for storage in changed:
            storage.writers.discard(run)
            storage.pull()
