"""M1 to M4 and C1: the time of one training step of a network, beside each peer's."""

from __future__ import annotations

import argparse
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks import timing
from benchmarks.network_peers import RATE, Problem, flattened, peers, torch_steps
from kpcore import nn

STEPS = 50
"""In each timed call to a peer, and before each check."""
TOLERANCE = 2e-2
"""Adam magnifies rounding where a gradient is near zero: PyTorch's own C1 is off by 0.005."""


@dataclass(frozen=True)
class Workload:
    widths: tuple[int, ...]
    """Empty for the convolutional network."""
    batch: int
    target: float

    def model(self, device: str) -> nn.Model:
        if self.widths:
            return nn.mlp(self.widths, "tanh", device=device)
        first = nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d()
        second = nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d()
        last = nn.Flatten(), nn.Linear(32 * 7 * 7, 10)
        return nn.Sequential(*first, *second, *last, input_shape=(1, 28, 28), device=device)

    def trainer(self, device: str) -> nn.Trainer:
        loss = "mse" if self.widths else "cross_entropy"
        return nn.Trainer(self.model(device), loss, nn.Adam(RATE), self.batch)

    def problem(self) -> Problem:
        model, random = self.model("cpu"), np.random.default_rng(0)
        x = random.standard_normal((self.batch, *model.input_shape), np.float32)
        y = np.sin(x.reshape(len(x), -1)[:, : model.output_shape[0]])
        return Problem([*model.get_weights().values()], x, y if self.widths else y.argmax(1), STEPS)


NARROW = (64, 64, 64, 8)
WORKLOADS = {
    "M1": Workload(NARROW, 256, 2.0),
    "M2": Workload(NARROW, 4096, 2.0),
    "M3": Workload(NARROW, 65536, 1.2),
    "M4": Workload((784, 256, 256, 10), 1024, 0.8),
    "C1": Workload((), 256, 1.0),
}


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="bench networks", description=__doc__)
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    options = parser.parse_args(arguments)
    reason = nn.mlp([1, 1], device=options.device).device_reason_
    columns = {}
    for name in options.only:
        columns[name] = _measure(WORKLOADS[name], options.device)
        print(name, columns[name], flush=True)  # The peers take minutes to compile.
    timing.print_table(f"µs a step on {reason}", columns)


def _measure(workload: Workload, device: str) -> dict[str, str]:
    problem = workload.problem()
    reference = torch_steps(problem, graph=False, compiled=False, exact=True)
    reference.run()
    expected = reference.result().astype(np.float64)

    began = time.perf_counter()
    trainer = workload.trainer(device).fit(problem.x, problem.y, STEPS, progress=False)
    first_call = time.perf_counter() - began
    timing.check("kpcore", flattened([*trainer.model.get_weights().values()]), expected, TOLERANCE)
    # The data set is one batch, so an epoch is a step.
    fit = trainer.begin_fit(problem.x, problem.y, 2**30, budget_ms=timing.SLICE_MS)
    ours = timing.step_seconds(timing.in_slices(fit))
    fit.cancel()

    theirs = {}
    for name, factory in peers():
        contender = factory(problem)
        contender.run()
        timing.check(name, contender.result(), expected, TOLERANCE)
        theirs[name] = timing.step_seconds(contender.run)
    cells = timing.compared(ours, theirs, workload.target)
    return cells | {"kpcore's first `fit`": f"{1e3 * first_call:,.0f} ms for {STEPS} steps"}
