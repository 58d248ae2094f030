"""The licences of what a bundle holds. Each function names them as they go in `licenses/`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from kpcore.godot_install.bundle.interpreters import Interpreter
from kpcore.godot_install.bundle.trimming import files_in

_LICENCE = re.compile(r"(?i)\.(dist|egg)-info/(licenses/(.+)|((licen[cs]e|copying|notice)[^/]*))$")
# They come with Python for Windows, whose licence has their terms.
_PYTHONS_OWN = re.compile(r"(?i)(python3|vcruntime.*|libffi-\d)\.dll")


def of_interpreter(interpreter: Interpreter) -> dict[str, Path]:
    home = interpreter.home
    if interpreter.packages:
        return dict(files_in(home / "licenses", "packages/*"))
    folders = (home, interpreter.standard_library)
    paths = [path for folder in folders for path in sorted(folder.glob("LICENSE*.txt"))]
    found = {f"python/{path.name}": path for path in paths}
    if not interpreter.is_this_machines:
        # A full standalone build has those of the libraries that are linked into it.
        folder = (home.parent if home.name == "install" else home) / "licenses"
        found |= {f"python/{_as_text(name)}": path for name, path in files_in(folder)}
    return found


def of_package(package: str, files: Iterable[tuple[str, Path]]) -> dict[str, Path]:
    matches = ((_LICENCE.search(name), path) for name, path in files)
    return {
        f"packages/{package}/{_as_text((match[3] or match[4]).replace('/', '-'))}": path
        for match, path in matches
        if match
    }


def of_library(library: Path, interpreter: Interpreter) -> dict[str, Path] | None:
    """None if it has a licence of its own that could not be found."""
    if interpreter.packages or _PYTHONS_OWN.fullmatch(library.name):
        return {}
    if not interpreter.is_this_machines or library.parts[1] not in ("usr", "lib", "lib64"):
        return None
    # Debian names a package after the library and its version; Fedora and Arch, after the project.
    stem, _, version = library.name.partition(".so.")
    patterns = [
        f"doc/{stem}{joint}{version}{end}/copyright" for joint in ("", "-") for end in ("", "t64")
    ]
    patterns += [f"licenses/{name}/*" for name in (stem, stem.removeprefix("lib"))]
    paths = [path for it in patterns for path in Path("/usr/share").glob(it) if path.is_file()]
    return {f"{stem}/{_as_text(path.name)}": path for path in paths} or None


def _as_text(name: str) -> str:
    # Godot's export for macOS takes a file with no extension for a program, and signs it.
    return name if name.endswith((".txt", ".md", ".rst")) else f"{name}.txt"
