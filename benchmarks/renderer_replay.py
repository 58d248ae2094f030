"""Baked plans on kpcore's executor, beside the plans that kpcore compiles for the same device."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import kpcore
from benchmarks import timing
from benchmarks.game_parts import Row
from kpcore import nn
from kpcore.bake import Replay, bake
from kpcore.bake.project import requests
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
            yield from _network(batch, device)

    return f"A training step, replayed. {backend.reason}", rows()


def _network(batch: int, device: str) -> Iterator[Row]:
    x = np.random.default_rng(0).standard_normal((STEPS * batch, 64), np.float32)
    y, model, stored = np.sin(x[:, :8]), nn.mlp([64, 64, 64, 8], "tanh"), io.BytesIO()
    model.save(stored)
    request = list(requests(read_model_file(io.BytesIO(stored.getvalue())), [batch]))[-1]
    replay, name = Replay(bake(request, stored.getvalue())), "train mse adam 0"
    facts, executor = replay.facts | dict(replay.plans[name].facts), replay.load(name, device)

    def weights() -> Any:
        return np.concatenate([model.get_weights()[key].ravel() for key, _ in facts["trainable"]])

    settings = {"rate": RATE, "penalty": 0, "rows": len(x), "last_epoch": 2**31 - 1}
    executor.write("control", _record(facts, facts["optimizers"]["adam"]["fixed"] | settings))
    executor.write(facts["buffer"], weights(), facts["vectors"]["weights"])
    executor.write(facts["records"], np.hstack([x, y]))
    executor.run("step", CHECKED_EPOCHS * STEPS)
    nn.Trainer(model, "mse", nn.Adam(RATE), batch, "cpu").fit(x, y, CHECKED_EPOCHS, progress=False)
    found = executor.read(facts["buffer"], np.float32, weights().size, facts["vectors"]["weights"])
    np.testing.assert_allclose(found, weights(), atol=5e-4)
    yield _row(f"64-64-64-8, batch {batch:,}: the baked plan", _turn_seconds(executor))
    trainer = nn.Trainer(model, "mse", nn.Adam(RATE), batch, device)
    fit = trainer.begin_fit(x, y, 2**30, budget_ms=timing.SLICE_MS)
    yield _row(OWN, timing.step_seconds(timing.in_slices(fit)) / STEPS)


def _logistic(device: str) -> Iterator[Row]:
    count, features = LOGISTIC
    x = np.random.default_rng(0).standard_normal(LOGISTIC, np.float32)
    y = (x[:, 0] > 0).astype(np.float32)
    replay, name = Replay(bake({"kind": "builtin"})), f"logistic gd {count} {features} 2"
    facts, executor = (
        replay.facts["logistic"] | dict(replay.plans[name].facts),
        replay.load(name, device),
    )

    settings = {"rows": count, "classes": 2, "iterations": 2**30, "learning_rate": RATE}
    executor.write("control", _record(facts, settings))
    for chunk in facts["chunks"]:
        own = slice(chunk["first_row"], chunk["first_row"] + chunk["capacity"])
        executor.write(chunk["buffer"], x[own])
        executor.write(chunk["buffer"], y[own], chunk["labels"])
    if replay.plans[name].programs["prepare"]:
        executor.run("prepare")
    executor.run("step", STEPS)
    passes = int(executor.read("control", np.uint32, 1, facts["control"]["passes"][0])[0])
    found = executor.read("vectors", np.float32, features, facts["model"][1])
    wanted = kpcore.LogisticRegression("gd", RATE, passes - 1, device="cpu").fit(x, y)
    np.testing.assert_allclose(found, wanted.coef_[0], atol=1e-6)
    what = f"Logistic regression, {count:,} x {features}: the baked plan"
    yield _row(what, _turn_seconds(executor) * STEPS / passes)
    endless = kpcore.LogisticRegression("gd", RATE, 2**31 - 1, device=device)
    fit = endless.begin_fit(x, y, budget_ms=None)
    yield _row(OWN, timing.step_seconds(timing.in_slices(fit)))


def _record(facts: Mapping[str, Any], values: Mapping[str, float]) -> Any:
    data = bytearray(facts["control_bytes"])
    for name, value in values.items():
        offset, kind = facts["control"][name]
        struct.pack_into("<f" if kind == "f" else "<I", data, offset, value)
    return np.frombuffer(data, np.uint8)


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
