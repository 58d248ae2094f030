"""L1 to L3: the time of one full-batch step of logistic regression, beside each peer's."""

from __future__ import annotations

import argparse
import gc
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import kpcore
from benchmarks import timing
from benchmarks.logistic_peers import RATE, copy_rate, peers
from benchmarks.timing import Floats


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
    timing.print_table(f"µs a step on {probe.device_reason_}", columns)


def _measure(workload: Workload, device: str) -> dict[str, str]:
    random = np.random.default_rng(0)
    rows = random.standard_normal((workload.rows, workload.features), np.float32)
    truth = random.standard_normal(workload.features, np.float32)
    labels = (rows @ truth + random.logistic(size=workload.rows) > 0).astype(np.float32)
    expected = _reference(rows, labels, workload.steps)

    began = time.perf_counter()
    model = kpcore.LogisticRegression("gd", RATE, workload.steps, device=device).fit(rows, labels)
    first_call = time.perf_counter() - began
    timing.check("kpcore", np.append(model.coef_, model.intercept_), expected)
    endless = kpcore.LogisticRegression("gd", RATE, 2**31 - 1, device=device)
    fit = endless.begin_fit(rows, labels, budget_ms=None)
    ours = timing.step_seconds(timing.in_slices(fit))
    fit.cancel()

    theirs: dict[str, float] = {}
    for name, factory in peers():
        contender = factory(rows, labels, workload.steps)
        contender.run()
        timing.check(name, contender.result(), expected)
        theirs[name] = min(timing.step_seconds(contender.run), theirs.get(name, np.inf))
        del contender
        gc.collect()

    cells = timing.compared(ours, theirs, workload.target)
    rate, ceiling = (rows.nbytes + labels.nbytes) / ours, copy_rate()
    share = f", {rate / ceiling:.0%} of a copy" if ceiling else ""
    cells["kpcore reads"] = f"{rate / 1e9:,.0f} GB/s{share}"
    cells["kpcore's first `fit`"] = f"{1e3 * first_call:,.0f} ms for {workload.steps} steps"
    return cells


def _reference(rows: Floats, labels: Floats, steps: int) -> NDArray[np.float64]:
    x, w, b = rows.astype(np.float64), np.zeros(rows.shape[1]), 0.0
    for _ in range(steps):
        error = 1 / (1 + np.exp(-(x @ w + b))) - labels
        w, b = w - RATE * (error @ x) / len(x), b - RATE * error.mean()
    return np.append(w, b)
