"""Packages for the interpreter that py4godot embeds, whose version is not ours to choose."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from kpcore.errors import KomputeError
from kpcore.godot_install import pip
from kpcore.godot_install.bundle.binaries import this_platform

# With a virtual environment on PATH, py4godot's Python takes it for its own and reads no .pth file
# of ours. Its site-packages stays importable, so a module there leads to the real package.
SIGNPOST = """\
# Written by `kpcore godot install`: replaces itself with the kpcore that the addon holds.
import importlib.util, os, sys

packages = os.path.abspath(os.path.join(os.path.dirname(__file__), {relative!r}))
if packages not in sys.path:
    sys.path.append(packages)
spec = importlib.util.spec_from_file_location(__name__, f"{{packages}}/kpcore/__init__.py")
sys.modules[__name__] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[__name__])
"""


def interpreters(project: Path) -> list[Path]:
    """The folders of py4godot's interpreters that run on this machine."""
    linux = "linuxarm64" if this_platform().endswith("arm64") else "linux64"
    name = {"win32": "windows64", "darwin": "darwin64"}.get(sys.platform, linux)
    return sorted((project / "addons" / "py4godot").glob(f"cpython-3.*-{name}"))


def provide(interpreter: Path, addon: Path, kpcore: Path) -> str:
    """Put kpcore and its dependencies where that interpreter finds them, and say so."""
    version = ".".join(re.findall(r"\d+", interpreter.name)[:2])
    library = "Lib" if sys.platform == "win32" else f"lib/python{version}"
    site = interpreter / "python" / library / "site-packages"
    if not site.is_dir():
        raise KomputeError(f"py4godot is incomplete: {site} is missing. Unpack it again.")

    packages = addon / "packages" / f"python{version}"
    packages.parent.mkdir(exist_ok=True)
    (packages.parent / ".gdignore").touch()
    # The packages of an earlier install stay until the new ones are complete.
    with tempfile.TemporaryDirectory(dir=packages.parent) as scratch:
        draft = Path(scratch, "new")
        _download(version, draft)
        shutil.copytree(kpcore, draft / "kpcore", ignore=shutil.ignore_patterns("__pycache__"))
        if packages.exists():
            packages.rename(Path(scratch, "old"))
        draft.rename(packages)
    # Relative, so that the project can move.
    relative = os.path.relpath(packages.resolve(), site.resolve())
    (site / "kompute.pth").write_text(f"{relative}\n", encoding="utf-8")
    (site / "kpcore.py").write_text(SIGNPOST.format(relative=relative), encoding="utf-8")
    return f"It will share py4godot's Python {version}, with kpcore in {packages}."


def _download(version: str, folder: Path) -> None:
    # py4godot's releases have no pip of their own.
    options = ["--no-compile", "--python-version", version, "--only-binary", ":all:"]
    pip.run(
        ["install", *options, "--target", str(folder), *pip.REQUIREMENTS],
        f"py4godot's Python {version}",
        "Check that pip is installed and can reach its index, then run this again.",
    )
