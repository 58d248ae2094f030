"""Copying the addon into a project, and telling it which Python to start."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from kpcore.errors import InputError, KomputeError, MissingFileError, StorageError
from kpcore.files import read_file, write_atomically
from kpcore.godot_install import py4godot
from kpcore.godot_install.settings import with_plugin

PACKAGE = Path(__file__).resolve().parents[1]
EXTENSION = "res://addons/kompute/kompute.gdextension"
# What belongs to one machine, or is needed only to build the loader.
NOT_COPIED = {"__pycache__", "loader", "packages", "python.cfg", "runtime"}
# What an earlier version has and this one lacks. Left in a project, it would be exported too.
SUPERSEDED = (
    *("bridge", "drivers", "player", "service"),
    *("files/model_reader.gd*", "nodes/labels.gd*", "nodes/rows.gd*", "nodes/samples.gd*"),
)


def install(project: Path) -> str:
    """Install or update the addon, and return a summary to print."""
    project = Path(project).resolve()
    if not os.path.isfile(project / "project.godot"):
        raise InputError(
            f"{project} holds no project.godot. Give the folder of a Godot project; "
            "Godot's project manager makes one."
        )
    source, target = _addon_source(), project / "addons" / "kompute"
    neighbours = py4godot.interpreters(project)
    if not neighbours:
        _check_embeddable(source)
    settings = read_file(project / "project.godot")
    enabling = with_plugin(settings)
    try:
        if source != target.resolve():
            copy_addon(source, target)
            _remove_superseded(target)
            (target / ".gitignore").write_text("__pycache__/\n/packages/\n/python.cfg\n")
        write_atomically(target / "python.cfg", _configuration().encode())
        _list_extension(project)
        if enabling != settings:
            write_atomically(project / "project.godot", enabling)
        notes = [py4godot.provide(python, project, PACKAGE) for python in neighbours]
    except StorageError:
        raise
    except OSError as error:
        raise StorageError(f"Could not install the addon into {project}: {error}.") from error
    return "\n".join(
        [
            f"Installed the addon in {target}.",
            *(notes or [f"It will use the Python at {sys.executable}."]),
            "Open the project in Godot 4.6 or later and add a KomputeLogisticRegression node.",
        ]
    )


def _addon_source() -> Path:
    in_wheel = PACKAGE / "godot_install" / "files"
    source = in_wheel if in_wheel.is_dir() else PACKAGE.parent / "addons" / "kompute"
    if not any((source / "bin").glob("kompute.*")):
        raise MissingFileError(
            f"The addon's loader is not in {source / 'bin'}. "
            "In a clone of Kompute for Godot, run `python tools/dev.py setup`, or `pip install .` "
            "to install it again."
        )
    return source


def _check_embeddable(source: Path) -> None:
    probe = [sys.executable, "-I", str(source / "python" / "bridge" / "probe.py")]
    found = json.loads(subprocess.run(probe, capture_output=True, check=True).stdout)
    if "error" in found:
        raise KomputeError(f"Godot cannot use the Python at {sys.executable}: {found['error']}.")


def copy_addon(source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for entry in source.iterdir():
        if entry.name in NOT_COPIED:
            continue
        if entry.is_dir():
            copy_addon(entry, target / entry.name)
        else:
            # Rewriting the loader in place would crash an editor that has it open.
            write_atomically(target / entry.name, entry.read_bytes())


def _remove_superseded(target: Path) -> None:
    for path in [path for pattern in SUPERSEDED for path in target.glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _configuration() -> str:
    # The game ignores PYTHONPATH, so what it adds now is written down.
    extra = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    paths = list(dict.fromkeys([*map(os.path.abspath, extra), str(PACKAGE.parent)]))
    return (
        "; Written by `kpcore godot install` for this machine. Keep it out of version control.\n"
        "[python]\n"
        f"executable={json.dumps(sys.executable, ensure_ascii=False)}\n"
        f"paths={json.dumps(paths, ensure_ascii=False)}\n"
    )


def _list_extension(project: Path) -> None:
    """Godot 4.6 aborts when a command-line import is the first to find an extension."""
    listing = project / ".godot" / "extension_list.cfg"
    listing.parent.mkdir(exist_ok=True)
    listed = listing.read_text(encoding="utf-8").splitlines() if listing.exists() else []
    if EXTENSION not in listed:
        write_atomically(listing, "".join(f"{line}\n" for line in [*listed, EXTENSION]).encode())
