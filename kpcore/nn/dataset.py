"""`Dataset`: samples that can be added while a network trains on them."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kpcore import inputs
from kpcore.errors import InputError, OutOfMemoryError
from kpcore.graph.value import Array


class Dataset:
    """Room for `capacity` samples. With `ring`, each further one replaces the oldest.

    Any thread may add to it, also during `begin_fit`. New samples join from the next epoch.
    """

    def __init__(self, capacity: int, ring: bool = False) -> None:
        self._capacity, self._ring = inputs.as_count("capacity", capacity), bool(ring)
        self._lock = threading.Lock()
        self._fields: list[Array] = []
        self._added = 0
        self._checks: weakref.WeakSet[Callable[[Array, Array], object]] = weakref.WeakSet()
        """One for each run in progress, so that a bad sample is refused before it can end one."""

    @property
    def capacity(self) -> int:
        return self._capacity

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            fields = [field.copy() for field in self._fields]
            return vars(self) | {"_fields": fields, "_lock": None, "_checks": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock(), _checks=weakref.WeakSet())

    def add(self, x: ArrayLike, y: ArrayLike) -> None:
        """Copy in a batch of rows and their targets. If it raises, nothing was added."""
        fields = as_samples(x, y)
        count = len(fields[0])
        with self._lock:
            for check in self._checks:
                check(*fields)
            if not self._ring and self._added + count > self._capacity:
                raise InputError(
                    f"The data set holds {self._added} of {self._capacity} samples, so {count} "
                    "more do not fit. Give it a larger capacity, or use ring=True."
                )
            if not self._fields:
                self._fields = [self._room_for(field) for field in fields]
            for noun, old, new in zip(("rows", "targets"), self._fields, fields, strict=True):
                if old.shape[1:] != new.shape[1:]:
                    raise InputError(
                        f"The new {noun} each have shape {new.shape[1:]}, and the earlier ones "
                        f"{old.shape[1:]}. Give all the same shape."
                    )
            kept = min(count, self._capacity)
            slots = np.arange(self._added + count - kept, self._added + count) % self._capacity
            for old, new in zip(self._fields, fields, strict=True):
                old[slots] = new[-kept:]
            self._added += count

    def _room_for(self, field: Array) -> Array:
        try:
            return np.zeros((self._capacity, *field.shape[1:]), field.dtype)
        except (MemoryError, ValueError) as error:
            raise OutOfMemoryError(
                f"{self._capacity:,} samples of shape {field.shape[1:]} do not fit in memory. "
                "Give the data set a smaller capacity."
            ) from error

    def _watch(self, check: Callable[[Array, Array], object]) -> None:
        """Check what is here, and all that is added for as long as `check` lives."""
        with self._lock:
            if not self._added:
                raise InputError("The data set is empty. Add at least one sample before training.")
            check(*(field[: len(self)] for field in self._fields))
            self._checks.add(check)

    def _unwatch(self, check: Callable[[Array, Array], object]) -> None:
        with self._lock:
            self._checks.discard(check)

    def _since(self, seen: int, most: int) -> tuple[int, list[Array], int]:
        """The rows and targets of up to `most` neighbouring samples after the first `seen`.

        Also gives the first one's slot, and the value of `seen` for the next call.
        """
        with self._lock:
            # Replaced samples are skipped only once every slot has been filled.
            if seen >= self._capacity:
                seen = max(seen, self._added - self._capacity)
            slot = seen % self._capacity
            count = min(self._added - seen, self._capacity - slot, most)
            samples = [field[slot : slot + count].copy() for field in self._fields]
        return slot, samples, seen + count


def as_samples(x: ArrayLike, y: ArrayLike | None) -> tuple[Array, Array]:
    if y is None:
        raise InputError("The targets are None. Give one for each row.")
    if isinstance(first := next(iter(y), None) if np.iterable(y) else None, str):
        raise InputError(
            f"The targets are strings, such as {str(first)!r:.40}. Number them, as in "
            "model.labels, y = np.unique(y, return_inverse=True)."
        )
    rows, targets = inputs.as_tensor(x, "The rows"), inputs.as_tensor(y, "The targets")
    if len(rows) != len(targets):
        raise InputError(
            f"There are {len(rows)} rows but {len(targets)} targets. Give one for each row."
        )
    return rows, targets
