"""Baked plans: their cost to the main thread, KomputeVision, and their speed on kpcore's device.

The first two parts need a window, and make one under Xvfb if there is no display.
"""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import renderer_replay
from benchmarks.game_parts import training_rows
from benchmarks.game_tables import Table, show, timed, verdict
from benchmarks.godot_runs import WINDOW, Play, find_godot, make_project, play_script
from kpcore import nn
from kpcore.bake import bake_project

PARTS = ("training", "vision", "replay")
ROWS = 1 << 14
SIGHT = 64


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="bench renderer", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--device", default="vulkan", help="where plans are replayed")
    parser.add_argument("--batch", type=int, default=16, help="of the network in the game")
    parser.add_argument("--frames", type=int, default=1000, help="for each budget")
    parser.add_argument("--budgets", type=float, nargs="+", default=[1.0, 2.0, 4.0], metavar="MS")
    options = parser.parse_args(arguments)
    if min(options.frames, options.batch) < 1:
        parser.error("--batch and --frames must be positive")
    if options.parts != ["replay"]:
        _in_godot(options)
    if "replay" in options.parts:
        show(*renderer_replay.measure(options.device))


def _in_godot(options: argparse.Namespace) -> None:
    godot = find_godot()
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        make_project(project)
        (project / "addons" / "kompute" / "python.cfg").unlink()

        def play(script: str, **settings: Any) -> Any:
            return play_script(godot, project, script, vars(options) | settings, WINDOW)

        if "training" in options.parts:
            for node in ("logistic_regression", "network"):
                show(*_training(project, options, play, node))
        if "vision" in options.parts:
            show(*_vision(project, play))


def _training(project: Path, options: argparse.Namespace, play: Play, node: str) -> Table:
    rows = np.random.default_rng(0).standard_normal((ROWS, 64), np.float32)
    rows.tofile(project / "rows.bin")
    (rows[:, :8] if node == "network" else rows[:, 0] > 0).astype(np.float32).tofile(
        project / "targets.bin"
    )
    nn.mlp([64, 64, 64, 8], "tanh").save(project / "network.kpmodel")
    bake_project(project, [project / "network.kpmodel"], batch_sizes=[options.batch])
    found = play("renderer", node=node)
    what = f"A 64-64-64-8 network, batches of {options.batch}"
    title = f"{what if node == 'network' else 'Logistic regression'}, {ROWS:,} rows of 64."
    return f"{title} {found['device']}", [
        *training_rows(found, options.budgets),
        timed("", "Main thread a frame, median", found["budgets"][0]["main_thread"]),
        timed("", "Main thread a frame before the first weights, worst", max(found["at_start"])),
        timed("", "predict(), one row, on the renderer", found["predict_one"]),
        timed("", 'The same on "auto", which is plain GDScript', found["predict_script"]),
    ]


def _vision(project: Path, play: Play) -> Table:
    layers = [nn.Conv2d(3, 4, 3, stride=2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(900, 4), input_shape=(3, SIGHT, SIGHT))
    model.save(project / "seeing.kpmodel")
    bake_project(project, [project / "seeing.kpmodel"])
    found = play("vision", sight=SIGHT)
    wanted = model.predict(np.reshape(found["picture"], (1, 3, SIGHT, SIGHT)))[0]
    np.testing.assert_allclose(found["answer"], wanted, atol=5e-3)
    rows = []
    for key, how in (("", "one at a time"), ("_each_frame", "one each frame")):
        own, route = found[f"vision{key}"], found[f"route{key}"]
        share = np.median(own) / np.median(route)
        rows += [
            timed("", f"Main thread for a look_async(), {how}", own),
            timed("", "For get_image(), resize, convert and predict_async()", route),
            ("", "KomputeVision's share of that", f"{share:.3f}", verdict("0.1", share <= 0.1)),
        ]
    rows.append(timed("", "get_image() alone", found["reading"]))
    rows.append(("", "Frames from look_async() to its answer", f"{np.median(found['lag']):g}", ""))
    return f"A 1280x720 viewport into a {SIGHT}x{SIGHT} classifier, on {found['device']}", rows
