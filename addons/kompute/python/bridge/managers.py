"""The Kompute managers that nodes share, one for each device, and giving memory back."""

from __future__ import annotations

import contextlib
import re
import threading

import kpcore
from kpcore.errors import DeviceError
from kpcore.runtime import backends

_lock = threading.Lock()
_managers: dict[str, kpcore.Manager] = {}


def manager_for(device: str) -> kpcore.Manager:
    if not re.fullmatch(r"vulkan(:\d+)?", device):
        raise kpcore.KomputeError(
            f'device is "{device}", but shaders run only on Vulkan. Use "vulkan" or "vulkan:N".'
        )
    try:
        backend = backends.choose(device, 0.0)
    except kpcore.KomputeError as error:  # Its advice to use the CPU does not hold here.
        raise kpcore.KomputeError(f"Shaders need Vulkan. {error.__cause__ or error}") from error
    assert backend.adapter is not None
    with _lock:
        if backend.id not in _managers or not _managers[backend.id].is_init():
            # A queue without graphics competes less with the game's rendering.
            families = [family for family in backend.adapter.families if family.compute]
            family = min(families, key=lambda family: family.graphics)
            index = int(backend.id.removeprefix("vulkan:"))
            _managers[backend.id] = kpcore.Manager(index, [family.index])
        return _managers[backend.id]


def collect() -> None:
    """Free what dead objects hold on any device. Otherwise that waits for the device's next use."""
    # A device that has failed says so again to whoever next needs it.
    with contextlib.suppress(DeviceError):
        backends.collect()
        for manager in list(_managers.values()):
            manager._context.device.collect()
