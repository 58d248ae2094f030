"""Compiling the addon's C loader with the `ziglang` package, which needs no system compiler."""

from __future__ import annotations

import platform
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from devkit.shell import ROOT, SetupError, run

ADDON = ROOT / "addons" / "kompute"
SOURCES = ADDON / "loader"


@dataclass(frozen=True)
class Target:
    library: str  # As kompute.gdextension names it.
    triple: str
    wheel_platform: str


TARGETS = {
    ("linux", "x86_64"): Target(
        "kompute.linux.x86_64.so", "x86_64-linux-gnu.2.28", "manylinux_2_28_x86_64"
    ),
    ("linux", "arm64"): Target(
        "kompute.linux.arm64.so", "aarch64-linux-gnu.2.28", "manylinux_2_28_aarch64"
    ),
    ("win32", "x86_64"): Target("kompute.windows.x86_64.dll", "x86_64-windows-gnu", "win_amd64"),
    ("win32", "arm64"): Target("kompute.windows.arm64.dll", "aarch64-windows-gnu", "win_arm64"),
    ("darwin", "x86_64"): Target(
        "kompute.macos.x86_64.dylib", "x86_64-macos.11.0", "macosx_11_0_x86_64"
    ),
    ("darwin", "arm64"): Target(
        "kompute.macos.arm64.dylib", "aarch64-macos.11.0", "macosx_11_0_arm64"
    ),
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


def build(python: str | Path = sys.executable) -> Path:
    """Return this machine's loader, compiled first if it is older than its source."""
    library = ADDON / "bin" / this_target().library
    changed = max(source.stat().st_mtime for source in SOURCES.iterdir())
    if not library.exists() or library.stat().st_mtime < changed:
        library.parent.mkdir(exist_ok=True)
        # A running Godot has the old file mapped, so it is replaced rather than rewritten.
        draft = library.with_name(f"draft.{library.name}")
        compile_library(SOURCES.glob("*.c"), draft, this_target(), python)
        draft.replace(library)
    return library


def compile_library(
    sources: Iterable[Path], library: Path, target: Target, python: str | Path = sys.executable
) -> None:
    flags = ["-shared", "-s", "-O2", "-std=gnu11", "-fvisibility=hidden", "-Wall", "-Wextra"]
    compiler = [python, "-m", "ziglang", "cc", "-target", target.triple]
    run(*compiler, *flags, "-Werror", f"-I{SOURCES}", *sorted(sources), "-o", library)
