"""Compiling the addon's C loader with the `ziglang` package, which needs no system compiler."""

from __future__ import annotations

import platform
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from devkit.shell import ROOT, SetupError, run

ADDON = ROOT / "addons" / "kompute"
SOURCES = ADDON / "python" / "loader"


@dataclass(frozen=True)
class Target:
    library: str  # As kompute.gdextension names it.
    triple: str


TARGETS = {
    ("linux", "x86_64"): Target("kompute.linux.x86_64.so", "x86_64-linux-gnu.2.28"),
    ("linux", "arm64"): Target("kompute.linux.arm64.so", "aarch64-linux-gnu.2.28"),
    ("win32", "x86_64"): Target("kompute.windows.x86_64.dll", "x86_64-windows-gnu"),
    ("win32", "arm64"): Target("kompute.windows.arm64.dll", "aarch64-windows-gnu"),
    ("darwin", "x86_64"): Target("kompute.macos.x86_64.dylib", "x86_64-macos.11.0"),
    ("darwin", "arm64"): Target("kompute.macos.arm64.dylib", "aarch64-macos.11.0"),
}


def this_target() -> Target:
    machine = platform.machine().lower()
    machine = {"amd64": "x86_64", "aarch64": "arm64"}.get(machine, machine)
    if (sys.platform, machine) not in TARGETS:
        raise SetupError(
            f"The Godot loader has no build for {sys.platform} on {machine}. "
            "It builds for Linux, Windows and macOS, on x86-64 and arm64."
        )
    return TARGETS[sys.platform, machine]


def build(python: str | Path = sys.executable) -> list[Path]:
    """Return every desktop's loader, each compiled first if it is older than its source."""
    changed = max(source.stat().st_mtime for source in SOURCES.iterdir())
    libraries = {ADDON / "bin" / target.library: target for target in TARGETS.values()}
    for library, target in libraries.items():
        if not library.exists() or library.stat().st_mtime < changed:
            library.parent.mkdir(exist_ok=True)
            # A running Godot has the old file mapped, so it is replaced rather than rewritten.
            with tempfile.TemporaryDirectory(dir=ADDON / "bin", prefix=".") as scratch:
                draft = Path(scratch, library.name)
                compile_library(SOURCES.glob("*.c"), draft, target, python)
                draft.replace(library)
    return list(libraries)


def compile_library(
    sources: Iterable[Path],
    library: Path,
    target: Target,
    python: str | Path = sys.executable,
    options: Iterable[str] = (),
) -> None:
    flags = ["-shared", "-s", "-O2", "-std=gnu11", "-fvisibility=hidden", "-Wall", "-Wextra"]
    compiler = [python, "-m", "ziglang", "cc", "-target", target.triple]
    if "windows" in target.triple:  # Zig would take minutes to build a C runtime for Windows.
        flags += ["-nostdlib", "-fno-stack-protector", "-lkernel32"]
        flags += [f"-lapi-ms-win-crt-{part}-l1-1-0" for part in ("string", "private")]
    run(*compiler, *flags, "-Werror", f"-I{SOURCES}", *sorted(sources), *options, "-o", library)
