"""Reading and writing whole files."""

from __future__ import annotations

import contextlib
import hashlib
import os
import secrets
import shutil
import sys
from pathlib import Path

from kpcore.errors import MissingFileError, StorageError

LARGEST_FILE = 16 << 30


def read_file(path: Path) -> bytes:
    try:
        if (size := path.stat().st_size) > LARGEST_FILE:
            raise OSError(f"its {size:,} bytes are beyond the limit of {LARGEST_FILE >> 30} GiB")
        return path.read_bytes()
    except OSError as error:
        raise storage_error("read", path, error) from error


def write_atomically(path: Path, content: bytes, keep_as: Path | None = None) -> None:
    """Replace a file so that a crash or a full disk leaves either the old one or the new.

    With `keep_as`, the old one is moved there.
    """
    target = Path(os.path.realpath(path))
    draft = target.parent / f".kpcore-{secrets.token_hex(8)}.tmp"
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(OSError):
            shutil.copymode(target, draft)
        if keep_as:
            target.rename(keep_as)
        try:
            draft.replace(target)
        except OSError:
            if keep_as:
                keep_as.rename(target)
            raise
    except OSError as error:
        raise storage_error("write", path, error) from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def cache_folder() -> Path:
    """Where kpcore keeps what it can make again. `KPCORE_CACHE` overrides it."""
    if chosen := os.environ.get("KPCORE_CACHE"):
        return Path(chosen)
    usual = {"win32": os.environ.get("LOCALAPPDATA"), "darwin": "~/Library/Caches"}
    base = usual.get(sys.platform) or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(base), "kpcore")


def read_cached(path: Path) -> bytes:
    """What `write_cached` stored, or nothing. Drivers trust such data and can crash on damage."""
    try:
        stored = read_file(path)
    except StorageError:
        return b""
    digest, content = stored[:32], stored[32:]
    return content if hashlib.sha256(content).digest() == digest else b""


def write_cached(path: Path, content: bytes) -> None:
    """A cache that cannot be written costs only time, so this never fails."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, hashlib.sha256(content).digest() + content)


def storage_error(action: str, path: Path | str, error: OSError) -> StorageError:
    if isinstance(error, FileNotFoundError):
        missing = "it" if action == "read" else "its folder"
        return MissingFileError(f"Could not {action} {path}: {missing} does not exist.")
    return StorageError(f"Could not {action} {path}: {error.strerror or error}.")
