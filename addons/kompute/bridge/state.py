"""What lives in Python between requests, and how training spreads over them."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import kpcore


class Pause(NamedTuple):
    """What a task yields after each slice of work."""

    report: dict[str, Any]
    until_next_frame: bool


# A long operation. It is sent its job's controls before each slice, returns its result, and is
# closed if the job is cancelled.
Task = Generator[Pause, dict[str, Any], Any]

# Nodes' models and the like, by a handle that GDScript chose.
objects: dict[int, Any] = {}
# Unfinished tasks, by the number of their job.
tasks: dict[int, Task] = {}


def paced(fit: Any, details: Callable[[], dict[str, Any]], rests: bool = False) -> Task:
    """Advance a fit to its end, a slice a frame. On the CPU it waits only if it `rests`."""

    def report() -> dict[str, Any]:
        names = ("iteration", "loss", "device", "device_reason", "device_ms")
        return {name: getattr(fit, name) for name in names} | details()

    try:
        while not fit.done:
            controls = yield Pause(report(), until_next_frame=rests or fit.device != "cpu")
            fit.budget_ms = checked_budget(controls["budget_ms"])
            fit.advance()
    finally:
        fit.cancel()
    return report()


def checked_budget(budget_ms: float) -> float:
    if not 0 < budget_ms < math.inf:
        raise kpcore.KomputeError(f"gpu_budget_ms is {budget_ms}. Set it to a positive number.")
    return budget_ms
