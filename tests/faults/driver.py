"""A real driver that fails when it is told to."""

import inspect
import re

import numpy as np
from support import ROOT

from kpcore.runtime import backends
from kpcore.vk import api
from kpcore.vk.api import vk
from kpcore.vk.device import FOREVER

LOST, FULL = "VK_ERROR_DEVICE_LOST", "VK_ERROR_OUT_OF_DEVICE_MEMORY"
# However a device is lost, Vulkan tells only through these.
TELLING = {"vkQueueSubmit", "vkWaitForFences", "vkGetFenceStatus", "vkGetQueryPoolResults"}
SHORT_JOB = 150


def fallible_functions():
    """All that kpcore.vk calls and that have a result, by name or through `create`."""
    text = "".join(path.read_text() for path in (ROOT / "kpcore" / "vk").glob("*.py"))
    names = {*re.findall(r"vk\.(vk\w+)[(,]", text)}
    names |= {f"vkCreate{kind}" for kind in re.findall(r'create\(\s*"(\w+)"', text)}
    return sorted(name for name in names if inspect.isfunction(getattr(vk, name)))


class Call(str):
    """A function's name, which knows the lines of kpcore that led to this call of it."""

    def __new__(cls, name):
        call = super().__new__(cls, name)
        frame, call.site = inspect.currentframe(), (name,)
        while frame := frame.f_back:
            if frame.f_globals.get("__name__", "").startswith("kpcore."):
                call.site += (frame.f_code.co_qualname, frame.f_lasti)
        return call


def places(calls, among, full, most=None):
    """With `full` all, or of a long job the last call from each site, since most are in loops.

    Without it, the last call of each function, or of `most` functions.
    """
    every = [index for index, name in enumerate(calls) if among is None or name in among]
    if full:
        by_site = {calls[index].site: index for index in every}
        return every if len(every) <= SHORT_JOB else sorted(by_site.values())
    last = list({calls[index]: index for index in every}.values())
    return np.random.default_rng(len(calls)).permutation(last)[:most].tolist()


class Driver:
    def __init__(self, monkeypatch):
        self.created = self.destroyed = 0
        """Devices."""
        self.managed = []
        """The devices of managers. Those of models it finds by itself."""
        self._dead = []
        self.mend()
        self._wait_idle, self._wait_for = vk.vkDeviceWaitIdle, vk.vkWaitForFences
        for name in [*fallible_functions(), "vkDestroyDevice"]:
            monkeypatch.setattr(vk, name, self._wrapped(name, getattr(vk, name)))

    def fail(self, result, at, lasting=False):
        """From the call with this index on. While a fault lasts, no new device opens either."""
        self.calls, self.struck = [], False
        self._result, self._at, self._lasting = result, at, lasting

    def mend(self):
        self.fail(None, -1)

    def revive(self):
        """Pretend that nothing was lost, since a new device takes seconds to compile for."""
        self._dead.clear()
        for pipelines in backends._opened.values():
            pipelines.device.lost = False

    def lose_devices(self, others=()):
        models = (pipelines.device for pipelines in backends._opened.values())
        for device in [*models, *self.managed, *others]:
            if not device.closed and not self.has_lost(device):
                # A lost device runs nothing, so its objects may be destroyed at once.
                self._wait_idle(device.handle)
                self._dead += [device.handle, device.queues[0].handle]

    def has_lost(self, device):
        return device.handle in self._dead

    def _wrapped(self, name, real):
        def call(first, *rest):
            if name == "vkDestroyDevice":
                self.destroyed += 1
                # The next device may get the same addresses.
                if first in self._dead:
                    del self._dead[(place := self._dead.index(first)) : place + 2]
                return real(first, *rest)
            now = len(self.calls) == self._at
            self.calls.append(Call(name))
            self.struck |= now
            if now and self._result == LOST:
                self.lose_devices()
            lasts = self.struck and self._lasting
            if self._result == FULL and (now or lasts):
                raise api.failure(name, getattr(vk, FULL))
            if (name in TELLING and first in self._dead) or (lasts and name == "vkCreateDevice"):
                raise api.failure(name, getattr(vk, LOST))
            if name == "vkGetFenceStatus":  # Or the number of calls would depend on the load.
                self._wait_for(first, 1, [rest[0]], 1, FOREVER)
            result = real(first, *rest)
            self.created += name == "vkCreateDevice"
            return result

        return call
