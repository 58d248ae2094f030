"""M1 to M4, C1 and N3: the time of one training step of a network, beside each peer's."""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchmarks import timing
from benchmarks.network_peers import RATE, Problem, flattened, peers, torch_steps
from kpcore import nn
from kpcore.runtime.backends import choose

STEPS = 50
"""In each timed call to a peer, and before each check."""
TOLERANCE = 2e-2
"""Adam magnifies rounding where a gradient is near zero: PyTorch's own C1 is off by 0.005."""


@dataclass(frozen=True)
class Workload:
    widths: tuple[int, ...]
    """Empty for the convolutional network. For a GRU: its input's, its own and the classes."""
    batch: int
    target: float
    mixed_target: float = 0.0
    """With mixed precision, against the fastest float32 peer. Zero leaves that out."""
    steps: int = 0
    """In each sequence, for a GRU."""

    @property
    def classifies(self) -> bool:
        return bool(self.steps) or not self.widths

    def model(self, device: str) -> nn.Model:
        if self.steps:
            features, hidden, classes = self.widths
            layers = nn.GRU(features, hidden), nn.Linear(hidden, classes)
            return nn.Sequential(*layers, input_shape=(self.steps, features), device=device)
        if self.widths:
            return nn.mlp(self.widths, "tanh", device=device)
        first = nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d()
        second = nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d()
        last = nn.Flatten(), nn.Linear(32 * 7 * 7, 10)
        return nn.Sequential(*first, *second, *last, input_shape=(1, 28, 28), device=device)

    def trainer(self, device: str, precision: str = "float32") -> nn.Trainer:
        model, loss = self.model(device), "cross_entropy" if self.classifies else "mse"
        model.precision = precision
        return nn.Trainer(model, loss, nn.Adam(RATE), self.batch)

    def step_seconds(self, device: str, precision: str = "float32") -> float:
        """The data set is one batch, so an epoch is a step."""
        problem, trainer = self.problem(), self.trainer(device, precision)
        fit = trainer.begin_fit(problem.x, problem.y, 2**30, budget_ms=timing.SLICE_MS)
        seconds = timing.step_seconds(timing.in_slices(fit))
        fit.cancel()
        return seconds

    def problem(self) -> Problem:
        model, random = self.model("cpu"), np.random.default_rng(0)
        x = random.standard_normal((self.batch, *model.input_shape), np.float32)
        y = np.sin(x.reshape(len(x), -1)[:, : model.output_shape[0]])
        targets = y.argmax(1) if self.classifies else y
        return Problem([*model.get_weights().values()], x, targets, STEPS)


NARROW = (64, 64, 64, 8)
WORKLOADS = {
    "M1": Workload(NARROW, 256, 2.0),
    "M2": Workload(NARROW, 4096, 2.0),
    "M3": Workload(NARROW, 65536, 1.2, mixed_target=2.5),
    "M4": Workload((784, 256, 256, 10), 1024, 0.8),
    "C1": Workload((), 256, 1.0),
    "N3": Workload((32, 128, 8), 256, 2.0, steps=32),
}


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="bench networks", description=__doc__)
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--profile", action="store_true", help="also print each kernel's time")
    options = parser.parse_args(arguments)
    reason = nn.mlp([1, 1], device=options.device).device_reason_
    columns = {}
    for name in options.only:
        for precision, cells in _measure(WORKLOADS[name], options.device, options.profile):
            columns[f"{name}, {precision}"] = cells
            print(name, precision, cells, flush=True)  # The peers take minutes to compile.
    timing.print_table(f"µs a step on {reason}", columns)


def _measure(
    workload: Workload, device: str, profile: bool
) -> Iterator[tuple[str, dict[str, str]]]:
    problem = workload.problem()
    reference = torch_steps(problem, graph=False, compiled=False, exact=True)
    reference.run()
    expected = reference.result().astype(np.float64)

    def ours(precision: str) -> tuple[float, dict[str, str]]:
        began = time.perf_counter()
        trainer = workload.trainer(device, precision)
        trainer.fit(problem.x, problem.y, STEPS, progress=False)
        first_call = f"{1e3 * (time.perf_counter() - began):,.0f} ms for {STEPS} steps"
        weights = flattened([*trainer.model.get_weights().values()])
        timing.check("kpcore", weights, expected, TOLERANCE)
        if profile:
            print(trainer.profile(problem.x, problem.y))
        return workload.step_seconds(device, precision), {"kpcore's first `fit`": first_call}

    def theirs(problem: Problem) -> Iterator[tuple[str, float]]:
        for name, factory in peers():
            contender = factory(problem)
            contender.run()
            timing.check(name, contender.result(), expected, TOLERANCE)
            yield name, timing.step_seconds(contender.run)

    (seconds, first), plain = ours("float32"), dict(theirs(problem))
    yield "float32", timing.compared(seconds, plain, workload.target) | first
    if workload.mixed_target and choose(device, 0.0).at("mixed").mixed:
        seconds, first = ours("mixed")
        shown = {name: f"{1e6 * own:.1f}" for name, own in theirs(replace(problem, mixed=True))}
        yield "mixed", timing.compared(seconds, plain, workload.mixed_target) | shown | first
