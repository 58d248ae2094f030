"""What the addon costs a running game: main-thread time, GPU time, start-up and memory."""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import kpcore
from benchmarks.game_parts import PARTS, Row
from kpcore.godot_install import install

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tools"))

from devkit import engine
from devkit.shell import SetupError

PROJECT = {
    "project.godot": 'config_version=5\n[application]\nrun/main_scene="res://game.tscn"\n',
    # The scene loads the extension itself, to time that.
    ".godot/extension_list.cfg": "",
    ".godot/global_script_class_cache.cfg": "list=[]\n",
}
WINDOW = ["--resolution", "64x64", "--rendering-method", "mobile", "--audio-driver", "Dummy"]
SCENE = (
    '[gd_scene format=3]\n[ext_resource type="Script" path="res://game_{}.gd" id="1"]\n'
    '[node name="Game" type="Node"]\nscript = ExtResource("1")\n'
)


def main(argv: list[str] | None = None) -> None:
    has_gpu = any(device.kind not in ("cpu", "software") for device in kpcore.devices())
    parser = argparse.ArgumentParser(prog="python -m benchmarks.game", description=__doc__)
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
    options = parser.parse_args(argv)
    if min(options.rows, options.features, options.frames, options.batch) < 1:
        parser.error("--rows, --features, --batch and --frames must be positive")
    try:
        godot = engine.obtain()
    except SetupError as error:
        sys.exit(str(error))

    print(f"Godot's {'editor' if engine.has_editor(godot) else 'export template'} build, headless.")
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


def show(title: str, rows: Iterable[Row]) -> None:
    print(f"\n{title}\n\n| {'':2} | {'Measure':64} | {'Value':>11} | {'Target':22} |")
    print(f"|{'-' * 4}|{'-' * 66}|{'-' * 12}:|{'-' * 24}|", flush=True)
    for name, measure, value, verdict in rows:
        print(f"| {name:2} | {measure:64} | {value:>11} | {verdict:22} |", flush=True)


def make_project(project: Path) -> None:
    (project / "project.godot").touch()
    install(project)
    for name, text in PROJECT.items():
        (project / name).write_text(text)
    for script in Path(__file__).parent.glob("game_*.gd"):
        shutil.copy(script, project)


def play_script(
    godot: Path,
    project: Path,
    script: str,
    settings: dict[str, Any],
    window: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
) -> Any:
    """With no options for a `window`, it is headless. `variables` join its environment."""
    (project / "game.tscn").write_text(SCENE.format(script))
    command = [*_opening(godot, project), *(window or ["--headless"])]
    command += ["--fixed-fps", "60"] if settings.get("fixed_fps") else []
    command += ["--", json.dumps(settings)]
    if window and not engine.has_display():
        command = ["xvfb-run", "--auto-servernum", *command]
    limit = 120 + settings.get("frames", 0) * len(settings.get("budgets", ())) / 10
    if script == "memory":
        limit = 1800 + 60 * settings["minutes"]
    elif script == "self_play":
        limit = 1800 + settings["steps"] / 100
    environment = {**engine.environment(godot), **(variables or {})}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=limit)
    _, found, readings = done.stdout.partition("READINGS ")
    if done.returncode or not found:
        sys.exit(f"Godot failed with exit code {done.returncode}:\n{done.stdout}{done.stderr}")
    return json.loads(readings.splitlines()[0])


def _opening(godot: Path, project: Path) -> list[str]:
    if engine.has_editor(godot):
        return [str(godot), "--path", str(project)]
    # An export template may refuse --path, and runs the project in its own folder.
    if not (copy := project / godot.name).exists():
        shutil.copy(godot, copy)
    return [str(copy)]


if __name__ == "__main__":
    main()
