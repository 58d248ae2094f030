"""`Session`: a plan on a device, reached through its ports and programs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kpcore.compiler.format import Contents, Plan
from kpcore.compiler.ports import Port
from kpcore.graph.value import Array
from kpcore.runtime.backends import Backend
from kpcore.runtime.executor import as_bytes, merged
from kpcore.runtime.pacer import Pacer, Sliced

MOST_UPLOAD_BYTES = 4 << 20
SLOW_UPLOAD_BYTES_PER_SECOND = 2e9
MOST_GAP_BYTES = 16 << 10
"""Reading this much that nobody asked for costs less than a second transfer."""


class Session:
    """Every call blocks, and one thread at a time may make calls.

    `pacer` runs programs within a budget of device time, as `write_paced` writes.
    """

    def __init__(self, plan: Plan, backend: Backend, budget_seconds: float = math.inf) -> None:
        self.plan, self.backend = plan, backend
        self.executor = backend.load(plan)
        self.pacer = Pacer(plan, self.executor, budget_seconds)

    def write(self, values: Mapping[str, ArrayLike], first_row: int = 0) -> None:
        """Copy rows into ports. Rows that are narrower than a port's are filled up with zeros."""
        for buffer, offset, data in self._pieces(values, first_row):
            self.executor.write(buffer, data, offset)

    def write_paced(self, values: Mapping[str, ArrayLike], first_row: int = 0) -> Sliced:
        for buffer, offset, data in self._pieces(values, first_row):
            yield from self.pacer.write(buffer, data, offset)

    def run(self, program: str, repeats: int = 1) -> None:
        self.executor.run(program, repeats)

    def read(self, *names: str) -> dict[str, Array]:
        """Copies of these ports, each in its own shape."""
        found: dict[str, Array] = {}
        for group in _neighbours({name: self.plan.ports[name] for name in names}):
            (buffer, start, _), *_ = next(iter(group.values())).places
            end = max(port.places[0].offset + port.extent(port.shape[0]) for port in group.values())
            data = self.executor.read(buffer, np.uint8, end - start, start)
            for name, port in group.items():
                rows = _rows_in(data, port.places[0].offset - start, port, port.shape[0])
                found[name] = np.ascontiguousarray(rows).reshape(port.shape)
        return found

    def _pieces(
        self, values: Mapping[str, ArrayLike], first_row: int
    ) -> Iterator[tuple[str, int, Array]]:
        """The transfers that a write takes. Small ones that adjoin are made as one."""
        seconds = self.pacer.budget_seconds / 4
        most = int(min(MOST_UPLOAD_BYTES, seconds * SLOW_UPLOAD_BYTES_PER_SECOND))
        small = []
        for name, value in values.items():
            port = self.plan.ports[name]
            for buffer, offset, rows in _placed(port, _as_rows(port, value), first_row, most):
                if port.pitch:
                    # What lies between the rows must stay as it is.
                    data = self.executor.read(buffer, np.uint8, port.extent(len(rows)), offset)
                    _rows_in(data, 0, port, len(rows))[:] = rows
                    yield buffer, offset, data
                elif rows.nbytes > MOST_GAP_BYTES:
                    yield buffer, offset, rows
                else:
                    small.append(Contents(buffer, offset, rows.tobytes()))
        yield from merged(small)


def _as_rows(port: Port, value: ArrayLike) -> Array:
    array = np.asarray(value, port.dtype)
    width = math.prod(port.shape[1:])
    is_narrow = array.ndim == len(port.shape) == 2 and array.shape[1] < width
    return array if is_narrow else array.reshape(-1, width)


def _placed(
    port: Port, rows: Array, first_row: int, most_bytes: int
) -> Iterator[tuple[str, int, Array]]:
    if first_row + len(rows) > port.shape[0]:
        raise ValueError(f"{len(rows)} rows from {first_row} do not fit a port of {port.shape}.")
    step, missing = max(1, most_bytes // port.row_bytes), math.prod(port.shape[1:]) - rows.shape[1]
    for buffer, offset, count in port.places:
        own, skipped = rows[: max(count - first_row, 0)], first_row
        rows, first_row = rows[len(own) :], max(first_row - count, 0)
        for top in range(0, len(own), step):
            piece = own[top : top + step]
            start = offset + (skipped + top) * (port.pitch or port.row_bytes)
            yield buffer, start, np.pad(piece, [(0, 0), (0, missing)]) if missing else piece


def _rows_in(data: Array, offset: int, port: Port, count: int) -> Array:
    strides = port.pitch or port.row_bytes, port.dtype.itemsize
    shape = count, math.prod(port.shape[1:])
    return np.ndarray(shape, port.dtype, as_bytes(data), offset, strides)


def _neighbours(ports: Mapping[str, Port]) -> Iterable[dict[str, Port]]:
    """The ports in groups that one transfer fetches, each in the order of its buffer."""
    groups: list[dict[str, Port]] = []
    last: tuple[Any, int] = None, 0
    for name in sorted(ports, key=lambda name: ports[name].places[0]):
        ((buffer, offset, rows),) = ports[name].places
        if buffer != last[0] or offset > last[1] + MOST_GAP_BYTES:
            groups.append({})
            last = buffer, 0
        groups[-1][name] = ports[name]
        last = buffer, max(last[1], offset + ports[name].extent(rows))
    return groups
