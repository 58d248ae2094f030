"""Keeps the model that a node last sent, or the reason why it could not be opened."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import kpcore

from .state import objects

_lock = threading.Lock()


class _Opened(NamedTuple):
    revision: int
    value: Any
    problem: str


def open_once(handle: int, revision: int, make: Callable[[], Any]) -> bool:
    """A blocking call may overtake a queued one, so only a later revision replaces an earlier."""
    if _is_newer(handle, revision):
        try:
            opened = _Opened(revision, make(), "")
        except kpcore.KomputeError as error:
            opened = _Opened(revision, None, str(error))
        with _lock:
            if _is_newer(handle, revision):
                objects[handle] = opened
    held(handle)
    return True


def held(handle: int) -> Any:
    opened = objects.get(handle)
    if opened is None or opened.problem:
        raise kpcore.KomputeError(opened.problem if opened else "The model could not be opened.")
    return opened.value


def _is_newer(handle: int, revision: int) -> bool:
    return handle not in objects or objects[handle].revision < revision
