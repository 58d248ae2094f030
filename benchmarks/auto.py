"""What `device="auto"` takes, against the better of "cpu" and "vulkan", over many sizes."""

from __future__ import annotations

import argparse
import io
import statistics
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from benchmarks import timing
from benchmarks.inference import as_onnx
from benchmarks.network_workloads import NARROW
from kpcore import LogisticRegression, nn, onnx

DEVICES = ("cpu", "vulkan", "auto")
MOST_COST = 1.3
TURNS, TURN_SECONDS = 9, 0.004
PREDICTED = (1, 16, 48, 100, 200, 400, 1000, 3000, 16384)

Work = Callable[[str, int], Callable[[], object]]
"""From a device and a number of rows to the call that is timed."""


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="bench auto", description=__doc__)
    parser.add_argument("--only", default="", help="a word that the work's name has")
    only = parser.parse_args(arguments).only
    for name, work, sizes in _works():
        if only in name:
            timing.print_table(f"{name}: µs", {f"{n:,} rows": _measure(work, n) for n in sizes})


def _works() -> Iterator[tuple[str, Work, Sequence[int]]]:
    for widths in ((8, 32, 4), NARROW, (784, 256, 256, 10)):
        name = "-".join(map(str, widths))
        yield f"predict {name}", partial(_predicting, widths), PREDICTED
        yield f"fit {name}, 10 epochs", partial(_fitting, widths), (64, 128, 256, 1024)
    yield "run 64-64-64-8 from ONNX", _running, PREDICTED
    for features in (2, 64):
        many = (100, 1000, 3000, 10_000, 30_000, 300_000)
        yield f"predict logistic, {features} features", partial(_classifying, features), many
        yield f"fit logistic, {features} features", partial(_regressing, features), many


def _measure(work: Work, rows: int) -> dict[str, str]:
    """The devices take turns, so that a slow moment of the machine falls on all of them."""
    calls = {device: work(device, rows) for device in DEVICES}
    turns = [[_turn(call) for call in calls.values()] for _ in range(TURNS)]
    seconds = dict(zip(calls, map(statistics.median, zip(*turns, strict=True)), strict=True))
    cost = seconds["auto"] / min(seconds["cpu"], seconds["vulkan"])
    cells = {device: f"{1e6 * own:,.0f}" for device, own in seconds.items()}
    return cells | {"Against the better": f"{cost:.2f}x{', MISSED' * (cost > MOST_COST)}"}


def _turn(call: Callable[[], object]) -> float:
    times: list[float] = []
    while sum(times) < TURN_SECONDS:
        times.append(timing.seconds_of(call))
    return statistics.median(times)


def _rows(count: int, width: int) -> timing.Floats:
    return np.random.default_rng(0).standard_normal((count, width), np.float32)


def _predicting(widths: Sequence[int], device: str, rows: int) -> Callable[[], object]:
    return partial(nn.mlp(widths, "tanh", device=device).predict, _rows(rows, widths[0]))


def _fitting(widths: Sequence[int], device: str, rows: int) -> Callable[[], object]:
    trainer, x = nn.Trainer(nn.mlp(widths, "tanh", device=device), "mse"), _rows(rows, widths[0])
    return partial(trainer.fit, x, np.sin(x[:, : widths[-1]]), 10, progress=False)


def _running(device: str, rows: int) -> Callable[[], object]:
    content = as_onnx([*nn.mlp(NARROW).get_weights().values()])
    return partial(onnx.load(io.BytesIO(content), device=device).run, {"x": _rows(rows, NARROW[0])})


def _regressing(features: int, device: str, rows: int) -> Callable[[], object]:
    x = _rows(rows, features)
    labels = x[:, 0] + np.random.default_rng(1).standard_normal(rows) > 0
    return partial(LogisticRegression(device=device).fit, x, labels)


def _classifying(features: int, device: str, rows: int) -> Callable[[], object]:
    x = _rows(100, features)
    model = LogisticRegression(device=device).fit(x, x[:, 0] > 0)
    return partial(model.predict_proba, _rows(rows, features))
