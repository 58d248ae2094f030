"""`kpcore godot train`: plays a scene through the addon's editor/train_command.gd."""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from kpcore.errors import InputError, KomputeError, MissingFileError

COMMAND = "addons/kompute/editor/train_command.gd"
OLDEST_GODOT = (4, 6)
QUITTING_SECONDS = 10
"""A game that is still in a loop of its own so long after the run has ended is stopped."""


def train(
    project: Path,
    scene: str,
    out: str,
    settings: Mapping[str, object],
    *,
    godot: str | None,
    imports: bool,
    window: bool,
) -> None:
    """`settings` are properties of the run. Ctrl-C saves a checkpoint, and is then raised."""
    project = project.resolve()
    project = project.parent if project.name == "project.godot" else project
    if not os.path.isfile(project / "project.godot"):
        raise InputError(f"{project} holds no project.godot. Give the folder of a Godot project.")
    if not (project / COMMAND).is_file():
        raise MissingFileError(
            f"{project} lacks the addon, or has an older one. Run `kpcore godot install` on it."
        )
    if not out.endswith(".kpmodel"):
        raise InputError(f"--out is {out}. Give a file whose name ends in .kpmodel.")
    path = out if out.startswith(("res://", "user://")) else Path(out).resolve().as_posix()
    given = {"scene": _resource_path(project, scene), "run": {**settings, "model_path": path}}
    engine = [_find_godot(godot), "--no-header", "--path", str(project)]
    if imports:
        _import(engine)
    with tempfile.TemporaryDirectory() as folder:
        engine += ["--audio-driver", "Dummy"] if window else ["--headless"]
        engine += ["--fixed-fps", "60", "--script", f"res://{COMMAND}"]
        _play([*engine, "--", json.dumps(given | {"folder": folder})], Path(folder))


def _resource_path(project: Path, scene: str) -> str:
    """The scene may be named from the project's folder or from the current one."""
    if scene.startswith("uid://"):
        return scene
    for path in (project / scene.removeprefix("res://"), Path(scene)):
        if path.is_file() and path.resolve().is_relative_to(project):
            return f"res://{path.resolve().relative_to(project).as_posix()}"
    raise MissingFileError(f"{project} has no scene {scene}. Give a path such as levels/one.tscn.")


def _find_godot(named: str | None) -> str:
    named = named or os.environ.get("GODOT")
    for path in filter(None, map(shutil.which, [named] if named else ["godot", "godot4"])):
        said = _ask([path, "--headless", "--version"]).stdout
        version = re.search(r"^(\d+)\.(\d+)\.", said, re.MULTILINE)
        is_recent = version and tuple(map(int, version.groups())) >= OLDEST_GODOT
        # An export template would ignore the options, and play the main scene for ever.
        if is_recent and "--import" in _ask([path, "--headless", "--help"]).stdout:
            return path
    wanted = "the editor of Godot 4.6 or later"
    found = f"{named} is not {wanted}" if named else f"PATH does not lead to {wanted}"
    raise MissingFileError(f"{found}. Name its program with --godot, or in the variable GODOT.")


def _import(engine: list[str]) -> None:
    """A game knows its classes and assets only as of the editor's last look at them."""
    print("Importing the project.", flush=True)
    done = _ask([*engine, "--headless", "--import"])
    if done.returncode:
        raise KomputeError(f"Godot could not import the project:\n{done.stdout}")


def _ask(command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )


def _play(command: list[str], folder: Path) -> None:
    stop, answer = folder / "stop", folder / "outcome"

    def on_signal(*_: object) -> None:
        if stop.exists():
            raise KeyboardInterrupt
        stop.touch()
        print("\nWriting a checkpoint. Press Ctrl-C again to stop without it.", file=sys.stderr)

    # Ctrl-C would end Godot on the spot, so it is kept out of the terminal's process group.
    game = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    endings = (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM))
    handlers = {number: signal.signal(number, on_signal) for number in set(endings)}
    try:
        while not answer.exists() and not _ends_within(game, 0.2):
            pass
        _ends_within(game, QUITTING_SECONDS)
    finally:
        game.kill()
        game.wait()
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if not answer.exists():
        raise KomputeError(f"Godot ended with exit code {game.returncode} before the run did.")
    outcome = answer.read_text("utf-8")
    if outcome == "stopped" and stop.exists():
        raise KeyboardInterrupt
    if outcome == "stopped":
        raise KomputeError(
            "The game ended the run early: it quit, removed the brain or stopped its learning. "
            "Put agents back to their start, rather than reloading the scene."
        )
    if outcome != "finished":
        raise KomputeError(outcome)


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    return True
