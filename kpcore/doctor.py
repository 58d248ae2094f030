"""`kpcore doctor`: what this machine has, what would be used, and whether it works."""

from __future__ import annotations

import math
import platform
import time

import numpy as np

from kpcore.errors import DeviceError, KomputeError
from kpcore.linear import LogisticRegression
from kpcore.runtime import backends
from kpcore.version import __version__


def examine(only: str | None = None) -> bool:
    """Print the report. True means that every device tried learned the test problem."""
    print(f"kpcore {__version__}, Python {platform.python_version()}, numpy {np.__version__}")
    print("\nDevices\n  cpu       numpy")
    try:
        for name, adapter in backends.vulkan_devices().items():
            facts = f"Vulkan {adapter.version_text}, {adapter.memory_bytes / 2**30:.1f} GiB"
            print(f"  {name:9} {adapter.name}: {adapter.kind}, {facts}")
    except DeviceError as error:
        print(f"  No Vulkan device: {error}")
    print('\ndevice="auto" would use')
    for work, saved in (("small work", 0.0), ("large work", math.inf)):
        backend = backends.choose("auto", saved)
        print(f"  {backend.id:9} for {work}: {backend.reason}")
    print("\nTraining a small model")
    names = [only] if only else [device.id for device in backends.devices()]
    results = [_learns(name) for name in names]
    return all(results)


def _learns(device: str) -> bool:
    rows = np.random.default_rng(0).normal(size=(4000, 8))
    labels = rows[:, :3].argmax(axis=1)
    began = time.perf_counter()
    try:
        model = LogisticRegression(device=device).fit(rows[:3000], labels[:3000])
        accuracy = model.score(rows[3000:], labels[3000:])
    except KomputeError as error:
        print(f"  {device:9} FAILED: {error}")
        return False
    passed, milliseconds = accuracy >= 0.95, 1000 * (time.perf_counter() - began)
    print(
        f"  {model.device_:9} {'ok' if passed else 'FAILED'}: {accuracy:.1%} of held-out rows "
        f"right after {model.n_iter_} iterations, {milliseconds:.0f} ms with start-up"
    )
    return passed
