"""Baked plans on kpcore's executor, beside the plans that kpcore compiles for the same device."""

from __future__ import annotations

import io
from collections.abc import Iterator

import numpy as np

import kpcore
from benchmarks import timing
from benchmarks.game_tables import Row
from kpcore import nn
from kpcore.bake import Replay, bake
from kpcore.bake.project import requests
from kpcore.compiler.ports import TENSOR
from kpcore.modelfile import read_model_file
from kpcore.runtime.backends import choose
from kpcore.runtime.executor import Executor

BATCHES = (256, 4096)
SOFTWARE_BATCHES = (16,)
STEPS = 8
"""In an epoch."""
CHECKED_EPOCHS = 2
LOGISTIC = (4096, 64)
RATE = 1e-3
SUBMISSION_SECONDS = 0.01
MOST_TURNS = 512
OWN = "The same, as kpcore compiles it for this device"


def measure(device: str) -> tuple[str, Iterator[Row]]:
    """The rows are measured one by one, as they are taken."""
    backend = choose(device, 0.0)
    is_software = backend.adapter is None or backend.adapter.kind == "software"

    def rows() -> Iterator[Row]:
        yield from _logistic(device)
        for batch in SOFTWARE_BATCHES if is_software else BATCHES:
            yield from _network(batch, device, is_software)

    return f"A training step, replayed. {backend.reason}", rows()


def _network(batch: int, device: str, is_software: bool) -> Iterator[Row]:
    x = np.random.default_rng(0).standard_normal((STEPS * batch, 64), np.float32)
    y, model, stored = np.sin(x[:, :8]), nn.mlp([64, 64, 64, 8], "tanh"), io.BytesIO()
    model.save(stored)
    request = list(requests(read_model_file(io.BytesIO(stored.getvalue())), [batch]))[-1]
    replay = Replay(bake(request, stored.getvalue()))
    settings = {"rate": RATE, "rows": len(x), "last_epoch": 2**31 - 1}
    samples = {"x": x, "targets": y, "sample_weights": np.ones(len(x))}
    first = {TENSOR + name: data for name, data in model.get_weights().items()}
    nn.Trainer(model, "mse", nn.Adam(RATE), batch, "cpu").fit(x, y, CHECKED_EPOCHS, progress=False)
    for key in (key for key in replay.plans if key.startswith("train mse adam")):
        if "fused" in key and is_software:
            continue
        session = replay.load(key, device)
        session.write({**samples, **first, **settings})
        session.run("step", CHECKED_EPOCHS * STEPS)
        found = session.read(*first)
        for name, wanted in model.get_weights().items():
            np.testing.assert_allclose(found[TENSOR + name], wanted, atol=5e-4)
        variant = key.removeprefix("train mse adam").strip() or "portable"
        yield _row(
            f"64-64-64-8, batch {batch:,}: baked, {variant}", _turn_seconds(session.executor)
        )
    trainer = nn.Trainer(model, "mse", nn.Adam(RATE), batch, device)
    fit = trainer.begin_fit(x, y, 2**30, budget_ms=timing.SLICE_MS)
    yield _row(OWN, timing.step_seconds(timing.in_slices(fit)) / STEPS)


def _logistic(device: str) -> Iterator[Row]:
    count, features = LOGISTIC
    x = np.random.default_rng(0).standard_normal(LOGISTIC, np.float32)
    y = (x[:, 0] > 0).astype(np.float32)
    session = Replay(bake({"kind": "builtin"})).load(f"logistic gd {count} {features} 2", device)
    settings = {"rows": count, "classes": 2, "iterations": 2**30, "learning_rate": RATE}
    session.write({"x": x, "targets": y, "sample_weights": np.ones(count), **settings})
    if session.plan.programs["prepare"]:
        session.run("prepare")
    session.run("step", STEPS)
    passes = session.read("passes")["passes"].item()
    found = session.read("tensor/weights")["tensor/weights"][0]
    wanted = kpcore.LogisticRegression("gd", RATE, passes - 1, device="cpu").fit(x, y)
    np.testing.assert_allclose(found, wanted.coef_[0], atol=1e-6)
    what = f"Logistic regression, {count:,} x {features}: the baked plan"
    yield _row(what, _turn_seconds(session.executor) * STEPS / passes)
    endless = kpcore.LogisticRegression("gd", RATE, 2**31 - 1, device=device)
    fit = endless.begin_fit(x, y, budget_ms=None)
    yield _row(OWN, timing.step_seconds(timing.in_slices(fit)))


def _turn_seconds(executor: Executor) -> float:
    """Of the program "step", in submissions long enough that their own cost is lost in them."""
    before = executor.busy_seconds
    executor.run("step", STEPS)
    guess = (executor.busy_seconds - before) / STEPS
    turns = min(max(round(SUBMISSION_SECONDS / guess), 1), MOST_TURNS)

    def run() -> int:
        executor.run("step", turns)
        return turns

    return timing.step_seconds(run)


def _row(what: str, seconds: float) -> Row:
    return "", what, f"{1e6 * seconds:.1f} µs", ""
