"""The packages that kpcore needs: those installed here, or another platform's wheels."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from importlib import metadata
from pathlib import Path

from kpcore.errors import InputError, KomputeError, MissingFileError
from kpcore.godot_install import pip
from kpcore.godot_install.bundle import trimming
from kpcore.godot_install.bundle.interpreters import Interpreter, extract

# The oldest systems that the loaders run on. pip takes wheels for older macOS by itself.
PIP_PLATFORMS = {
    "linux.x86_64": "manylinux_2_28_x86_64 manylinux_2_27_x86_64 manylinux2014_x86_64",
    "linux.arm64": "manylinux_2_28_aarch64 manylinux_2_27_aarch64 manylinux2014_aarch64",
    "windows.x86_64": "win_amd64",
    "windows.arm64": "win_arm64",
    "macos.x86_64": "macosx_11_0_x86_64",
    "macos.arm64": "macosx_11_0_arm64",
}
WHEEL_TAGS = {
    "linux.x86_64": "*manylinux*_x86_64 linux_x86_64",
    "linux.arm64": "*manylinux*_aarch64 linux_aarch64",
    "windows.x86_64": "win_amd64",
    "windows.arm64": "win_arm64",
    "macos.x86_64": "macosx_*_x86_64 macosx_*_universal2",
    "macos.arm64": "macosx_*_arm64 macosx_*_universal2",
}
_WHEEL = re.compile(r"([\w.]+)-([^-]+)(?:-\d[^-]*)?-([\w.]+)-([\w.]+)-([\w.]+)\.whl")


def gather(
    interpreter: Interpreter,
    platform: str,
    requirements: Iterable[str],
    wheels: Path | None,
    scratch: Path,
) -> list[metadata.Distribution]:
    """The required packages and all that they require, in builds that suit the interpreter."""
    options = ["--python-version", interpreter.release, "--only-binary", ":all:"]
    options += [f"--platform={tag}" for tag in PIP_PLATFORMS[platform].split()]
    requirements = list(requirements)
    command = " ".join(["pip download", *options, *map(_name, requirements)])
    advice = f"Run `{command}` in an empty folder, and name that in the preset's Kompute > Wheels."
    if wheels is None and (interpreter.is_this_machines or interpreter.packages):
        places = [str(interpreter.packages)] if interpreter.packages else sys.path
        lack = "The Python being shipped has no {}. Install it with pip."
        return list(_closure(requirements, places, lack, set()))
    if wheels is None:
        wheels = scratch / "wheels"
        purpose = f"Python {interpreter.release} on {platform}"
        pip.run(["download", *options, "--dest", str(wheels), *requirements], purpose, advice)
    if not wheels.is_dir():
        raise MissingFileError(f"The folder of wheels {wheels} does not exist. {advice}")
    places = [
        str(extract(wheel, scratch / "unpacked" / wheel.stem))
        for wheel in _suitable(wheels, interpreter.version[1], platform)
    ]
    lack = f"There is no wheel of {{}} for Python {interpreter.release} on {platform} in "
    lack += f"{wheels}. {advice}".replace("{", "{{").replace("}", "}}")
    return list(_closure(requirements, places, lack, set()))


def files_of(package: metadata.Distribution) -> Iterator[tuple[str, Path]]:
    record = package.read_text("RECORD")
    if record is None:
        raise KomputeError(
            f"{package.name} has no record of its files, as when the system's package manager "
            "installs it. Use a virtual environment, or name a folder of wheels in the preset."
        )
    for line in record.splitlines():
        name = line.rsplit(",", 2)[0].strip('"')
        if not trimming.is_left_out(name, trimming.PACKAGES):
            # In a bundle, bytecode has taken the place of source.
            for kept in (name, name + "c"):
                if (path := Path(str(package.locate_file(kept)))).is_file():
                    yield kept, path
                    break


def _name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0]


def _closure(
    requirements: Iterable[str], places: list[str], lack: str, seen: set[str]
) -> Iterator[metadata.Distribution]:
    for requirement in requirements:
        name, marker = _name(requirement), requirement.partition(";")[2]
        if "extra" in marker or name in seen:
            continue
        seen.add(name)
        package = next(iter(metadata.distributions(name=name, path=places)), None)
        if package is not None:
            yield package
            yield from _closure(package.requires or (), places, lack, seen)
        elif not marker:  # pip has weighed the conditions already.
            raise InputError(lack.format(name))


def _suitable(folder: Path, minor: int, platform: str) -> list[Path]:
    """The newest wheel of each package that runs on this Python and platform."""
    pythons = {"py3", *(f"{kind}3{older}" for kind in ("py", "cp") for older in range(minor + 1))}
    patterns = ["any", *WHEEL_TAGS[platform].split()]
    found = []
    for wheel in sorted(folder.glob("*.whl")):
        if parts := _WHEEL.fullmatch(wheel.name):
            name, version, python, abi, systems = parts.groups()
            suits = abi in ("none", "abi3", f"cp3{minor}") and pythons & set(python.split("."))
            if suits and any(fnmatchcase(tag, it) for tag in systems.split(".") for it in patterns):
                found.append(([*map(int, re.findall(r"\d+", version))], name.lower(), wheel))
    return list({name: wheel for _, name, wheel in sorted(found)}.values())
