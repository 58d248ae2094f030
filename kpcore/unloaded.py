"""Keeps a save from destroying a file whose load has failed, or has not ended."""

from __future__ import annotations

import contextlib
import itertools
import logging
import os
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path

from kpcore.files import write_atomically

log = logging.getLogger("kpcore")

# The files whose latest load failed. An entry stops counting once its file has been changed.
_failed: dict[Path, tuple[int, int, int]] = {}
# The loads and saves of one file take turns.
_turns: weakref.WeakValueDictionary[Path, threading.RLock] = weakref.WeakValueDictionary()
_turns_lock = threading.Lock()


@contextlib.contextmanager
def loading(source: object) -> Iterator[None]:
    """Wraps the load of a path or an open file. If that raises, the next save keeps the file."""
    path = _path_of(source)
    if path is None:
        yield
        return
    with _turn_at(path):
        _failed.pop(path, None)
        try:
            yield
        except BaseException:  # After Ctrl-C too, a `finally` may go on to save.
            if version := _version_of(path):
                _failed[path] = version
            raise


def save(path: Path, content: bytes) -> None:
    """Replace a file atomically. One that could not be loaded is kept as NAME.unloaded."""
    target = Path(os.path.realpath(path))
    with _turn_at(target):
        is_unloaded = target in _failed and _failed[target] == _version_of(target)
        kept = _unused_name(target) if is_unloaded else None
        write_atomically(path, content, kept)
        _failed.pop(target, None)
    if kept:
        log.warning("%s could not be loaded, so it is kept as %s.", path, kept)


def _path_of(source: object) -> Path | None:
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    if not isinstance(name, str | os.PathLike) or "\0" in os.fsdecode(name):
        return None
    return Path(os.path.realpath(os.fsdecode(name)))


def _version_of(path: Path) -> tuple[int, int, int] | None:
    """What changes when a file does. It is None if there is nothing to keep."""
    with contextlib.suppress(OSError):
        status = path.stat()
        if path.is_file() and status.st_size:
            return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def _unused_name(path: Path) -> Path:
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    names = (path.with_name(f"{path.name}.unloaded{ending}") for ending in endings)
    return next(name for name in names if not os.path.lexists(name))


def _turn_at(path: Path) -> threading.RLock:
    with _turns_lock:
        return _turns.setdefault(path, threading.RLock())


def _release_turns() -> None:
    """A forked child lacks the threads that held the locks."""
    global _turns_lock
    _turns_lock = threading.Lock()
    _turns.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_turns)
