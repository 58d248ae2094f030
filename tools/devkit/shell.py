"""The checkout's folders, and running commands in it."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Godot does not scan folders whose name starts with a dot.
CACHE = ROOT / ".cache"
VENV = ROOT / ".venv"


class SetupError(Exception):
    """A step failed. The message says what to do about it."""


def say(message: str) -> None:
    print(f"==> {message}", file=sys.stderr, flush=True)


def run(
    *command: str | Path, env: Mapping[str, str] | None = None, timeout: float | None = None
) -> str:
    """Run a command in the checkout and return its output, which is shown only on failure."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words, cwd=ROOT, env=env, capture_output=True, text=True, timeout=timeout, check=False
    )
    if done.returncode:
        raise SetupError(f"`{' '.join(words)}` failed:\n{done.stdout}{done.stderr}")
    return done.stdout
