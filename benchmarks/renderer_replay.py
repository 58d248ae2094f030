"""Baked plans on kpcore's executor, beside the plans that kpcore compiles for the same device."""

from __future__ import annotations

import io
import struct
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import kpcore
from benchmarks.game_parts import Row, Table
from kpcore import nn
from kpcore.bake import Replay, bake
from kpcore.bake.project import requests
from kpcore.modelfile import read_model_file
from kpcore.runtime.backends import choose

BATCHES = (256, 4096)
SOFTWARE_BATCHES = (16,)
STEPS = 8
"""In an epoch."""
CHECKED_EPOCHS = 2
LOGISTIC = (4096, 64)
RATE = 1e-3
SECONDS = 0.3


def measure(device: str) -> Table:
    backend = choose(device, 0.0)
    is_software = backend.adapter is None or backend.adapter.kind == "software"
    batches = SOFTWARE_BATCHES if is_software else BATCHES
    rows = [row for batch in batches for row in _network(batch, device)] + _logistic(device)
    return f"A training step, replayed. {backend.reason}", rows


def _network(batch: int, device: str) -> list[Row]:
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
    trainer = nn.Trainer(model, "mse", nn.Adam(RATE), batch, device)
    return _rows(
        f"64-64-64-8, batch {batch:,}",
        _a_step(lambda steps: executor.run("step", steps), 1024),
        _a_step(lambda steps: trainer.fit(x, y, steps // STEPS, progress=False), 1 << 16),
    )


def _logistic(device: str) -> list[Row]:
    count, features = LOGISTIC
    x = np.random.default_rng(0).standard_normal(LOGISTIC, np.float32)
    y = (x[:, 0] > 0).astype(np.float32)
    replay, name = Replay(bake({"kind": "builtin"})), f"logistic gd {count} {features} 2"
    facts, executor = (
        replay.facts["logistic"] | dict(replay.plans[name].facts),
        replay.load(name, device),
    )

    def fit(steps: int, where: str) -> Any:
        return kpcore.LogisticRegression("gd", RATE, steps, device=where).fit(x, y)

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
    np.testing.assert_allclose(found, fit(passes - 1, "cpu").coef_[0], atol=1e-6)
    return _rows(
        f"Logistic regression, {count:,} x {features}",
        _a_step(lambda steps: executor.run("step", steps), 1024) * STEPS / passes,
        _a_step(lambda steps: fit(steps, device), 1 << 16),
    )


def _record(facts: Mapping[str, Any], values: Mapping[str, float]) -> Any:
    data = bytearray(facts["control_bytes"])
    for name, value in values.items():
        offset, kind = facts["control"][name]
        struct.pack_into("<f" if kind == "f" else "<I", data, offset, value)
    return np.frombuffer(data, np.uint8)


def _a_step(run: Callable[[int], object], most: int) -> float:
    """Seconds, from the difference between two lengths of run, so that starting one cancels out."""

    def seconds(steps: int) -> float:
        began = time.perf_counter()
        run(steps)
        return time.perf_counter() - began

    steps = 2 * STEPS
    seconds(steps)
    while steps < most and seconds(steps) < SECONDS:
        steps *= 2
    gaps = [seconds(steps) - seconds(steps // 2) for _ in range(5)]
    return float(np.median(gaps)) / (steps // 2)


def _rows(what: str, baked: float, own: float) -> list[Row]:
    return [
        ("", f"{what}: the baked plan", f"{1e6 * baked:.1f} µs", ""),
        ("", "The same, as kpcore compiles it for this device", f"{1e6 * own:.1f} µs", ""),
    ]
