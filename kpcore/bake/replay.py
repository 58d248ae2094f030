"""Runs baked plans through kpcore's own Vulkan executor, on any GPU and with no window."""

from __future__ import annotations

import os
from pathlib import Path

from kpcore.bake.file import Baked
from kpcore.bake.plans import Plans
from kpcore.errors import InputError
from kpcore.files import read_file
from kpcore.runtime import backends
from kpcore.runtime.executor import Executor


class Replay:
    """A `.kpplan` file's `plans` by name, and the `facts` that say how to feed them."""

    def __init__(self, source: str | os.PathLike[str] | bytes) -> None:
        name = "The file" if isinstance(source, bytes) else str(source)
        baked = Baked.from_bytes(
            source if isinstance(source, bytes) else read_file(Path(source)), name
        )
        self.facts, self.plans = baked.facts, Plans(baked, name)

    def load(self, name: str, device: str = "vulkan") -> Executor:
        """An executor that runs the file's own SPIR-V."""
        if name not in self.plans:
            first = next(iter(self.plans), None)
            raise InputError(f"There is no plan {name!r}. The first is {first!r}.")
        backend = backends.choose(device, seconds_saved=0.0)
        if backend.adapter is None:
            raise InputError(f'device is {device!r}, which runs no SPIR-V. Use "vulkan".')
        return backend.load(self.plans[name])
