"""The `kpcore` command."""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Sequence
from pathlib import Path

from kpcore.bake import bake_project
from kpcore.doctor import examine
from kpcore.errors import KomputeError
from kpcore.godot_install import install
from kpcore.godot_install.training import train
from kpcore.inspection import describe
from kpcore.version import __version__

INTERRUPTED = 130
"""The exit code that shells give a program which Ctrl-C ended."""


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        if options.command == "doctor":
            return 0 if examine(options.device) else 1
        if options.command == "bake":
            files = bake_project(options.project, options.models, batch_sizes=options.batch_size)
            print("\n".join(f"Baked {file}" for file in files))
        elif options.command == "inspect":
            print(describe(options.file))
        elif options.action == "train":
            _train(options)
        else:
            print(install(options.project))
    except KomputeError as error:
        print(f"kpcore: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0


def _train(options: argparse.Namespace) -> None:
    given = {"steps": options.steps, "target_score": options.target_score}
    settings = {name: value for name, value in given.items() if value is not None}
    settings["resume"] = not options.restart
    train(
        options.project,
        options.scene,
        options.out,
        settings,
        godot=options.godot,
        imports=options.imports,
        window=options.window,
    )


def count(text: str) -> int:
    """A whole number above 0, as in 500000, 500_000 or 5e5."""
    number = finite(text)
    if number < 1 or not number.is_integer():
        raise ValueError(text)
    return int(number)


def finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kpcore", description="Machine learning on Vulkan.")
    parser.add_argument("--version", action="version", version=f"kpcore {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    doctor = commands.add_parser("doctor", help="list the devices and train a small model on each")
    doctor.add_argument("--device", help='try only this one: "cpu", "vulkan" or "vulkan:N"')
    inspecting = commands.add_parser("inspect", help="show a model's layers and its plan")
    inspecting.add_argument("file", type=Path, metavar="FILE", help="a .kpmodel or .onnx file")
    baking = commands.add_parser("bake", help="bake the plans that a game plays without Python")
    baking.add_argument("project", type=Path, metavar="DIR", help="the folder of project.godot")
    baking.add_argument("models", type=Path, nargs="*", metavar="FILE", help="a .kpmodel file")
    baking.add_argument(
        "--batch-size",
        type=int,
        action="append",
        default=[],
        metavar="N",
        help="also bake the models' training with this batch size; it may be repeated",
    )
    godot = commands.add_parser("godot", help="work with a Godot project")
    actions = godot.add_subparsers(dest="action", required=True)
    installing = actions.add_parser("install", help="add the addon and tie it to this Python")
    installing.add_argument("project", type=Path, metavar="DIR", help="the folder of project.godot")
    _add_training(actions.add_parser("train", help="train a scene's brain with no window"))
    return parser


def _add_training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("project", type=Path, metavar="PROJECT", help="the folder of project.godot")
    parser.add_argument("scene", metavar="SCENE", help="a scene that has a KomputeBrain")
    parser.add_argument("--out", required=True, metavar="FILE", help="the best model's .kpmodel")
    parser.add_argument(
        "--steps", type=count, metavar="N", help="the decisions to train for in all"
    )
    parser.add_argument("--target-score", type=finite, metavar="X", help="stop at this score")
    parser.add_argument("--restart", action="store_true", help="do not resume from the checkpoint")
    parser.add_argument("--window", action="store_true", help="draw the game, as cameras need")
    parser.add_argument("--godot", metavar="PROGRAM", help="by default GODOT, or godot on PATH")
    parser.add_argument(
        "--no-import",
        action="store_false",
        dest="imports",
        help="start sooner, if the editor has seen the project as it is",
    )
