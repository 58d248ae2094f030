"""What the addon costs a running game: main-thread time, GPU time a frame, and start-up."""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import kpcore
from kpcore.godot_install import install

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tools"))

from devkit import engine
from devkit.shell import SetupError

START_UP_RUNS = 7
PROJECT = {
    "project.godot": 'config_version=5\n[application]\nrun/main_scene="res://game.tscn"\n',
    "game.tscn": (
        '[gd_scene format=3]\n[ext_resource type="Script" path="res://game.gd" id="1"]\n'
        '[node name="Game" type="Node"]\nscript = ExtResource("1")\n'
    ),
    # The scene loads the extension itself, to time that.
    ".godot/extension_list.cfg": "",
    ".godot/global_script_class_cache.cfg": "list=[]\n",
}

Row = tuple[str, str, float, str]  # Name, measure, milliseconds, verdict.


def main(argv: list[str] | None = None) -> None:
    has_gpu = any(device.kind not in ("cpu", "software") for device in kpcore.devices())
    parser = argparse.ArgumentParser(prog="python -m benchmarks.game", description=__doc__)
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--rows", type=int, default=1 << 20 if has_gpu else 1 << 14)
    parser.add_argument("--features", type=int, default=16)
    parser.add_argument("--frames", type=int, default=1000, help="for each budget")
    parser.add_argument("--budgets", type=float, nargs="+", default=[1.0, 2.0, 4.0], metavar="MS")
    options = parser.parse_args(argv)
    if min(options.rows, options.features, options.frames) < 1:
        parser.error("--rows, --features and --frames must be positive")
    try:
        godot = engine.obtain()
    except SetupError as error:
        sys.exit(str(error))

    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        _make_project(project, options.rows, options.features)
        starts = [_play(godot, project, {"frames": 0})["start_up"] for _ in range(START_UP_RUNS)]
        readings = _play(godot, project, vars(options))

    build = "editor" if engine.has_editor(godot) else "export template"
    print(f"Godot's {build} build, headless. {readings['device']}")
    if not has_gpu:
        print("There is no GPU here: Vulkan figures are from a software driver.")
    print(f"Gradient descent on {options.rows:,} rows of {options.features} features.\n")
    print(f"| {'':2} | {'Measure':62} | {'ms':>8} | {'Target':22} |")
    print(f"|{'-' * 4}|{'-' * 64}|{'-' * 9}:|{'-' * 24}|")
    for name, measure, value, verdict in _rows(readings, starts, options.budgets):
        print(f"| {name:2} | {measure:62} | {value:8.3f} | {verdict:22} |")


def _make_project(project: Path, rows: int, features: int) -> None:
    (project / "project.godot").touch()
    install(project)
    for name, text in PROJECT.items():
        (project / name).write_text(text)
    shutil.copy(Path(__file__).with_suffix(".gd"), project)
    random = np.random.default_rng(0)
    data = random.standard_normal((rows, features), np.float32)
    data.tofile(project / "rows.bin")
    (data.sum(axis=1) > random.logistic(size=rows)).astype(np.int32).tofile(project / "labels.bin")


def _play(godot: Path, project: Path, settings: dict[str, Any]) -> Any:
    command = [str(godot), "--headless", "--path", str(project), "--", json.dumps(settings)]
    limit = 120 + settings["frames"] * len(settings.get("budgets", ())) / 10
    done = subprocess.run(
        command, env=engine.environment(godot), capture_output=True, text=True, timeout=limit
    )
    _, found, readings = done.stdout.partition("READINGS ")
    if done.returncode or not found:
        sys.exit(f"Godot failed with exit code {done.returncode}:\n{done.stdout}{done.stderr}")
    return json.loads(readings.splitlines()[0])


def _rows(readings: Any, starts: list[float], budgets: list[float]) -> list[Row]:
    main_thread = np.concatenate([run["main_thread"] for run in readings["budgets"]])
    rows = [
        _row("G1", "Main thread a frame, 99th percentile", np.percentile(main_thread, 99), 0.3),
        _row("G1", "Main thread a frame, worst", main_thread.max(), 2.0),
        _row("", "The same, while Python starts", max(readings["main_thread_at_start"])),
    ]
    for budget, run in zip(budgets, readings["budgets"], strict=True):
        measure = f"Device time a frame with a budget of {budget:g} ms"
        slow = np.percentile(run["device"], 99)
        rows.append(_row("G4", f"{measure}, 99th percentile", slow, 1.25 * budget, 0.75 * budget))
        rows.append(_row("", f"{measure}, median", np.median(run["device"])))
    return [
        *rows,
        _row("G5", "Loading the extension and the scripts, making a node", np.median(starts), 10),
        _row("", "The first train() call", readings["first_train_call"]),
        _row("", "From that call to the first weights", readings["first_weights"]),
        _row("", "A later train() call, packed rows", readings["train_call"]),
        _row("", "A train() call, 100,000 nested rows", readings["nested_train_call"]),
        _row("", "predict(), one row, once a frame", np.median(readings["predict_one"])),
        _row("", "The same, during training", np.median(readings["predict_training"])),
        _row("", "predict(), 1,000 rows, once a frame", np.median(readings["predict_many"])),
    ]


def _row(name: str, measure: str, value: Any, most: float = 0.0, least: float = 0.0) -> Row:
    target = f"{least:g} to {most:g}" if least else f"{most:g}"
    verdict = f"{target}: {'met' if least <= value <= most else 'MISSED'}" if most else ""
    return name, measure, float(value), verdict


if __name__ == "__main__":
    main()
