"""Answers one request at a time for each calling thread. No exception leaves this module.

A request is `[operation, arguments]`. The operation "sessions.open" is the entry "open" in the
`OPERATIONS` of the module `sessions`. A reply is `[status, value]`. A prediction of plain floats
has a leaner kind of request, which executors/python/predictor.gd writes.
"""

from __future__ import annotations

import functools
import importlib
import struct
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from kpcore.errors import DeviceError, DeviceLostError, InputError, KomputeError

from . import variant
from .objects import objects

# These are as in executors/python/interpreter.gd.
DONE, FAILED, BAD_INPUT, DEVICE_LOST, DEVICE_FAILED = range(5)
FLOATS_MARK = 255
_FLOATS_HEAD = struct.Struct("<2xHi")
_FLOATS = np.dtype(np.float32)


class BadInputError(InputError):
    """Values are outside the bounds of their port. The caller finds which."""


def invoke(request: bytes) -> bytes:
    if request[0] == FLOATS_MARK:
        try:
            version, handle = _FLOATS_HEAD.unpack_from(request)
            rows = np.frombuffer(request, _FLOATS, -1, _FLOATS_HEAD.size)
            answer: bytes = objects[handle].predict_floats(version, rows)
            return answer
        except BaseException:
            return b""
    try:
        operation, arguments = variant.decode(request)
        return variant.encode([DONE, _find(operation)(*arguments)])
    except KomputeError as error:
        status, message = _status(error), str(error)
    except MemoryError:
        status, message = FAILED, "There is not enough memory for this much data. Pass fewer rows."
    except BaseException:
        status = FAILED
        message = f"Python failed unexpectedly. Please report this:\n{traceback.format_exc()}"
    return variant.encode([status, message])


def _status(error: KomputeError) -> int:
    if isinstance(error, DeviceError):
        return DEVICE_LOST if isinstance(error, DeviceLostError) else DEVICE_FAILED
    return BAD_INPUT if isinstance(error, BadInputError) else FAILED


@functools.cache
def _find(operation: str) -> Callable[..., Any]:
    module, name = operation.split(".")
    operations = importlib.import_module(f".{module}", __package__).OPERATIONS
    function: Callable[..., Any] = operations[name]
    return function
