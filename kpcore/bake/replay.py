"""Runs baked plans through kpcore's own Vulkan executor, on any GPU and with no window."""

from __future__ import annotations

import os
from pathlib import Path

from kpcore.bake.file import Baked
from kpcore.bake.reading import Plans
from kpcore.errors import InputError
from kpcore.files import read_file
from kpcore.runtime import backends
from kpcore.runtime.session import Session


class Replay:
    """A `.kpplan` file's `plans` by name. Each lists its ports and its programs."""

    def __init__(self, source: str | os.PathLike[str] | bytes) -> None:
        name = "The file" if isinstance(source, bytes) else str(source)
        baked = Baked.from_bytes(
            source if isinstance(source, bytes) else read_file(Path(source)), name
        )
        self.plans = Plans(baked, name)

    def load(self, name: str, device: str = "vulkan") -> Session:
        """A session that runs the file's own SPIR-V, with `write`, `run` and `read`."""
        if name not in self.plans:
            first = next(iter(self.plans), None)
            raise InputError(f"There is no plan {name!r}. The first is {first!r}.")
        backend = backends.choose(device, seconds_saved=0.0)
        if backend.adapter is None:
            raise InputError(f'device is {device!r}, which runs no SPIR-V. Use "vulkan".')
        return Session(self.plans[name], backend)
