"""What the benchmarks share: a contender, the way to time one, and the table."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kpcore.runtime.fit import Fit

WARM_SECONDS = 1.0
"""A card that idled while something compiled runs several times slower at first."""
SAMPLES = 15
SLICE_MS = 100
CALL_SECONDS = 0.01
"""About how long each timed run of short calls takes."""
Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Contender:
    run: Callable[[], int]
    """Takes some steps, waits for them, and returns how many."""
    result: Callable[[], Floats]
    """What to check: the weights after all steps so far, or the latest outputs."""


def in_slices(fit: Fit) -> Callable[[], int]:
    """Each call is a slice of SLICE_MS, which includes reading the losses and the weights back."""
    fit.budget_ms = SLICE_MS

    def run() -> int:
        before = fit.iteration
        while fit.iteration == before:
            fit.advance()
        return fit.iteration - before

    return run


def step_seconds(run: Callable[[], int]) -> float:
    def seconds() -> float:
        began = time.perf_counter()
        steps = run()
        return (time.perf_counter() - began) / steps

    return median_of(seconds)


def call_seconds(call: Callable[[], object]) -> float:
    return step_seconds(lambda: keep_busy(call))


def median_of(seconds: Callable[[], float]) -> float:
    seconds()
    keep_busy(seconds, WARM_SECONDS)
    return statistics.median(seconds() for _ in range(SAMPLES))


def keep_busy(call: Callable[[], object], seconds: float = CALL_SECONDS) -> int:
    """Repeat a call for this long, and return how often."""
    calls, end = 0, time.perf_counter() + seconds
    while not calls or time.perf_counter() < end:
        call()
        calls += 1
    return calls


def seconds_of(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def check(name: str, found: Floats, expected: NDArray[np.float64], tolerance: float = 1e-4) -> None:
    error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    if not error < tolerance:
        raise SystemExit(f"{name} differs from the float64 reference by {error:.2g}.")


def compared(ours: float, theirs: Mapping[str, float], target: float) -> dict[str, str]:
    """A column of the table, in µs."""
    cells = {name: f"{1e6 * seconds:.1f}" for name, seconds in {"kpcore": ours, **theirs}.items()}
    if theirs:
        ratio = min(theirs.values()) / ours
        cells["Against the fastest"] = f"{ratio:.2f}x ({target}x: {met(ratio >= target)})"
    return cells


def share(seconds: float, usual: float, target: float) -> str:
    return f"{1e6 * seconds:.1f}: {verdict(seconds / usual, target)}"


def verdict(share: float, target: float) -> str:
    return f"{share:.2f}x (at most {target}x: {met(share <= target)})"


def met(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def print_table(title: str, columns: Mapping[str, Mapping[str, str]]) -> None:
    print(f"\n{title}\n\n| | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for row in next(iter(columns.values())):
        print(f"| {row} | {' | '.join(column[row] for column in columns.values())} |", flush=True)
