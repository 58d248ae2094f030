"""What the addon costs a running game: main-thread time, GPU time, start-up and memory."""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import kpcore
from benchmarks.game_parts import PARTS
from benchmarks.game_tables import show
from benchmarks.godot_runs import find_godot, make_project, play_script


def main(arguments: Sequence[str]) -> None:
    has_gpu = any(device.kind not in ("cpu", "software") for device in kpcore.devices())
    parser = argparse.ArgumentParser(prog="bench game", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--device", default="vulkan", help="where training runs")
    parser.add_argument("--rows", type=int, default=1 << 20 if has_gpu else 1 << 14)
    parser.add_argument("--features", type=int, default=16)
    parser.add_argument("--batch", type=int, default=256 if has_gpu else 16, help="of the network")
    parser.add_argument("--frames", type=int, default=1000, help="for each budget")
    parser.add_argument("--budgets", type=float, nargs="+", default=[1.0, 2.0, 4.0], metavar="MS")
    parser.add_argument("--steps", type=int, default=1 << 19, help="of each training run")
    parser.add_argument(
        "--moves", type=int, default=1_500_000 if has_gpu else 8192, help="to learn in self-play"
    )
    parser.add_argument("--minutes", type=float, default=0, help="the least that memory runs for")
    options = parser.parse_args(arguments)
    if min(options.rows, options.features, options.frames, options.batch) < 1:
        parser.error("--rows, --features, --batch and --frames must be positive")
    godot = find_godot()
    if not has_gpu:
        print("There is no GPU here: Vulkan figures are from a software driver.")
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder) / "game"
        project.mkdir()
        make_project(project)

        def play(script: str, where: Path = project, **settings: Any) -> Any:
            return play_script(godot, where, script, vars(options) | settings)

        for part in options.parts:
            show(*PARTS[part](project, options, play))
