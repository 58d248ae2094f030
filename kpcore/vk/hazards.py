"""Decides where barriers go, from the bytes that each command reads and writes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Access(NamedTuple):
    resource: int
    start: int
    end: int
    writes: bool


class Hazards:
    """Remembers the accesses since the last barrier."""

    def __init__(self) -> None:
        self._pending: dict[int, set[Access]] = {}

    def needs_barrier(self, accesses: Sequence[Access]) -> bool:
        """Note one command's accesses, and say whether a barrier must come before it."""
        clash = any(
            (new.writes or old.writes) and new.start < old.end and old.start < new.end
            for new in accesses
            for old in self._pending.get(new.resource, ())
        )
        if clash:
            self.clear()
        for access in accesses:
            self._pending.setdefault(access.resource, set()).add(access)
        return clash

    def clear(self) -> None:
        self._pending.clear()
