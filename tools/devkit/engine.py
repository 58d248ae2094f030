"""Finding Godot, and the environment that it runs in."""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from devkit import debian
from devkit.shell import SetupError

OLDEST = (4, 6)
ADVICE = (
    "Install Godot 4.6 or later from https://godotengine.org/download, "
    "then put it on PATH as `godot` or name it in the GODOT environment variable."
)


def find() -> Path | None:
    """The Godot named by GODOT, else one on PATH, else the one fetched earlier."""
    if named := os.environ.get("GODOT"):
        path = shutil.which(named)
        if path is None or _version(path) < OLDEST:
            raise SetupError(f"GODOT is {named}, which is not Godot 4.6 or later. {ADVICE}")
        return Path(path).absolute()
    for name in ("godot", "godot4"):
        if (path := shutil.which(name)) and _version(path) >= OLDEST:
            return Path(path).absolute()
    return debian.unpack_godot() if (debian.PREFIX / "complete").exists() else None


def obtain() -> Path:
    if godot := find():
        return godot
    if not debian.is_debian():
        raise SetupError(f"Godot was not found, and can be fetched only on Debian. {ADVICE}")
    try:
        return debian.unpack_godot()
    except SetupError as error:
        raise SetupError(f"{error}\nGodot could not be fetched. {ADVICE}") from error


def environment(godot: Path) -> dict[str, str]:
    """This process's environment, plus a software driver if the fetched Godot needs one."""
    variables = dict(os.environ, GODOT_SILENCE_ROOT_WARNING="1")
    is_chosen = "VK_DRIVER_FILES" in variables or "VK_ICD_FILENAMES" in variables
    if godot.is_relative_to(debian.PREFIX) and not is_chosen and not _has_gpu():
        drivers = (debian.PREFIX / "usr/share/vulkan/icd.d").glob("lvp_icd*.json")
        variables["VK_DRIVER_FILES"] = os.pathsep.join(map(str, drivers))
    return variables


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def has_editor(godot: Path) -> bool:
    """An export template runs projects too, but cannot import them."""
    return "--import" in _ask(str(godot), "--help")


def _has_gpu() -> bool:
    return any(any(Path("/dev").glob(name)) for name in ("dri/renderD*", "nvidia[0-9]*", "dxg"))


def _version(program: str) -> tuple[int, ...]:
    found = re.search(r"^(\d+)\.(\d+)\.", _ask(program, "--version"), re.MULTILINE)
    return tuple(map(int, found.groups())) if found else ()


@functools.cache
def _ask(program: str, option: str) -> str:
    try:
        command = [program, "--headless", option]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=30, check=False
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
