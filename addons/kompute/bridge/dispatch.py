"""Answers one request at a time for each calling thread. No exception leaves this module.

A request is `[operation, job, arguments]`, where the job is 0 unless the worker sent it. The
operation "logistic.train" is the entry "train" in the `OPERATIONS` of the module `logistic`.
A reply is `[status, value]`.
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

import kpcore

from . import variant
from .state import objects, tasks

# The same order as Status in service/reply.gd.
DONE, FAILED, MORE_NOW, MORE_NEXT_FRAME = range(4)


def invoke(request: bytes) -> bytes:
    try:
        return variant.encode_reply(*_answer(*variant.decode(request)))
    except kpcore.KomputeError as error:
        message = str(error)
    except MemoryError:
        message = "There is not enough memory for this much data. Pass fewer rows."
    except BaseException:
        message = f"Python failed unexpectedly. Please report this:\n{traceback.format_exc()}"
    return variant.encode_reply(FAILED, message)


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


@functools.cache
def _find(operation: str) -> Callable[..., Any]:
    module, name = operation.split(".")
    operations = importlib.import_module(f".{module}", __package__).OPERATIONS
    function: Callable[..., Any] = operations[name]
    return function
