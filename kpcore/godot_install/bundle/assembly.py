"""Choosing an interpreter for each platform, and writing its bundle."""

from __future__ import annotations

import hashlib
import importlib.util
import json
import marshal
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kpcore.errors import InputError, KomputeError, StorageError
from kpcore.files import read_file
from kpcore.godot_install import pip
from kpcore.godot_install.bundle import interpreters, libraries, licenses, packages, trimming
from kpcore.godot_install.bundle.binaries import LIBRARY_NAME, PLATFORMS, portable_elf
from kpcore.godot_install.bundle.interpreters import MANIFEST, WANTED, Interpreter
from kpcore.version import __version__

KPCORE = Path(__file__).resolve().parents[2]
# Python ends the whole process if it cannot import these as it starts.
VITAL = re.compile(r".*\._pth|lib/encodings/(__init__|aliases|utf_8)\.pyc?")


@dataclass
class Report:
    summaries: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def discard(bundle: Path) -> None:
    """Delete an earlier bundle, whose files would shadow a new one's. Other folders are spared."""
    if (bundle / MANIFEST).is_file():
        try:
            shutil.rmtree(bundle)
        except OSError as error:
            raise StorageError(
                f"Could not delete the earlier Python in {bundle}: {error.strerror}. "
                "Close the game if it is running, and delete that folder."
            ) from error


def assemble(
    addon: Path,
    out: Path,
    platforms: Sequence[str],
    archives: Sequence[Path] = (),
    wheels: Path | None = None,
    *,
    is_game: bool = True,
) -> Report:
    """Write `out/PLATFORM` for each platform, from an archive, this Python or the addon's.

    One that is not for a game is for the editor: it has onnx, and can make games' bundles itself.
    """
    report = Report()
    try:
        with tempfile.TemporaryDirectory(prefix="kompute-") as name:
            scratch = Path(name)
            for platform, interpreter in _choose(addon, platforms, archives, scratch).items():
                wanted = pip.REQUIREMENTS if is_game else (*pip.REQUIREMENTS, pip.ONNX)
                found = packages.gather(interpreter, platform, wanted, wheels, scratch / platform)
                contents = {it.name: dict(packages.files_of(it)) for it in found}
                files = _list(addon, interpreter, contents, is_game=is_game)
                added = libraries.missing_from(files, interpreter, platform)
                files |= added | _licenses(addon, interpreter, contents, added, report)
                discard(out / platform)
                sources = "bridge/" if is_game else f"packages/python{interpreter.release}/kpcore/"
                _write(out / platform, files, interpreter, platform, sources)
                _describe(out / platform, interpreter, platform, list(added), report)
    except KomputeError:
        raise
    except OSError as error:
        raise StorageError(f"Could not assemble Python in {out}: {error}.") from error
    return report


def _choose(
    addon: Path, platforms: Sequence[str], archives: Sequence[Path], scratch: Path
) -> dict[str, Interpreter]:
    for platform in platforms:
        if platform not in PLATFORMS:
            raise InputError(
                f"Python cannot be shipped for {platform}, only for {', '.join(PLATFORMS)}. "
                "Set the preset's Kompute > Runtime to None."
            )
    offered = []
    for index, archive in enumerate(archives):
        offered.append(interpreters.unpack(archive, scratch / str(index)))
        if set(offered[-1].platforms).isdisjoint(platforms):
            raise InputError(
                f"{archive} holds Python for {offered[-1].platforms[0]}, "
                f"and one for {' or '.join(platforms)} is needed."
            )
    if any(all(platform not in it.platforms for it in offered) for platform in platforms):
        offered.append(interpreters.running(addon))
        unpacked = [addon / "runtime" / platform for platform in platforms]
        offered += [interpreters.unpack(it, scratch) for it in unpacked if it.is_dir()]
    chosen = {name: it for it in reversed(offered) for name in it.platforms if name in platforms}
    if lacking := [platform for platform in platforms if platform not in chosen]:
        options = ["Python Archive", "Second Python Archive"][len(archives) :][: len(lacking)]
        raise InputError(
            f"There is no Python for {' or '.join(lacking)} to ship. In the preset's Kompute > "
            f"{' and '.join(options) or 'Python Archive'}, name {WANTED}. "
            "Or set Kompute > Runtime to None."
        )
    return chosen


