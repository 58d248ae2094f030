"""The part of game.py in which brains learn the demo's Connect Four by self-play."""

from __future__ import annotations

import os
import shutil
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.game_tables import Table, verdict
from benchmarks.godot_runs import Play

DEMO = Path(__file__).resolve().parents[1] / "godot_demo" / "connect_four"
# An export template cannot import a project, which is how Godot learns the names of classes.
CLASSES = """list=[{"base": &"Node", "class": &"KomputeAgent", "icon": "", "is_abstract": false,
"is_tool": true, "language": &"GDScript", "path": "res://addons/kompute/nodes/agent.gd"}]
"""
SEEDS, GAMES = range(5), 1000
TARGETS = {"random": 0.95, "look_ahead": 0.70}
PRACTICE = {"boards": 1024, "random_moves": 16}
SETTINGS = {"rollout": 8192, "batch_size": 512, "epochs": 4, "discount": 0.8, "entropy": 0.03}
"""Those of the brain that differ from its defaults."""
CORES_EACH = 2


def self_play(project: Path, options: Namespace, play: Play) -> Table:
    def learn(seed: int) -> Any:
        own = shutil.copytree(project, project.with_name(f"seed-{seed}"))
        add_game(own)
        brain = SETTINGS | {"seed": seed, "device": options.device}
        return play("self_play", own, brain=brain, steps=options.moves, games=GAMES, **PRACTICE)

    with ThreadPoolExecutor(max(1, (os.cpu_count() or 1) // CORES_EACH)) as pool:
        runs = list(pool.map(learn, SEEDS))
    rows, passed = [], 0
    for seed, run in zip(SEEDS, runs, strict=True):
        rows += [
            ("", f"Seed {seed}: training", f"{run['seconds']:.0f} s", ""),
            ("", "Its rating", f"{run['rating']:.0f}", ""),
            ("", "Illegal moves, in training and in play", str(run["illegal_moves"]), "0"),
        ]
        for rival, least in TARGETS.items():
            measure = f"Wins against the {rival.replace('_', '-')} player"
            rows.append(("", measure, f"{run[rival]:.1%}", f"{least:.0%}"))
        passed += not run["illegal_moves"] and all(run[r] >= TARGETS[r] for r in TARGETS)
    outcome = verdict("4", passed >= 4)
    rows.append(("", "Seeds that meet all three targets", f"{passed} of {len(runs)}", outcome))
    title = f"Connect Four after {options.moves:,} moves of self-play. {runs[0]['device']}"
    return title, rows


def add_game(project: Path) -> None:
    shutil.copytree(DEMO, project / DEMO.name)
    (project / ".godot" / "global_script_class_cache.cfg").write_text(CLASSES)
