"""The `kpcore` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from kpcore.bake import bake_project
from kpcore.doctor import examine
from kpcore.errors import KomputeError
from kpcore.godot_install import install
from kpcore.inspection import describe
from kpcore.version import __version__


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
        else:
            print(install(options.project))
    except KomputeError as error:
        print(f"kpcore: {error}", file=sys.stderr)
        return 1
    return 0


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
    return parser
