"""The addon beside a renderer that is busy: with Python, and from baked plans without it.

It needs only Godot and a display. Name a release template in GODOT to measure what players get.
"""

from __future__ import annotations

import argparse
import io
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.game_tables import Row, show, timed, verdict
from benchmarks.godot_runs import find_godot, make_project, play_script
from kpcore import nn, rl
from kpcore.bake import bake, bake_project
from kpcore.bake.project import FOLDER, name_of, requests
from kpcore.modelfile import read_model_file

SIDES = {"python": "auto", "baked": "renderer"}
"""Each with the device that its nodes have."""
BATCH, STEPS_AN_EPOCH = 256, 16
AGENTS, ROLLOUT = 256, 4096
ROLLOUT_SECONDS = ROLLOUT / AGENTS * 4 / 60

Readings = dict[str, Any]


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="bench window", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES))
    parser.add_argument("--resolution", default="1920x1080")
    parser.add_argument("--scene-ms", type=float, default=8, help="the scene's GPU time a frame")
    parser.add_argument("--seconds", type=float, default=4, help="that each measure lasts")
    parser.add_argument("--large-rows", type=int, default=1 << 16, help="for the large model")
    options = parser.parse_args(arguments)
    godot = find_godot()
    print(f"At {options.resolution} and 60 frames a second.")
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        _make_game(project, options)
        for part in options.parts:
            found = {side: _play(godot, project, part, side, options) for side in options.sides}
            scene = next(iter(found.values()))
            title = f"The scene takes {scene['scene_ms']:.1f} ms of a frame on {scene['adapter']}."
            show(title, PARTS[part](found))


def network(found: dict[str, Readings]) -> list[Row]:
    rows: list[Row] = []
    for side, own in found.items():
        rate = own["epochs_a_second"] * STEPS_AN_EPOCH
        rows += [
            ("W1", f"{side}: steps a second at 2 ms, on {own['device']}", f"{rate:,.0f}", ""),
            timed("", f"{side}: device time a frame", own["device_ms"]),
            timed("", f"{side}: from train() to the first weights", own["first_weights"]),
            _worst_frame(side, own),
            timed("W5", f"{side}: a blocking predict() of 1,024 rows", own["predict"], 1.5),
        ]
    if len(found) == len(SIDES):
        share = found["baked"]["epochs_a_second"] / found["python"]["epochs_a_second"]
        rows.append(("W1", "Baked against Python", f"{share:.2f}", verdict("0.75", share >= 0.75)))
    return rows


def brain(found: dict[str, Readings]) -> list[Row]:
    rows = []
    for side, own in found.items():
        first, gaps = own["updates"][0], np.diff(own["updates"])
        keeps_up = 1050 * ROLLOUT_SECONDS
        rows += [
            timed(
                "W2", f"{side}: from update to update, on {own['device']}", gaps.mean(), keeps_up
            ),
            timed("W3", f"{side}: from ready to the first update, cold", first, 2500),
            timed("", f"{side}: from ready to the first decision", own["first_decision"]),
            _worst_frame(side, own),
        ]
    return rows


def many(found: dict[str, Readings]) -> list[Row]:
    rows = []
    for side, own in found.items():
        for count, run in own["counts"].items():
            slow, advanced = np.percentile(run["frames"], 99), int(run["advanced"])
            outcome = verdict("all", advanced == int(count))
            rows += [
                timed("W6", f"{side}: frames as {count} train, 99th percentile", slow, 17.5),
                ("W6", f"{side}: those of them that advanced", f"{advanced}", outcome),
                timed("", f"{side}: the worst frame since they were made", run["worst"]),
            ]
    return rows


def overtaking(found: dict[str, Readings]) -> list[Row]:
    rows: list[Row] = []
    for own in found.values():
        for device, run in own["devices"].items():
            most = max(run["small"])
            what = f"{device}: frames for a small run_async(), the most of {len(run['small'])}"
            rows += [
                ("W7", what, f"{most:g}", verdict("3", most <= 3)),
                ("", f"{device}: frames for the large one meanwhile", f"{run['large']:g}", ""),
            ]
    return rows


def _make_game(project: Path, options: argparse.Namespace) -> None:
    make_project(project)
    actions: dict[str, rl.Continuous | rl.Discrete] = {
        "move": rl.Continuous(2),
        "gear": rl.Discrete(3),
    }
    models: dict[str, nn.Model | rl.Policy] = {
        "network": nn.mlp([64, 64, 64, 8], "tanh", device="cpu"),
        "policy": rl.Policy({"sight": 16}, actions, device="cpu"),
        "large": nn.mlp([64, *[1024] * 8, 8] if "overtaking" in options.parts else [1, 1]),
    }
    for name, model in models.items():
        model.save(project / f"{name}.kpmodel")
    rows = np.random.default_rng(0).standard_normal((BATCH * STEPS_AN_EPOCH, 64), np.float32)
    rows.tofile(project / "rows.bin")
    np.sin(rows[:, :8]).tofile(project / "targets.bin")
    bake_project(project, [project / "large.kpmodel"])
    for name in ("network", "policy"):
        content = (project / f"{name}.kpmodel").read_bytes()
        for request in requests(read_model_file(io.BytesIO(content)), [BATCH]):
            request |= {"rollout": str(ROLLOUT)} if "rollout" in request else {}
            (project / FOLDER / name_of(request)).write_bytes(bake(request, content))


def _play(
    godot: Path, project: Path, part: str, side: str, options: argparse.Namespace
) -> Readings:
    settings = vars(options) | {"part": part, "device": SIDES[side], "batch": BATCH}
    settings |= {"agents": AGENTS, "rollout": ROLLOUT}
    window = ["--resolution", options.resolution, "--disable-vsync", "--audio-driver", "Dummy"]
    config = project / "addons" / "kompute" / "python.cfg"
    hidden = config.rename(config.with_suffix(".away" if side == "baked" else ".cfg"))
    try:
        # No kernel is compiled yet, as on a player's first run.
        with tempfile.TemporaryDirectory() as cache:
            cold = dict.fromkeys(("XDG_CACHE_HOME", "KPCORE_CACHE", "MESA_SHADER_CACHE_DIR"), cache)
            cold["__GL_SHADER_DISK_CACHE_PATH"] = cache
            readings: Readings = play_script(godot, project, "window", settings, window, cold)
            return readings
    finally:
        hidden.rename(config)


def _worst_frame(side: str, own: Readings) -> Row:
    return timed("W4", f"{side}: the worst frame since the node was made", max(own["frames"]), 20)


PARTS: dict[str, Callable[[dict[str, Readings]], list[Row]]] = {
    part.__name__: part for part in (network, brain, many, overtaking)
}
