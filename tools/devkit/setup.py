"""Bringing a machine from a fresh checkout to a working one. A step that is done is skipped."""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from devkit import debian, engine, loader
from devkit.shell import CACHE, ROOT, VENV, SetupError, run, say

PYTHON = VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
DEBIAN_PACKAGES = (
    "git",
    "glslang-tools",
    "libvulkan1",
    "mesa-vulkan-drivers",
    "patchelf",
    "spirv-cross",
    "spirv-tools",
    "vulkan-validationlayers",
    "xauth",
    "xvfb",
)


def everything() -> Path:
    """Set the checkout up, and return the Godot to use."""
    system_packages()
    with ThreadPoolExecutor(1) as beside:
        fetching = beside.submit(engine.obtain)
        virtual_environment("dev")
        loader.build(PYTHON)
        run(PYTHON, "-c", "from kpcore.godot_install import install; install('.')")
    godot = fetching.result()
    _import_project(godot)
    return godot


def system_packages() -> None:
    if not debian.is_debian():
        return
    packages = list(DEBIAN_PACKAGES)
    if sys.base_prefix == "/usr":  # Debian splits these two off its own Python.
        version = "{}.{}".format(*sys.version_info)
        packages += [f"python{version}-venv", f"libpython{version}"]
    debian.install(packages)


def virtual_environment(extra: str) -> None:
    """Make .venv, with the checkout and one of its extras installed."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    wanted = repr([str(ROOT), settings["build-system"], settings["project"]])
    stamp = VENV / f"{extra}.stamp"
    if _is_current(stamp, wanted):
        return
    say(f"Installing kpcore[{extra}] into .venv")
    if not PYTHON.exists() or not any(PYTHON.parent.glob("pip*")):
        run(sys.executable, "-m", "venv", VENV)
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet"]
    # The compiler stays in .venv, to rebuild the loader when its source changes.
    run(*pip, "editables", *settings["build-system"]["requires"])
    run(*pip, "--no-build-isolation", "--editable", f".[{extra}]")
    stamp.write_text(_digest(wanted))


def _import_project(godot: Path) -> None:
    """Scripts can name the addon's classes only after the editor has scanned the project."""
    scripts = sorted([*loader.ADDON.rglob("*.gd"), *(ROOT / "godot_demo").rglob("*.gd")])
    wanted = repr([(str(script), script.stat().st_mtime) for script in scripts])
    stamp = ROOT / ".godot" / "import.stamp"
    if _is_current(stamp, wanted) or not engine.has_editor(godot):
        return
    say("Importing the Godot project")
    CACHE.mkdir(exist_ok=True)
    # The editor's own settings are kept apart from those of the user's Godot.
    variables = engine.environment(godot) | {"XDG_CONFIG_HOME": os.fspath(CACHE / "config")}
    try:
        run(godot, "--headless", "--path", ROOT, "--import", env=variables, timeout=300)
    except subprocess.TimeoutExpired as error:
        raise SetupError("Godot's import hung. Delete .godot/ and try again.") from error
    stamp.write_text(_digest(wanted))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _is_current(stamp: Path, wanted: str) -> bool:
    return stamp.exists() and stamp.read_text() == _digest(wanted)
