"""What the tests of kpcore share."""

import io
import re
import subprocess
import sys
from os import environ
from pathlib import Path

import kpcore
from kpcore.vk import api

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"


def samples(page, language):
    """The code blocks of a page of the manual."""
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def saved(model):
    """The bytes of its file."""
    model.save(file := io.BytesIO())
    return file.getvalue()


def reopened(model, device="cpu"):
    return kpcore.load(io.BytesIO(saved(model)), device)


def fail_vulkan(monkeypatch, function, result, *, after=0, times=1 << 30):
    """Make a Vulkan function return an error, once it has been called `after` times."""
    real, calls = getattr(api.vk, function), iter(range(1 << 30))

    def failing(*arguments):
        if after <= next(calls) < after + times:
            raise api.failure(function, getattr(api.vk, result))
        return real(*arguments)

    monkeypatch.setattr(api.vk, function, failing)


def run_python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env={**environ, **environment},
        capture_output=True,
        text=True,
        timeout=200,
    )


NO_DRIVER = {"VK_DRIVER_FILES": "/none.json", "VK_ICD_FILENAMES": "/none.json"}
