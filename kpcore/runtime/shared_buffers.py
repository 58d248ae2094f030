"""Large weights on a GPU. All plans that are given the same array read the same buffer."""

from __future__ import annotations

import threading
import weakref
from dataclasses import dataclass

import numpy as np

from kpcore.compiler.ports import Port
from kpcore.compiler.sizes import round_up
from kpcore.graph.value import Array
from kpcore.runtime.executor import as_bytes
from kpcore.vk.buffer import Buffer
from kpcore.vk.instance import after_fork
from kpcore.vk.stream import Stream


@dataclass(frozen=True, eq=False)
class SharedBuffer:
    """It is never written again, and lives for as long as some plan holds it."""

    buffer: Buffer
    source: Array
    """Kept so that no other array can take its identity."""


_lock = threading.Lock()
_living = weakref.WeakValueDictionary[tuple[object, ...], SharedBuffer]()


def shared_buffers(stream: Stream, port: Port, data: Array) -> dict[str, SharedBuffer]:
    """By name, the buffers of a port that hold `data`, which must never change."""
    found, top = {}, 0
    for name, _, rows in port.places:
        key = id(stream.device), id(data), port.type, top, rows
        with _lock:
            if (shared := _living.get(key)) is None:
                piece = np.asarray(data, port.dtype).reshape(port.shape)[top : top + rows]
                shared = SharedBuffer(Buffer(stream.device, round_up(piece.nbytes, 16)), data)
                stream.upload(shared.buffer, 0, as_bytes(piece))
                _living[key] = shared
        found[name], top = shared, top + rows
    return found


def _forget() -> None:
    global _lock
    _lock = threading.Lock()
    _living.clear()


after_fork(_forget)
