"""The places where a plan can run, and the choice between them."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from kpcore.errors import DeviceError, InputError
from kpcore.plan.format import Plan
from kpcore.plan.target import Target
from kpcore.runtime.executor import Executor
from kpcore.runtime.numpy_executor import NumpyExecutor
from kpcore.runtime.vulkan_executor import VulkanExecutor
from kpcore.vk.adapter import Adapter, adapters
from kpcore.vk.device import Device
from kpcore.vk.pipeline import PipelineCache

SUBMISSION_SECONDS = 45e-6
_PREFERENCE = ("discrete", "integrated", "virtual", "other", "software")
# For each kind of device: the workgroups that keep it busy, and a low guess at its speed.
_STRENGTH = {"discrete": (512, 4e10), "software": (16, 1e8)}
# Small chunks stay in the CPU's cache between the two products of a pass.
_NUMPY = Target(1 << 30, products_per_second=1e9, longest_dispatch=1e-3, runs_shaders=False)

_lock = threading.Lock()
_opened: dict[str, PipelineCache] = {}

T = TypeVar("T")


@dataclass(frozen=True)
class DeviceInfo:
    id: str
    """What to pass as `device`: "cpu" or "vulkan:N"."""
    name: str
    kind: str
    """"cpu", "discrete", "integrated", "virtual", "software" or "other"."""


@dataclass(frozen=True)
class Backend:
    id: str
    reason: str
    adapter: Adapter | None = None

    @property
    def target(self) -> Target:
        return _NUMPY if self.adapter is None else target_of(self.adapter)

    def load(self, plan: Plan) -> Executor:
        if self.adapter is None:
            return NumpyExecutor(plan)
        with _lock:
            if self.id not in _opened or _opened[self.id].device.lost:
                _opened[self.id] = PipelineCache(Device.open(self.adapter))
            pipelines = _opened[self.id]
        return VulkanExecutor(plan, pipelines)


def devices() -> list[DeviceInfo]:
    """Where models can run: the CPU, and then every usable Vulkan device."""
    try:
        found = vulkan_devices()
    except DeviceError:
        found = {}
    gpus = [DeviceInfo(name, adapter.name, adapter.kind) for name, adapter in found.items()]
    return [DeviceInfo("cpu", "numpy", "cpu"), *gpus]


def vulkan_devices() -> dict[str, Adapter]:
    """The usable devices by id. Raises a DeviceError that says why if there is none."""
    found = {f"vulkan:{index}": item for index, item in enumerate(adapters()) if item.usable}
    if not found:
        raise DeviceError(
            "No device offers Vulkan 1.1 with compute. Install or update the graphics driver."
        )
    return found


def choose(device: object, seconds_saved: float) -> Backend:
    """Obey or refuse `device`. `seconds_saved` is what a GPU would gain on one submission."""
    if device == "cpu":
        return Backend("cpu", 'numpy, because device is "cpu".')
    if device == "auto":
        return _choose_freely(seconds_saved)
    if not isinstance(device, str) or not re.fullmatch(r"vulkan(:\d+)?", device):
        raise InputError(f'device is {device!r}; use "auto", "cpu", "vulkan" or "vulkan:N".')
    try:
        found = vulkan_devices()
    except DeviceError as error:
        raise DeviceError(f'device is "{device}", but: {error} Or use device="cpu".') from error
    name = _best(found) if device == "vulkan" else device
    if name not in found:
        known = ", ".join(f"{name} ({adapter.name})" for name, adapter in found.items())
        raise DeviceError(f'There is no device "{device}". This machine has {known}.')
    return Backend(name, f'{found[name].name}, because device is "{device}".', found[name])


def start_on(device: object, seconds_saved: float, start: Callable[[Backend], T]) -> T:
    """Call `start` with the chosen back end. Only "auto" falls back to numpy if that fails."""
    backend = choose(device, seconds_saved)
    try:
        return start(backend)
    except DeviceError as error:
        if device != "auto":
            raise
        return start(Backend("cpu", f"numpy, because {backend.id} could not be used: {error}"))


def collect() -> None:
    """Give back the device memory of executors that are gone."""
    for pipelines in list(_opened.values()):
        pipelines.device.collect()


def target_of(adapter: Adapter) -> Target:
    limits, modest = adapter.limits, Target()
    groups, speed = _STRENGTH.get(adapter.kind, (modest.busy_groups, modest.products_per_second))
    roomy = min(limits.group_invocations, limits.group_size[0]) >= 256
    return Target(
        # Kernels and some drivers index bytes with 32 bits.
        buffer_bytes=min(limits.buffer_range, limits.allocation_size, 1 << 31),
        subgroup_size=limits.subgroup_size if roomy else 0,
        busy_groups=groups,
        products_per_second=speed,
    )


def _choose_freely(seconds_saved: float) -> Backend:
    if seconds_saved < SUBMISSION_SECONDS:
        return Backend("cpu", "numpy, because the work is too small to gain from a GPU.")
    try:
        found = vulkan_devices()
    except DeviceError as error:
        return Backend("cpu", f"numpy, because Vulkan is not available: {error}")
    name = _best(found)
    adapter = found[name]
    if adapter.kind == "software":
        return Backend("cpu", f"numpy, because {adapter.name} is software Vulkan, which is slower.")
    return Backend(name, f"{adapter.name}, because the work outweighs a submission.", adapter)


def _best(found: dict[str, Adapter]) -> str:
    return min(
        found, key=lambda name: (_PREFERENCE.index(found[name].kind), -found[name].memory_bytes)
    )
