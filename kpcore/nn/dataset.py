"""`Dataset`: samples that can be added while a network trains on them."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kpcore import inputs
from kpcore.data.features import Features
from kpcore.data.table import Table, as_table, is_named
from kpcore.errors import InputError, OutOfMemoryError
from kpcore.graph.value import Array
from kpcore.nn.network import Rows


class Examples(NamedTuple):
    rows: Table | Array
    targets: Array
    weights: Array | None = None

    def at(self, places: slice | Array) -> Examples:
        weights = None if self.weights is None else self.weights[places]
        return Examples(self.rows[places], self.targets[places], weights)


Check = Callable[[Examples], object]


class Dataset:
    """Room for `capacity` samples. With `ring`, each further one replaces the oldest.

    Any thread may add to it, also during `begin_fit`. New samples join from the next epoch.
    """

    def __init__(self, capacity: int, ring: bool = False) -> None:
        self._capacity, self._ring = inputs.as_count("capacity", capacity), bool(ring)
        self._lock = threading.Lock()
        self._fields: list[Any] = []
        """Those of `Examples`. Named rows that were added lie in it as dicts."""
        self._columns = Features()
        self._is_open = True
        self._added = 0
        self._checks: weakref.WeakSet[Check] = weakref.WeakSet()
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

    @classmethod
    def _of(cls, samples: Examples) -> Dataset:
        """A full one, which nobody else has."""
        data = cls(len(samples.targets))
        data._fields = [field.copy() for field in samples if field is not None]
        data._added, data._is_open = data.capacity, False
        return data

    def add(self, x: Rows, y: ArrayLike) -> None:
        """Copy in a batch of rows and their targets. If it raises, nothing was added."""
        rows = as_table(x) if is_named(x) else inputs.as_finite(x, "The rows")  # type: ignore[arg-type]
        samples, count = as_samples(rows, y), len(rows)
        fields = [rows.records() if isinstance(rows, Table) else rows, samples.targets]
        with self._lock:
            for check in self._checks:
                check(samples)
            if self._fields and isinstance(rows, Table) != bool(self._columns.names):
                raise InputError(
                    "Either all rows have names or none. Give those of the first kind."
                )
            columns = self._columns.extended(rows) if isinstance(rows, Table) else self._columns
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
            # Doubles stay doubles until they have been centred.
            kind = np.result_type(self._fields[0], fields[0])
            self._fields[0], self._columns = self._fields[0].astype(kind, copy=False), columns
            kept = min(count, self._capacity)
            slots = np.arange(self._added + count - kept, self._added + count) % self._capacity
            for old, new in zip(self._fields, fields, strict=True):
                old[slots] = new[-kept:]
            self._added += count

    def _room_for(self, field: Array) -> Array:
        try:
            return np.zeros((self._capacity, *field.shape[1:]), np.result_type(field, np.float32))
        except (MemoryError, ValueError) as error:
            raise OutOfMemoryError(
                f"{self._capacity:,} samples of shape {field.shape[1:]} do not fit in memory. "
                "Give the data set a smaller capacity."
            ) from error

    def _watch(self, check: Check) -> None:
        """Check what is here, and all that is added for as long as `check` lives."""
        with self._lock:
            if not self._added:
                raise InputError("The data set is empty. Add at least one sample before training.")
            if self._is_open:
                check(self._at(slice(len(self))))
            self._checks.add(check)

    def _unwatch(self, check: Check) -> None:
        with self._lock:
            self._checks.discard(check)

    def _all(self) -> tuple[Examples, int]:
        """What it holds, and how many samples it has been given."""
        with self._lock:
            return self._at(slice(len(self))), self._added

    def _since(self, seen: int, most: int) -> tuple[int, Examples, int]:
        """Up to `most` neighbouring samples after the first `seen`.

        Also gives the first one's slot, and the value of `seen` for the next call.
        """
        with self._lock:
            # Replaced samples are skipped only once every slot has been filled.
            if seen >= self._capacity:
                seen = max(seen, self._added - self._capacity)
            slot = seen % self._capacity
            count = min(self._added - seen, self._capacity - slot, most)
            return slot, self._at(slice(slot, slot + count)), seen + count

    def _at(self, places: slice) -> Examples:
        """A copy, if the samples can be replaced."""
        rows, *rest = (f[places].copy() if self._is_open else f[places] for f in self._fields)
        return Examples(as_table(rows) if self._columns.names else rows, *rest)


def as_samples(
    rows: Table | Array, y: ArrayLike | None, weights: ArrayLike | None = None
) -> Examples:
    if y is None:
        raise InputError("The targets are None. Give one for each row.")
    is_list = np.iterable(y) and not hasattr(y, "columns")
    if isinstance(first := next(iter(y), None) if is_list else None, str):  # type: ignore[arg-type]
        raise InputError(
            f"The targets are strings, such as {str(first)!r:.40}. Number them, as in "
            "model.labels, y = np.unique(y, return_inverse=True)."
        )
    targets = inputs.as_tensor(y, "The targets")
    if len(rows) != len(targets):
        raise InputError(
            f"There are {len(rows)} rows but {len(targets)} targets. Give one for each row."
        )
    if weights is None:
        return Examples(rows, targets)
    samples = Examples(rows, targets, given := inputs.as_sample_weights(weights, len(rows)))
    return samples if given.all() else samples.at(given > 0)
