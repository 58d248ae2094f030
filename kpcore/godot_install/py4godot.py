"""Packages for the interpreter that py4godot embeds, whose version is not ours to choose."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from kpcore.errors import InputError, KomputeError
from kpcore.godot_install import pip
from kpcore.godot_install.bundle.binaries import this_platform

# py4godot's name for each platform, by Godot's.
PLATFORM_NAMES = {
    "linux.x86_64": "linux64",
    "linux.arm64": "linuxarm64",
    "windows.x86_64": "windows64",
    "macos.arm64": "darwin64",
}
# With a virtual environment on PATH, py4godot's Python takes it for its own and reads no .pth file
# of ours. Its site-packages stays importable, so a module there leads to the real package.
REDIRECT = """\
# Written by `kpcore godot install`: replaces itself with the kpcore that the addon holds.
import importlib.machinery, importlib.util, os, sys

for folder in {folders!r}:
    folder = os.path.abspath(os.path.join(os.path.dirname(__file__), folder))
    if os.path.isdir(folder) and folder not in sys.path:
        sys.path.append(folder)
holders = [entry for entry in sys.path if os.path.isdir(os.path.join(entry, __name__))]
spec = importlib.machinery.PathFinder.find_spec(__name__, holders)
if spec is None:
    raise ModuleNotFoundError(
        "kpcore is missing. In a project, run `kpcore godot install` again. "
        "For an exported game, set Kompute > Runtime to Python in the preset.",
        name=__name__,
    )
sys.modules[__name__] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[__name__])
"""


@dataclass(frozen=True)
class EmbeddedPython:
    """One of the interpreters in a project's `addons/py4godot/`."""

    folder: Path
    platform: str

    @property
    def release(self) -> str:
        return ".".join(re.findall(r"\d+", self.folder.name)[:2])

    @property
    def site_packages(self) -> Path:
        library = "Lib" if self.platform.startswith("windows") else f"lib/python{self.release}"
        return self.folder / "python" / library / "site-packages"

    @property
    def packages(self) -> str:
        """Where its packages are, below the addon and below an exported game's runtime alike."""
        return f"packages/python{self.release}"


def interpreters(project: Path, platform: str | None = None) -> list[EmbeddedPython]:
    """py4godot's interpreters for a platform, or else for this machine."""
    platform = platform or this_platform()
    if platform not in PLATFORM_NAMES:
        return []
    folders = (project / "addons" / "py4godot").glob(f"cpython-3.*-{PLATFORM_NAMES[platform]}")
    return [EmbeddedPython(folder, platform) for folder in sorted(folders)]


def provide(python: EmbeddedPython, project: Path, kpcore: Path) -> str:
    """Put kpcore and its dependencies where that interpreter finds them, and say so."""
    if not python.site_packages.is_dir():
        raise KomputeError(
            f"py4godot is incomplete: {python.site_packages} is missing. Unpack it again."
        )
    packages = project / "addons" / "kompute" / python.packages
    packages.parent.mkdir(exist_ok=True)
    (packages.parent / ".gdignore").touch()
    # The packages of an earlier install stay until the new ones are complete.
    with tempfile.TemporaryDirectory(dir=packages.parent) as scratch:
        draft = Path(scratch, "new")
        _download(python.release, draft)
        shutil.copytree(kpcore, draft / "kpcore", ignore=shutil.ignore_patterns("__pycache__"))
        if packages.exists():
            packages.rename(Path(scratch, "old"))
        draft.rename(packages)
    write_redirects(project)
    return f"It will share py4godot's Python {python.release}, with kpcore in {packages}."


def write_redirects(project: Path) -> None:
    """Tell each platform's interpreter where its packages are, here and in an exported game.

    py4godot's export copies its whole folder, so that a game is laid out as the project is.
    """
    for python in (it for name in PLATFORM_NAMES for it in interpreters(project, name)):
        site = python.site_packages
        if not site.is_dir():
            continue
        # Relative, so that the project and the game can move.
        root = Path(os.path.relpath(project, site)).as_posix()
        parents = ["addons/kompute", f"kompute_runtime/{python.platform}"]
        folders = [f"{root}/{parent}/{python.packages}" for parent in parents]
        (site / "kompute.pth").write_text("".join(f"{it}\n" for it in folders), encoding="utf-8")
        (site / "kpcore.py").write_text(REDIRECT.format(folders=folders), encoding="utf-8")


def check_runtime(project: Path, runtime: Path) -> None:
    """Refuse a game's runtime whose packages py4godot's interpreter could not import."""
    platform = runtime.name
    pythons = interpreters(project, platform)
    if pythons and not any((runtime / python.packages).is_dir() for python in pythons):
        folder = pythons[-1].folder.relative_to(project).as_posix()
        raise InputError(
            f"On {platform} the game will run in py4godot's Python {pythons[-1].release}, and the "
            f"preset names another version. Set Kompute > Python Archive to {folder}."
        )


def _download(release: str, folder: Path) -> None:
    # py4godot's releases have no pip of their own, so a user could not add onnx later.
    options = ["--no-compile", "--python-version", release, "--only-binary", ":all:"]
    pip.run(
        ["install", *options, "--target", str(folder), *pip.REQUIREMENTS, pip.ONNX],
        f"py4godot's Python {release}",
        "Check that pip is installed and can reach its index, then run this again.",
    )