def _list(
    addon: Path, interpreter: Interpreter, contents: Mapping[str, dict[str, Path]], *, is_game: bool
) -> dict[str, Path]:
    """Where each file comes from, by its name in the bundle."""
    files = {interpreter.library.name: interpreter.library}
    files |= trimming.interpreter_files(interpreter)
    # A shared interpreter of the same version looks for packages under this name too.
    site = f"packages/python{interpreter.release}"
    for package in contents.values():
        for name, path in package.items():
            if not (is_game and ".dist-info/" in name):
                files[f"{site}/{name}"] = path
    left_out = trimming.KPCORE_IN_A_GAME if is_game else trimming.KPCORE_IN_THE_EDITOR
    files |= {f"{site}/kpcore/{name}": path for name, path in trimming.files_in(KPCORE, left_out)}
    if is_game:
        files |= {
            f"bridge/{name}": path for name, path in trimming.files_in(addon / "python" / "bridge")
        }
    return {name: path for name, path in files.items() if path.name != ".gdignore"}


def _licenses(
    addon: Path,
    interpreter: Interpreter,
    contents: Mapping[str, dict[str, Path]],
    added: Mapping[str, Path],
    report: Report,
) -> dict[str, Path]:
    owners: dict[str, dict[str, Path] | None] = {
        "Python": licenses.of_interpreter(interpreter) or None,
        **{name: licenses.of_package(name, it.items()) or None for name, it in contents.items()},
        **{name: licenses.of_library(path, interpreter) for name, path in added.items()},
        "kpcore": {"packages/kpcore/LICENSE.txt": addon / "LICENSE"},
    }
    if lacking := [name for name, found in owners.items() if found is None]:
        report.warnings.append(
            f"No licence was found for {', '.join(lacking)}. "
            "Add them to the runtime's licenses folder before you publish."
        )
    return {f"licenses/{name}": path for it in owners.values() for name, path in (it or {}).items()}


def _write(
    folder: Path, files: Mapping[str, Path], interpreter: Interpreter, platform: str, sources: str
) -> None:
    """Copy the files, as bytecode if this Python can make it and they are not below `sources`."""
    can_compile = interpreter.version == sys.version_info[:2]
    for name, path in files.items():
        content = read_file(path)
        if name.endswith(".py") and can_compile and not name.startswith(sources):
            name, content = f"{name}c", _bytecode(content, name)
        elif LIBRARY_NAME.search(name) and platform.startswith("linux"):
            content = portable_elf(content)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _bytecode(source: bytes, name: str) -> bytes:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        code = compile(source, name, "exec", dont_inherit=True, optimize=0)
    return importlib.util.MAGIC_NUMBER + bytes(12) + marshal.dumps(code)


def _describe(
    folder: Path, interpreter: Interpreter, platform: str, added: list[str], report: Report
) -> None:
    # Windows names the ._pth file after the DLL, and the others after the program.
    is_windows = platform.startswith("windows")
    program = interpreter.library.stem if is_windows else "python"
    paths = f"lib\nmodules\npackages/python{interpreter.release}\n"
    (folder / f"{program}._pth").write_bytes(paths.encode())
    files = dict(sorted(trimming.files_in(folder)))
    sizes = {name: path.stat().st_size for name, path in files.items()}
    # Signing changes a library's size. Those systems refuse a damaged one by themselves.
    binaries = [interpreter.library.name, *filter(LIBRARY_NAME.search, files)]
    signed = [] if platform.startswith("linux") else binaries
    manifest = {
        "kpcore": __version__,
        "python": interpreter.release,
        "program": f"{program}.exe" if is_windows else program,
        "libraries": [*added, interpreter.library.name],
        "digests": {
            name: hashlib.sha256(read_file(files[name])).hexdigest()
            for name in filter(VITAL.fullmatch, files)
        },
        "sizes": sizes | dict.fromkeys(signed, -1),
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
    (folder / ".gdignore").touch()
    summary = f"Python {interpreter.release} for {platform}, {sum(sizes.values()) / 1e6:.0f} MB"
    if platform.startswith("linux"):
        contents = (read_file(files[name]) for name in binaries)
        needed = [int(minor) for it in contents for minor in re.findall(rb"GLIBC_2\.(\d+)\0", it)]
        summary += f", needing glibc 2.{max([28, *needed])} or later"
    report.summaries.append(f"{summary}.")
