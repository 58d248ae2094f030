"""Operations that a test adds to the bridge, to make the driver fail."""

import contextlib
import os
import sys
from types import SimpleNamespace

sys.path.append(os.environ["TESTS"])

from faults.driver import FULL, Driver

from kpcore.runtime import backends, trials

from .census import open_devices

driver = Driver(SimpleNamespace(setattr=setattr))
# With these, "auto" takes the GPU for any work.
backends._TOO_SMALL = gpu = backends.choose("vulkan", 0)
backends._best_gpu = lambda: gpu
trials.CLEAR_SECONDS = 0


def lose():
    # Other threads may be submitting.
    with contextlib.ExitStack() as locks:
        devices = open_devices()
        for device in devices:
            locks.enter_context(device.lock)
        driver.lose_devices(devices)


def fill():
    driver.fail(FULL, 0, lasting=True)


def mend():
    driver.mend()
    # Otherwise a device that nothing has used since its loss would fail the next case.
    for device in open_devices():
        device.lost |= driver.has_lost(device)


OPERATIONS = {operation.__name__: operation for operation in (lose, fill, mend)}
