"""Debian packages: those of the running release, and a private copy of Godot from testing.

Debian 12 and 13 carry only Godot 3. Adding testing to the system's apt would upgrade the whole
machine, so its packages are unpacked into one folder and made to use that folder's libraries.
"""

from __future__ import annotations

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from devkit.shell import CACHE, SetupError, run, say

PREFIX = CACHE / "godot"
LIBRARIES = PREFIX / "usr" / "lib" / f"{platform.machine()}-linux-gnu"
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
TESTING_PACKAGES = (
    *("godot", "godot-template-release", "mesa-vulkan-drivers"),
    # Debian 12's are too old for cooperative matrices.
    *("glslang-tools", "spirv-tools", "vulkan-validationlayers"),
)
STARTER = """\
#!/bin/sh
# Debian's build of Godot needs Debian testing's libraries, which are in engine/.
here=$(dirname "$(readlink -f "$0")")
exec "$here/{linker}" "$here/engine/godot" "$@"
"""


def is_debian() -> bool:
    return KEYRING.exists() and shutil.which("apt-get") is not None


def install(packages: Iterable[str]) -> None:
    """Install those of the running release's packages that are missing."""
    missing = [name for name in packages if not _is_installed(name)]
    if missing:
        say(f"Installing {', '.join(missing)}")
        apt = _as_root(missing)
        run(*apt, "update")
        run(*apt, "install", "--yes", "--no-install-recommends", *missing)


def unpack_godot() -> Path:
    """Return the private Godot, fetching it if this is the first use."""
    godot = PREFIX / "usr" / "bin" / "godot"
    finished, contents = PREFIX / "complete", " ".join(TESTING_PACKAGES)
    if not finished.exists() or finished.read_text() != contents:
        install(["patchelf"])
        say("Fetching Godot from Debian testing (about 235 MB)")
        shutil.rmtree(PREFIX, ignore_errors=True)
        PREFIX.mkdir(parents=True)
        downloads = CACHE / "apt"
        for archive in _download_from_testing(downloads):
            run("dpkg", "-x", archive, PREFIX)
        _relocate()
        shutil.rmtree(downloads)
        finished.write_text(contents)
    return godot


def with_newer_libraries(program: str | Path) -> list[str]:
    """A command for one of the private copy's programs by name, or for any program by its path."""
    path = PREFIX / "usr" / "bin" / program
    linker = next(LIBRARIES.glob("ld-linux*"), None)
    if linker is None or not path.exists():
        return [str(program)]
    return [str(linker), "--library-path", str(LIBRARIES), str(path)]


def template_of(godot: Path) -> Path | None:
    """The export template that came with this Godot, if it is Debian's."""
    template = godot.resolve().with_name("godot-template-release")
    return template if template.exists() else None


def make_portable(game: Path) -> None:
    """Free a game exported with Debian's template from the libraries of this machine.

    A program must name its dynamic linker by an absolute path, so a script starts a copy of the
    linker instead. Godot takes that copy for its executable, and looks for its files beside it.
    """
    folder, linker = game.parent / "engine", game.with_suffix(".engine")
    folder.mkdir(exist_ok=True)
    interpreter = Path(run("patchelf", "--print-interpreter", game).strip())
    for library in re.findall(r"=> (.+) \(0x", run(interpreter, "--list", game)):
        if Path(library).name != interpreter.name:
            shutil.copy(library, folder)
    # Drivers and Python load these, and they must match the C library.
    for name in ("libdl.so.2", "libpthread.so.0", "libresolv.so.2", "librt.so.1", "libutil.so.1"):
        shutil.copy(interpreter.resolve().with_name(name), folder)
    shutil.copy(interpreter, linker)
    program = game.replace(folder / "godot")
    run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN", program)
    run("patchelf", "--set-interpreter", linker.name, program)
    game.write_text(STARTER.format(linker=linker.name))
    game.chmod(0o755)


def _is_installed(package: str) -> bool:
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}\n", package]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return "installed" in answer.stdout.split()


def _as_root(wanted: list[str]) -> list[str]:
    apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
    if os.geteuid() == 0:
        return apt
    if shutil.which("sudo"):
        return ["sudo", *apt]
    raise SetupError(f"Run this as root, then try again: apt-get install {' '.join(wanted)}")


def _mirror() -> str:
    """The Debian archive that this machine's apt uses."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = run(*query).split()
    if not mirrors:  # A new machine has no package lists yet.
        run(*_as_root([]), "update")
        mirrors = run(*query).split()
    if not mirrors:
        raise SetupError("apt has no Debian archive among its sources.")
    return mirrors[0]


def _download_from_testing(folder: Path) -> list[Path]:
    for part in ("lists/partial", "cache/archives/partial", "empty"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    (folder / "status").touch()
    (folder / "sources.list").write_text(f"deb [signed-by={KEYRING}] {_mirror()} forky main\n")
    settings = {
        "Dir::Etc::SourceList": folder / "sources.list",
        "Dir::Etc::SourceParts": folder / "empty",
        "Dir::State::Lists": folder / "lists",
        "Dir::State::status": folder / "status",
        "Dir::Cache": folder / "cache",
        "Debug::NoLocking": "true",
    }
    apt = ["apt-get", *(f"-o{name}={value}" for name, value in settings.items())]
    run(*apt, "update")
    run(*apt, "install", "--yes", "--download-only", "--no-install-recommends", *TESTING_PACKAGES)
    return sorted((folder / "cache" / "archives").glob("*.deb"))


def _relocate() -> None:
    """Make the unpacked programs load the unpacked C library and everything built against it."""
    interpreter = next(LIBRARIES.glob("ld-linux*"))
    search_path = f"{LIBRARIES}:{LIBRARIES / 'pulseaudio'}"
    for program in _elf_files(PREFIX.glob("usr/**/*godot*")):
        run("patchelf", "--set-interpreter", interpreter, program)
        run("patchelf", "--force-rpath", "--set-rpath", search_path, program)
    # A library's own RUNPATH would hide the search path that it inherits from the program.
    for library in _elf_files(LIBRARIES.rglob("*.so*")):
        if run("patchelf", "--print-rpath", library).strip():
            run("patchelf", "--remove-rpath", library)


def _elf_files(paths: Iterable[Path]) -> Iterable[Path]:
    for path in paths:
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                magic = file.read(4)
            if magic == b"\x7fELF":
                yield path
