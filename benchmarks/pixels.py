"""Agents learn to reach a target from a camera sensor's pixels alone, with a default brain.

It needs only Godot and a display, or Xvfb. game_pixels.gd has the scene.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.game_tables import Row, show, verdict
from benchmarks.godot_runs import WINDOW, find_godot, make_project, play_script

TARGET = 0.9
"""The share of episodes that must end at the target."""


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="bench pixels", description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--steps", type=int, default=12_288, help="of each training run")
    parser.add_argument("--episodes", type=int, default=256, help="behind each score")
    parser.add_argument("--brain", type=json.loads, default={}, help="its properties, as JSON")
    parser.add_argument("--decoy", action="store_true", help="adds a red square to be ignored")
    parser.add_argument("--blind", action="store_true", help="hides the target from the cameras")
    options = parser.parse_args(arguments)
    godot = find_godot()
    title = f"Episodes that end at the target, after {options.steps:,} steps of training"
    show(title, (row for seed in options.seeds for row in _rows(godot, seed, options)))


def _rows(godot: Path, seed: int, options: argparse.Namespace) -> list[Row]:
    settings = vars(options) | {"seed": seed, "seeds": None}
    with tempfile.TemporaryDirectory() as folder:
        make_project(Path(folder))
        found = play_script(godot, Path(folder), "pixels", settings, WINDOW)
    outcome = verdict(f"{TARGET:.0%}", found["trained"] >= TARGET)
    trained = f"Seed {seed}, trained in {found['seconds']:.0f} s on {found['device']}"
    return [
        ("", trained, f"{found['trained']:.1%}", "" if options.blind else outcome),
        ("", f"Seed {seed}, walking at random", f"{found['random']:.1%}", ""),
    ]
