"""The shared libraries that a bundle needs beyond what every player's system has."""

from __future__ import annotations

import os
import re
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path

from kpcore.errors import InputError
from kpcore.godot_install.bundle.binaries import LIBRARY_NAME, Binary, read_binary
from kpcore.godot_install.bundle.interpreters import WANTED, Interpreter

# On Linux, those that manylinux wheels may count on. A second copy of one would also displace the
# one that the graphics driver needs. On Windows, all but the redistributables and Python's own.
SYSTEM = {
    "linux": r"(ld-linux.*|lib(c|m|mvec|dl|rt|util|pthread|resolv|gcc_s|stdc\+\+|z))\.so\.\d+",
    "macos": r"/(usr/lib|System/Library)/.*",
    "windows": r"(api-ms-win-.*|ucrtbase)\.dll",
}
REDISTRIBUTED = re.compile(r"(vcruntime|msvcp\d|vcomp|concrt|python|lib).*", re.IGNORECASE)


def missing_from(
    files: Mapping[str, Path], interpreter: Interpreter, platform: str
) -> dict[str, Path]:
    """The libraries to add, each after those that it needs, which is the order to load them in."""
    system = platform.partition(".")[0]
    held = {Path(name).name.lower() for name in files}
    added: dict[str, Path] = {}

    def visit(path: Path) -> None:
        binary = read_binary(path)
        if platform not in binary.platforms:
            raise InputError(f"{path.name} is built for {binary.platforms[0]}, not {platform}.")
        for need in binary.needs:
            name = need.rpartition("/")[2]
            if re.fullmatch(SYSTEM[system], need, re.IGNORECASE):
                continue
            if not need.startswith("/") and name.lower() in held:
                continue
            folders = () if need.startswith("/") else _folders(path, binary, interpreter)
            found = next((it for folder in folders for it in _find(name, folder, platform)), None)
            if found:
                held.add(name.lower())
                visit(found)
                added[found.name] = found
            elif system != "windows" or REDISTRIBUTED.fullmatch(name):
                raise InputError(
                    f"{path.name} needs {need}, which players may not have and which cannot be "
                    "taken from this Python. In the preset's Kompute > Python Archive, "
                    f"name {WANTED}."
                )

    visit(interpreter.library)
    for name, path in files.items():
        if LIBRARY_NAME.search(name) and path != interpreter.library:
            visit(path)
    return added


def _folders(path: Path, binary: Binary, interpreter: Interpreter) -> list[Path]:
    home = interpreter.home
    folders = [home, home / "lib", home / "Library" / "bin", interpreter.modules]
    if not interpreter.is_this_machines:
        return folders
    own = [re.sub(r"\$\{?ORIGIN\}?", lambda _: str(path.parent), it) for it in binary.search_path]
    chosen = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    kinds = (f"lib/{sysconfig.get_config_var('MULTIARCH')}", "lib64", "lib")
    usual = [Path(root, kind) for root in ("/usr/local", "/usr", "/") for kind in kinds]
    return [*map(Path, [*own, *chosen]), *folders, *usual]


def _find(name: str, folder: Path, platform: str) -> Iterator[Path]:
    # Windows ignores case, and the machine that exports may not.
    for path in folder.glob("*") if platform.startswith("windows") else [folder / name]:
        if path.name.lower() == name.lower() and path.is_file():
            try:
                if platform in read_binary(path).platforms:
                    yield path
            except InputError:  # A 32-bit namesake.
                continue
