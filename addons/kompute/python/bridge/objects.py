"""What lives in Python between requests."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from numpy.typing import NDArray

from . import managers

objects: dict[int, Any] = {}
"""By a handle that GDScript chose."""


def release(handles: NDArray[Any]) -> None:
    for handle in handles.tolist():
        objects.pop(handle, None)
    managers.collect()


def give_way() -> None:
    """On Linux, keep the calling thread from taking the main thread's core when it is woken."""
    with contextlib.suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


OPERATIONS = {"release": release, "give_way": give_way}
