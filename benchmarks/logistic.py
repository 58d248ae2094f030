"""L1 to L3: the time of one full-batch step of logistic regression, beside each peer's."""

from __future__ import annotations

import argparse
import gc
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import kpcore
from benchmarks.logistic_peers import RATE, Contender, Floats, copy_rate, peers

WARM_SECONDS = 0.3
SAMPLES = 15


@dataclass(frozen=True)
class Workload:
    rows: int
    features: int
    steps: int
    """Steps in each timed call to a peer, and before each check."""
    target: float


WORKLOADS = {
    "L1": Workload(4096, 64, 1000, 1.2),
    "L2": Workload(1 << 20, 2, 1000, 1.8),
    "L3": Workload(1 << 22, 64, 20, 2.0),
}


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="bench logistic", description=__doc__)
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    options = parser.parse_args(arguments)
    probe = kpcore.LogisticRegression(device=options.device).fit([[0], [1]], [0, 1])
    columns = {name: _measure(WORKLOADS[name], options.device) for name in options.only}
    print(f"\nµs a step on {probe.device_reason_}\n")
    print(f"| | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for row in next(iter(columns.values())):
        print(f"| {row} | {' | '.join(column[row] for column in columns.values())} |")


def _measure(workload: Workload, device: str) -> dict[str, str]:
    random = np.random.default_rng(0)
    rows = random.standard_normal((workload.rows, workload.features), np.float32)
    truth = random.standard_normal(workload.features, np.float32)
    labels = (rows @ truth + random.logistic(size=workload.rows) > 0).astype(np.float32)
    expected = _reference(rows, labels, workload.steps)

    began = time.perf_counter()
    model = kpcore.LogisticRegression("gd", RATE, workload.steps, device=device).fit(rows, labels)
    first_call = time.perf_counter() - began
    _check("kpcore", np.append(model.coef_, model.intercept_), expected)
    ours = _step_seconds(_kpcore(rows, labels, device))

    theirs: dict[str, float] = {}
    for name, factory in peers():
        contender = factory(rows, labels, workload.steps)
        contender.run()
        _check(name, contender.weights(), expected)
        theirs[name] = min(_step_seconds(contender), theirs.get(name, np.inf))
        del contender
        gc.collect()

    cells = {name: f"{1e6 * seconds:.1f}" for name, seconds in {"kpcore": ours, **theirs}.items()}
    if theirs:
        ratio = min(theirs.values()) / ours
        verdict = "met" if ratio >= workload.target else "MISSED"
        cells["Against the fastest"] = f"{ratio:.2f}x ({workload.target}x: {verdict})"
    rate, ceiling = (rows.nbytes + labels.nbytes) / ours, copy_rate()
    share = f", {rate / ceiling:.0%} of a copy" if ceiling else ""
    cells["kpcore reads"] = f"{rate / 1e9:,.0f} GB/s{share}"
    cells["kpcore's first `fit`"] = f"{1e3 * first_call:,.0f} ms for {workload.steps} steps"
    return cells


def _kpcore(rows: Floats, labels: Floats, device: str) -> Contender:
    """Each call is a slice of 100 ms, which includes reading the losses and the weights back."""
    model = kpcore.LogisticRegression("gd", RATE, 2**31 - 1, device=device)
    fit = model.begin_fit(rows, labels, budget_ms=None)
    fit.budget_ms = 100

    def run() -> int:
        before = fit.iteration
        while fit.iteration == before:
            fit.advance()
        return fit.iteration - before

    return Contender(run, lambda: np.append(model.coef_, model.intercept_).astype(np.float32))


def _step_seconds(contender: Contender) -> float:
    contender.run()
    warm_until = time.perf_counter() + WARM_SECONDS
    while time.perf_counter() < warm_until:
        contender.run()
    samples = []
    for _ in range(SAMPLES):
        began = time.perf_counter()
        steps = contender.run()
        samples.append((time.perf_counter() - began) / steps)
    return statistics.median(samples)


def _reference(rows: Floats, labels: Floats, steps: int) -> NDArray[np.float64]:
    x, w, b = rows.astype(np.float64), np.zeros(rows.shape[1]), 0.0
    for _ in range(steps):
        error = 1 / (1 + np.exp(-(x @ w + b))) - labels
        w, b = w - RATE * (error @ x) / len(x), b - RATE * error.mean()
    return np.append(w, b)


def _check(name: str, found: NDArray[np.floating], expected: NDArray[np.float64]) -> None:
    error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    if not error < 1e-4:
        raise SystemExit(f"{name} differs from the float64 reference by {error:.2g}.")
