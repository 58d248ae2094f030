"""Answers one request at a time for each calling thread. No exception leaves this module.

A request is `[operation, job, arguments]`, where the job is 0 unless the worker sent it. The
operation "logistic.train" is the entry "train" in the `OPERATIONS` of the module `logistic`.
A reply is `[status, value]`. service/shortcut.gd sends a leaner kind of request.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import traceback
from collections.abc import Callable
from types import GeneratorType
from typing import Any

import numpy as np
from numpy.typing import NDArray

import kpcore

from . import managers, variant
from .state import objects, tasks

# The same order as Status in service/reply.gd.
DONE, FAILED, MORE_NOW, MORE_NEXT_FRAME = range(4)
# The same as in service/shortcut.gd.
SHORTCUT, HEAD_BYTES = 255, 48
FLOATS = np.dtype(np.float32)


def invoke(request: bytes) -> bytes:
    if request[0] == SHORTCUT:
        try:
            operation, handle = _shortcut(request[:HEAD_BYTES])
            result = operation(handle, np.frombuffer(request, FLOATS, -1, HEAD_BYTES))
            return result.tobytes() if result.dtype == FLOATS else b""
        except BaseException:
            return b""
    try:
        operation, job, arguments = variant.decode(request)
        reply = variant.encode(_answer(operation, job, arguments))
        # Only now, since a result may be a view of a buffer.
        if operation == "release" or (job and job not in tasks):
            managers.collect()
        return reply
    except kpcore.KomputeError as error:
        message = str(error)
    except MemoryError:
        message = "There is not enough memory for this much data. Pass fewer rows."
    except BaseException:
        message = f"Python failed unexpectedly. Please report this:\n{traceback.format_exc()}"
    return variant.encode([FAILED, message])


def _answer(operation: str, job: int, arguments: list[Any]) -> tuple[int, Any]:
    if job:
        _give_way_to_the_game()
    if operation == "resume":
        return _resume(job, *arguments)
    if operation == "cancel":
        tasks.pop(job).close()
        return DONE, None
    if operation == "release":
        objects.pop(arguments[0], None)
        return DONE, None
    result = _find(operation)(*arguments)
    if isinstance(result, GeneratorType):
        tasks[job] = result
        return _resume(job, None)
    return DONE, result


def _resume(job: int, controls: Any) -> tuple[int, Any]:
    task = tasks.pop(job)  # One that raises or returns stays out of the table.
    try:
        pause = task.send(controls)
    except StopIteration as end:
        return DONE, end.value
    tasks[job] = task
    return MORE_NEXT_FRAME if pause.until_next_frame else MORE_NOW, pause.report


@functools.cache
def _give_way_to_the_game() -> None:
    """On Linux, keep the worker from taking the main thread's core at the moment it is woken."""
    with contextlib.suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


@functools.lru_cache(1024)
def _shortcut(head: bytes) -> tuple[Callable[..., NDArray[Any]], int]:
    operation, handle = head[1:].decode().split()
    return _find(operation), int(handle)


@functools.cache
def _find(operation: str) -> Callable[..., Any]:
    module, name = operation.split(".")
    operations = importlib.import_module(f".{module}", __package__).OPERATIONS
    function: Callable[..., Any] = operations[name]
    return function
