"""Fetching kpcore's dependencies for a Python other than this one."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Sequence

from kpcore.errors import KomputeError

# The dependencies in pyproject.toml. A checkout on PYTHONPATH has no metadata to read them from.
REQUIREMENTS = ("numpy>=1.26", "safetensors>=0.4", "vulkan>=1.3.275")
ONNX = "onnx>=1.19"


def run(arguments: Sequence[str], purpose: str, advice: str) -> None:
    if not sys.executable:
        raise KomputeError(
            f"The addon's Python has no pip to fetch packages for {purpose}. {advice}"
        )
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise KomputeError(
            f"pip could not fetch packages for {purpose}. {advice}\n{done.stderr.strip()}"
        )
