"""P1 to P6: models of the shapes that games download, from a host array to a host array."""

from __future__ import annotations

import argparse
import io
import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

import kpcore
from benchmarks import timing
from benchmarks.baked_runs import BakedRun
from benchmarks.pretrained_peers import peers
from benchmarks.pretrained_workloads import NEW_TOKENS, WORKLOADS, Workload
from benchmarks.timing import Floats
from kpcore import nn

LEAST_COSINE = 0.999
NEIGHBOUR_TARGET = P5_TARGET = P6_TARGET = 1.5


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="bench pretrained", description=__doc__)
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parts = ["peers", "compile", "neighbours", "baked"]
    parser.add_argument("--without", nargs="+", choices=parts, default=[], help="what to leave out")
    parser.add_argument("--profile", action="store_true", help="also print each kernel's time")
    options = parser.parse_args(arguments)
    for name in options.only:
        cells = dict(_measure(WORKLOADS[name], options.device, options.without, options.profile))
        timing.print_table("µs a call", {name: cells})


def _measure(
    makers: Sequence[Callable[[], Workload]], device: str, without: Sequence[str], profile: bool
) -> Iterator[tuple[str, str]]:
    """The first of `makers` is the row's workload, and the others are its neighbours."""
    workload, ours = makers[0](), dict[tuple[str, str], float]()
    for setting in workload.settings:
        model, label = (
            _opened(workload, device, *setting),
            "kpcore, {} with {} weights".format(*setting),
        )
        began = time.perf_counter()
        workload.start(model)
        first = time.perf_counter() - began
        ours[setting] = _seconds(workload, model)
        yield label, f"{1e6 * ours[setting]:.1f}, and {first:.1f} s for the first call"
        if profile:
            print(label, model.profile(workload.profiled), sep="\n")
        if setting == workload.settings[0]:
            yield from _new_lengths(workload, model)
            if workload.bakes and "baked" not in without:
                yield (
                    "P6: baked",
                    timing.share(_baked_seconds(workload, model), ours[setting], P6_TARGET),
                )
    best = min(ours, key=ours.__getitem__)
    if "peers" not in without:
        theirs = {}
        for name, call in peers(workload, compiled="compile" not in without):
            if _cosine(call(), workload.expected) >= LEAST_COSINE:
                theirs[name] = timing.call_seconds(call)
        yield from timing.compared(ours[best], theirs, workload.target).items()
    for make in () if "neighbours" in without else makers[1:]:
        other = make()
        other.start(model := _opened(other, device, *best))
        same_work = _seconds(other, model) * workload.work / other.work
        yield (
            f"For the same work, {other.name}",
            timing.share(same_work, ours[best], NEIGHBOUR_TARGET),
        )


def _opened(workload: Workload, device: str, precision: str, weights: str) -> nn.Model:
    file = io.BytesIO(workload.onnx)
    model = kpcore.onnx.load(file, device, weights=weights, max_lengths=workload.bounds)
    model.precision, model.carry = precision, workload.carry
    return model


def _seconds(workload: Workload, model: nn.Model) -> float:
    name = model.outputs[0].name
    _check(workload.start(model), workload)
    if not workload.carry:
        return timing.call_seconds(lambda: model.run(workload.inputs)[name])

    def seconds() -> float:
        """Each token makes the cache longer, so every few it is set back, which is not timed."""
        workload.start(model)
        began = time.perf_counter()
        for _ in range(NEW_TOKENS):
            model.run(workload.inputs)
        return (time.perf_counter() - began) / NEW_TOKENS

    return timing.median_of(seconds)


def _new_lengths(workload: Workload, model: nn.Model) -> Iterator[tuple[str, str]]:
    """P5: the first call at each length, against the median of later ones."""
    if workload.lengthened is None:
        return
    shares = []
    for length in itertools.chain(range(5, 32, 3), range(33, 129, 7)):
        timing.keep_busy(partial(model.run, workload.inputs))
        call = partial(model.run, workload.lengthened(length))
        first, *later = (timing.seconds_of(call) for _ in range(16))
        shares.append(first / statistics.median(later))
    yield (
        "P5: a new length",
        f"{timing.verdict(statistics.median(shares), P5_TARGET)}, {max(shares):.2f}x at worst",
    )


def _baked_seconds(workload: Workload, model: nn.Model) -> float:
    run = BakedRun(model, workload.profiled, workload.carry)
    _check(run.first, workload)
    return timing.call_seconds(run)


def _check(found: Floats, workload: Workload) -> None:
    if not (cosine := _cosine(found, workload.expected)) >= LEAST_COSINE:
        raise SystemExit(f"{workload.name} has a cosine of {cosine:.5f} to PyTorch's float32.")


def _cosine(found: Floats, expected: Floats) -> float:
    a, b = (np.asarray(x, np.float64).ravel() for x in (found, expected))
    return float(a @ b / np.linalg.norm(a) / np.linalg.norm(b))
