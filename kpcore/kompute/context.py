"""What a manager shares with the objects it made, and how they end."""

from __future__ import annotations

import atexit
import contextlib
import logging
import threading
import weakref
from collections.abc import Iterator
from typing import Self

from kpcore.errors import DeviceError, DeviceLostError, UsageError
from kpcore.vk.device import Device
from kpcore.vk.features import Enabled
from kpcore.vk.pipeline import PipelineCache

log = logging.getLogger("kp")
_own_devices: weakref.WeakSet[Context] = weakref.WeakSet()


class Context:
    """An open device. It closes on `destroy`, or once the manager and all its objects are gone."""

    def __init__(self, device: Device, enabled: Enabled) -> None:
        self.device = device
        self.enabled = enabled
        try:
            self.pipelines = PipelineCache(device)
        except DeviceError:
            device.close()
            raise
        self.children: weakref.WeakSet[Owned] = weakref.WeakSet()
        self.destroyed = False
        self._lock = threading.RLock()
        self._close = weakref.finalize(self, _close, device, self.pipelines)
        self._close.atexit = False
        if not device.borrowed:
            _own_devices.add(self)

    @contextlib.contextmanager
    def making(self) -> Iterator[None]:
        """Keep other threads from destroying the manager while an object is made."""
        with self._lock:
            if self.destroyed:
                raise UsageError("This manager was destroyed. Make a new one.")
            yield

    def destroy(self) -> None:
        with self._lock:
            self.destroyed = True
            children = list(self.children)
        try:
            # Sequences go first: running ones still have results to deliver to the rest.
            for child in sorted(children, key=lambda child: child._noun != "sequence"):
                child.destroy()
        finally:
            # Closing happens only once, so a wait that may fail and be tried again goes first.
            with contextlib.suppress(DeviceLostError):
                self.device.wait_idle()
            self._close()


class Owned:
    """An object that a manager made. Leaving a `with` block destroys it."""

    _noun = "object"

    def __init__(self, context: Context) -> None:
        self._context = context
        self._destroyed = False
        context.children.add(self)

    def is_init(self) -> bool:
        """Whether it can be used: neither it nor its manager was destroyed."""
        return not self._destroyed

    def destroy(self) -> None:
        """Free it now. Work that is already running with it finishes first."""
        with self._context.device.lock:
            if not self._destroyed:
                self._destroyed = True
                self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    def __reduce__(self) -> str:
        raise TypeError(f"A {self._noun} lives on a device, so it cannot be copied or pickled.")

    def _release(self) -> None:
        raise NotImplementedError

    def _require_usable(self, context: Context | None = None) -> None:
        if self._destroyed:
            cause = "with its manager" if self._context.destroyed else "earlier"
            raise UsageError(f"This {self._noun} was destroyed {cause}. Make a new one.")
        if context is not None and context is not self._context:
            raise UsageError(
                f"This {self._noun} belongs to another manager. Objects that work together "
                "must come from the same one."
            )


def _close(device: Device, pipelines: PipelineCache) -> None:
    _save(pipelines)
    device.close()


def _save(pipelines: PipelineCache) -> None:
    if not pipelines.device.lost:
        with contextlib.suppress(DeviceError):  # The next run only has to compile again.
            pipelines.save()


@atexit.register
def _settle() -> None:
    # A driver may crash if the process ends under running work. Devices stay open, since later
    # exit handlers and daemon threads may still use them.
    for context in list(_own_devices):
        if not context.destroyed and not context.device.lost:
            with contextlib.suppress(DeviceError):
                context.device.wait_idle()
            _save(context.pipelines)
