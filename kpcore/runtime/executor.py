"""What every executor of plans offers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kpcore.compiler.format import Contents

MOST_REPEATS = 1024


class Executor(Protocol):
    """Holds a plan's buffers. Every call blocks, and one thread at a time may make calls."""

    @property
    def busy_seconds(self) -> float:
        """The device's working time so far."""

    @property
    def lost(self) -> bool:
        """Whether its device is known to have been reset. Then the plan must be loaded again."""

    def write(self, buffer: str, data: NDArray[Any], offset: int = 0) -> None:
        """Copy `data` into a buffer, `offset` bytes from its start."""

    def read(self, buffer: str, dtype: DTypeLike, count: int, offset: int = 0) -> NDArray[Any]:
        """Copy `count` items out of a buffer, `offset` bytes from its start."""

    def run(self, program: str, repeats: int = 1) -> None:
        """Run a program up to MOST_REPEATS times in one submission."""

    def run_dispatch(self, program: str, index: int, repeats: int = 1) -> None:
        """Run one dispatch of a program, likewise."""


def as_bytes(data: NDArray[Any]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(data).reshape(-1).view(np.uint8)


def merged(pieces: Iterable[Contents]) -> Iterator[tuple[str, int, NDArray[np.uint8]]]:
    """A buffer, an offset and bytes for each stretch of adjoining pieces. None may overlap."""
    stretches: list[tuple[str, int, bytearray]] = []
    for buffer, offset, data in sorted(pieces, key=lambda piece: piece[:2]):
        if stretches and (buffer, offset) == (
            stretches[-1][0],
            stretches[-1][1] + len(stretches[-1][2]),
        ):
            stretches[-1][2].extend(data)
        else:
            stretches.append((buffer, offset, bytearray(data)))
    return ((buffer, offset, np.frombuffer(data, np.uint8)) for buffer, offset, data in stretches)
