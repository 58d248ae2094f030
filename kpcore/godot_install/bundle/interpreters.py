"""Where a Python keeps its parts: the one that is running, or one in an archive."""

from __future__ import annotations

import json
import re
import runpy
import sys
import sysconfig
import tarfile
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from kpcore.errors import InputError, KomputeError, MissingFileError
from kpcore.files import read_file
from kpcore.godot_install.bundle.binaries import read_binary

MANIFEST = "runtime.json"
OLDEST = (3, 11)
WANTED = (
    'an "install_only" .tar.gz of python-build-standalone, the embeddable zip for Windows, '
    "or this addon's zip for that platform"
)
_LIBPYTHON = re.compile(r"libpython3\.(\d+)\.(?:so(?:\.1\.0)?|dylib)|python3(\d+)\.dll", re.I)


@dataclass(frozen=True)
class Interpreter:
    version: tuple[int, int]
    platforms: tuple[str, ...]
    library: Path
    standard_library: Path
    modules: Path
    home: Path
    is_this_machines: bool = False
    packages: Path | None = None  # A bundle brings its own.

    @property
    def release(self) -> str:
        return "{}.{}".format(*self.version)


def running(addon: Path) -> Interpreter:
    home = Path(sys.base_prefix)
    if (home / MANIFEST).is_file():
        return _bundled(home)
    found = runpy.run_path(str(addon / "python" / "bridge" / "probe.py"))["describe"]()
    if "error" in found:
        raise KomputeError(f"The Python at {sys.executable} cannot be shipped: {found['error']}.")
    library = Path(found["library"])
    # sysconfig's answers are those of the machine that built Python, if it has since been moved.
    folders = [Path(entry) for entry in sys.path if Path(entry).name in ("lib-dynload", "DLLs")]
    standard_library = Path(sysconfig.get_path("stdlib"))
    modules = folders[0] if folders else standard_library / "lib-dynload"
    platforms = read_binary(library).platforms
    return Interpreter(
        sys.version_info[:2], platforms, library, standard_library, modules, home, True
    )


def unpack(archive: Path, scratch: Path) -> Interpreter:
    """The interpreter in an archive, or in a folder where one was unpacked."""
    root = archive if archive.is_dir() else extract(archive, scratch / "archive")
    if manifest := next(root.rglob(MANIFEST), None):
        return _bundled(manifest.parent)
    libraries = [path for path in root.rglob("*3*") if _LIBPYTHON.fullmatch(path.name)]
    library = min(filter(Path.is_file, libraries), key=_plainness, default=None)
    if library is None:
        raise InputError(f"{archive} holds no shared library of Python. Name {WANTED}.")
    minor = int("".join(_LIBPYTHON.findall(library.name)[0]))
    if (3, minor) < OLDEST:
        raise InputError(f"{archive} holds Python 3.{minor}, and 3.11 or later is needed.")
    platforms, home = read_binary(library).platforms, library.parent
    if library.suffix.lower() != ".dll":
        standard_library = home / f"python3.{minor}"
        home, modules = home.parent, standard_library / "lib-dynload"
    elif library.with_suffix(".zip").is_file():
        standard_library, modules = extract(library.with_suffix(".zip"), scratch / "Lib"), home
    else:
        standard_library, modules = home / "Lib", home / "DLLs"
    if not any(standard_library.glob("encodings/utf_8.py*")):
        raise InputError(f"{archive} holds Python without its standard library. Name {WANTED}.")
    return Interpreter((3, minor), platforms, library, standard_library, modules, home)


def extract(archive: Path, folder: Path) -> Path:
    if not archive.is_file():
        raise MissingFileError(f"{archive} does not exist. Name {WANTED}.")
    try:
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(folder)
        elif hasattr(tarfile, "data_filter"):
            with tarfile.open(archive) as tarred:
                # No game needs terminfo, whose links loop on a disk that ignores case.
                members = [own for own in tarred if "terminfo" not in own.name.split("/")]
                tarred.extractall(folder, members, filter="data")
        else:
            raise InputError(
                f"Python before 3.11.4 cannot unpack {archive} safely. "
                "Unpack it yourself, and name the folder."
            )
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise InputError(
            f"{archive} is not a sound .zip or .tar.gz ({cause}). "
            "Download it again, or unpack it yourself and name the folder."
        ) from error
    return folder


def _plainness(library: Path) -> tuple[int, int]:
    """Shallow paths come first, and among them the full name that others link to."""
    return len(library.parts), -len(library.name)


def _bundled(home: Path) -> Interpreter:
    try:
        manifest = json.loads(read_file(home / MANIFEST))
        major, minor = map(int, manifest["python"].split("."))
        library = home / manifest["libraries"][-1]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{home / MANIFEST} is damaged. Unpack the addon's zip again.") from error
    packages = home / "packages" / f"python{major}.{minor}"
    platforms = read_binary(library).platforms
    return Interpreter(
        (major, minor), platforms, library, home / "lib", home / "modules", home, packages=packages
    )
