"""Settles a close choice for "auto" by timing both sides, since machines differ too much."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from kpcore.errors import DeviceError
from kpcore.runtime import backends
from kpcore.runtime.backends import SUBMISSION_SECONDS, Backend

CLEAR_SECONDS = 3e-3
"""An estimate that one side wins by this much is believed."""
SHORTEST_GPU_CALL = SUBMISSION_SECONDS + 15e-6
MOST_TRIALS = 8
TRIAL_SECONDS = 2e-3


def seconds_saved(device: object, estimate: float, trial: Callable[[Backend], object]) -> float:
    """What to give `backends.choose`. `trial` does the work, and keeps what it prepared.

    Work that numpy does in less time than any call of a GPU takes never starts Vulkan.
    """
    if device != "auto" or abs(estimate) >= CLEAR_SECONDS:
        return estimate
    if estimate >= SUBMISSION_SECONDS and backends.choose(device, estimate).adapter is None:
        return estimate
    on_cpu = _shortest(trial, backends.choose("cpu", 0.0))
    if on_cpu < SHORTEST_GPU_CALL or (gpu := backends.choose(device, math.inf)).adapter is None:
        return 0.0
    try:
        return math.inf if _shortest(trial, gpu) < on_cpu else 0.0
    except DeviceError:
        return math.inf  # The caller meets it too, and says why it falls back.


def bracket(rows: int) -> int:
    """The same number for counts that are within a quarter of each other, and share a verdict."""
    shift = max(rows.bit_length() - 3, 0)
    return -(-rows >> shift) << shift


def _shortest(trial: Callable[[Backend], object], backend: Backend) -> float:
    trial(backend)
    times: list[float] = []
    while len(times) < 2 or (len(times) < MOST_TRIALS and sum(times) < TRIAL_SECONDS):
        began = time.perf_counter()
        trial(backend)
        times.append(time.perf_counter() - began)
    return min(times)
