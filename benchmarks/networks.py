"""M1 to M4, C1 and N1 to N3: the time of one training step of a network, beside each peer's."""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from benchmarks import timing
from benchmarks.network_peers import Problem, flattened, peers, torch_steps
from benchmarks.network_workloads import ROWS, Row
from kpcore import nn
from kpcore.runtime.backends import choose

TOLERANCES = {"float32": 0.05, "default": 0.3, "bfloat16": 0.3, "mixed": 0.3}
"""Shares of how far the weights moved. Adam magnifies rounding where a gradient is near zero, so
PyTorch's own N2 is off by 0.13 in bfloat16."""
NEIGHBOUR_TARGET = 1.5


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="bench networks", description=__doc__)
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    parts = ["peers", "compile", "neighbours"]
    leaving = "what to leave out; `compile` is torch.compile and JAX"
    parser.add_argument("--without", nargs="+", choices=parts, default=[], help=leaving)
    parser.add_argument("--profile", action="store_true", help="also print each kernel's time")
    options = parser.parse_args(arguments)
    reason = nn.mlp([1, 1], device=options.device).device_reason_
    for name in options.only:
        found = _measure(ROWS[name], options.device, options.without, options.profile)
        for precision, cells in found:
            timing.print_table(f"µs a step on {reason}", {f"{name}, {precision}": cells})


def _measure(
    row: Row, device: str, without: Sequence[str], profile: bool
) -> Iterator[tuple[str, dict[str, str]]]:
    workload, problem = row.workload, row.workload.problem()
    reference = torch_steps(problem, graph=False, compiled=False, exact=True)
    reference.run()
    start = flattened(problem.weights)
    moved = reference.result().astype(np.float64) - start

    def column(precision: str, theirs: dict[str, float], target: float) -> dict[str, str]:
        began = time.perf_counter()
        trainer = workload.trainer(device, precision)
        trainer.fit(problem.x, problem.y, problem.steps, progress=False)
        first_call = f"{1e3 * (time.perf_counter() - began):,.0f} ms for {problem.steps} steps"
        weights = flattened([*trainer.model.get_weights().values()])
        timing.check("kpcore", weights - start, moved, TOLERANCES[precision])
        if profile:
            print(trainer.profile(problem.x, problem.y))
        seconds = workload.step_seconds(device, precision)
        cells = timing.compared(seconds, theirs, target) | {"kpcore's first `fit`": first_call}
        for other in () if "neighbours" in without else row.neighbours:
            same_work = other.step_seconds(device, precision) * workload.work / other.work
            cells[f"For the same work, {other}"] = timing.share(
                same_work, seconds, NEIGHBOUR_TARGET
            )
        return cells

    def timed(problem: Problem) -> Iterator[tuple[str, float]]:
        for name, factory in () if "peers" in without else peers(problem, "compile" not in without):
            contender = factory()
            contender.run()
            timing.check(name, contender.result() - start, moved, TOLERANCES[problem.precision])
            yield f"{name}, {problem.precision}", timing.step_seconds(contender.run)

    theirs = dict(timed(problem))
    yield "float32", column("float32", theirs, row.target)
    if row.mixed_target and choose(device, 0.0).at("mixed").mixed:
        for precision in ("default", "bfloat16"):
            theirs.update(timed(replace(problem, precision=precision)))
        yield "mixed", column("mixed", theirs, row.mixed_target)
