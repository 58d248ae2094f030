"""Runs one of the game_*.gd scripts in Godot, and gives back what it measured."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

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

Play = Callable[..., Any]
"""`play_script`, with the program and the project already chosen."""


def find_godot() -> Path:
    """It also prints which kind of build that is, since the editor's is slower."""
    try:
        godot: Path = engine.obtain()
    except SetupError as error:
        sys.exit(str(error))
    print(f"Godot's {'editor' if engine.has_editor(godot) else 'export template'} build.")
    return godot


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
