"""The places where a plan can run, and the choice between them."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from kpcore import inputs
from kpcore.compiler.format import Plan
from kpcore.compiler.target import GROUP_SIZES, GROUPS_A_UNIT, Target
from kpcore.errors import DeviceError, InputError
from kpcore.runtime.executor import Executor
from kpcore.runtime.numpy_executor import NumpyExecutor
from kpcore.runtime.vulkan_executor import VulkanExecutor
from kpcore.vk.adapter import Adapter, adapters
from kpcore.vk.api import vk
from kpcore.vk.device import Device
from kpcore.vk.instance import after_fork
from kpcore.vk.pipeline import PipelineCache

SUBMISSION_SECONDS = 45e-6
OUT_OF_RANGE = ' With mixed precision, layers take numbers up to 65,504: try precision="float32".'
_PREFERENCE = ("discrete", "integrated", "virtual", "other", "software")
# For each kind of device: its compute units if it does not say, and a low guess at its speed.
_STRENGTH = {"discrete": (64, 4e10), "software": (4, 1e8)}
_MODEST = Target().compute_units, Target.products_per_second
# Small chunks stay in the CPU's cache between the two products of a pass.
_NUMPY = Target(1 << 30, products_per_second=1e9, longest_dispatch=1e-3, runs_shaders=False)

_lock = threading.Lock()
_opened: dict[str, PipelineCache] = {}
_lost: list[Device] = []
"""Each stays until its last object goes, since another thread may still be using it."""
after_fork(_opened.clear)
after_fork(_lost.clear)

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
    budget: int | None = None
    """The bytes of device memory that one model may take, if the user set that."""
    overflow: tuple[Backend, ...] = ()
    """Where the rest of a model goes, in turn, if it does not fit."""
    mixed: bool = False
    """Whether products take float16 operands."""

    def at(self, precision: str) -> Backend:
        """The same place, with "mixed" precision if that is asked for and it has the means."""
        if precision == "float32":
            return self
        if self.adapter is None or not _can_mix(self.adapter):
            return replace(
                self, reason=f"{self.reason} It has no mixed precision, so uses float32."
            )
        return replace(self, mixed=True, reason=f"{self.reason} It uses mixed precision.")

    @property
    def target(self) -> Target:
        if self.adapter is None:
            return _NUMPY
        target = target_of(self.adapter)
        side = self.adapter.matrix_side if self.mixed else 0
        return replace(target, buffer_bytes=min(target.buffer_bytes, self.room), matrix_side=side)

    @property
    def room(self) -> int:
        """The bytes that one model may take on a GPU. By default, half is left to the renderer."""
        assert self.adapter is not None
        return self.budget or self.adapter.memory_bytes // 2

    def load(self, plan: Plan) -> Executor:
        return NumpyExecutor(plan) if self.adapter is None else self.load_on_gpu(plan)

    def load_on_gpu(self, plan: Plan, shares: bool = False) -> VulkanExecutor:
        assert self.adapter is not None
        # Validation layers that are still common reject cooperative matrices, so only those who
        # ask for them get a device that has them on.
        key = f"{self.id} mixed" if self.mixed else self.id
        with _lock:
            if key in _opened and _opened[key].device.lost:
                _lost.append(_opened.pop(key).device)
            _close_lost()
            if key not in _opened:
                _opened[key] = _open(self.adapter, self.mixed)
            pipelines = _opened[key]
        return VulkanExecutor(plan, pipelines, shares)


_ASKED_FOR = Backend("cpu", 'numpy, because device is "cpu".')
_TOO_SMALL = Backend("cpu", "numpy, because the work is too small to gain from a GPU.")
_LEFT_OVER = Backend("cpu", "numpy, because no GPU has room left.")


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
    vk.require_own()
    found = {f"vulkan:{index}": item for index, item in enumerate(adapters()) if item.usable}
    if not found:
        raise DeviceError(
            "No device offers Vulkan 1.1 with compute. Install or update the graphics driver."
        )
    return found


def choose(device: object, seconds_saved: float) -> Backend:
    """Obey or refuse `device`. `seconds_saved` is what a GPU would gain on one submission."""
    word = device if isinstance(device, str) else ""
    if word == "cpu":
        return _ASKED_FOR
    if word == "auto":
        return _TOO_SMALL if seconds_saved < SUBMISSION_SECONDS else _best_gpu()
    if isinstance(device, Mapping) and device:
        return _within_budgets(device)
    if not re.fullmatch(r"vulkan(:\d+)?", word):
        raise InputError(f'device is {device!r}; use "auto", "cpu", "vulkan" or "vulkan:N".')
    try:
        found = vulkan_devices()
    except DeviceError as error:
        raise DeviceError(f'device is "{device}", but: {error} Or use device="cpu".') from error
    name = _ranked(found)[0] if word == "vulkan" else word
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
        if device != "auto" or backend.adapter is None:
            raise
        fallback = instead_of(backend, error)
    return start(fallback)


def instead_of(backend: Backend, error: DeviceError) -> Backend:
    return Backend("cpu", f"numpy, because {backend.id} could not be used: {error}")


def collect() -> None:
    """Give back the device memory of executors that are gone."""
    for pipelines in list(_opened.values()):
        pipelines.device.collect()
    if _lost:
        with _lock:
            _close_lost()


def target_of(adapter: Adapter) -> Target:
    limits = adapter.limits
    units, speed = _STRENGTH.get(adapter.kind, _MODEST)
    return Target(
        # Kernels and some drivers index bytes with 32 bits.
        buffer_bytes=min(limits.buffer_range, limits.allocation_size, 1 << 31),
        subgroup_size=limits.subgroup_size if _most_invocations(adapter) >= 256 else 0,
        most_invocations=_most_invocations(adapter),
        busy_groups=GROUPS_A_UNIT * (adapter.compute_units or units),
        products_per_second=speed,
        # A software driver takes seconds to compile the fused kernel, and gains nothing from it.
        fused_bytes=0 if adapter.kind == "software" else limits.shared_memory,
    )


def _most_invocations(adapter: Adapter) -> int:
    """Kernels need up to 64 bytes of shared memory for each."""
    limits = adapter.limits
    most = min(limits.group_invocations, limits.group_size[0], limits.shared_memory // 64)
    return max(size for size in GROUP_SIZES if size <= most)


def _can_mix(adapter: Adapter) -> bool:
    lanes, side = adapter.limits.subgroup_size, adapter.matrix_side
    fits = _most_invocations(adapter) >= 256 and adapter.limits.shared_memory >= 32 << 10
    return fits and 0 < side <= lanes <= side * side // 4


def _open(adapter: Adapter, with_matrices: bool) -> PipelineCache:
    device = Device.open(adapter, with_matrices)
    try:
        return PipelineCache(device)
    except DeviceError:
        device.close()
        raise


def _close_lost() -> None:
    for device in list(_lost):
        device.collect()
        if not device.object_count:
            _lost.remove(device)
            device.close()


def _within_budgets(budgets: Mapping[object, object]) -> Backend:
    gpus = []
    for name, mebibytes in budgets.items():
        if not str(name).startswith("vulkan"):
            raise InputError(
                f'A budget is for {name!r}; name GPUs only, as in {{"vulkan:0": 256}}.'
            )
        size = inputs.as_amount(f"The budget of {name}, in MiB,", mebibytes)
        gpus.append(replace(choose(name, 0), budget=max(1, int(size * 2**20))))
    return replace(gpus[0], overflow=(*gpus[1:], _LEFT_OVER))


def _best_gpu() -> Backend:
    try:
        found = vulkan_devices()
    except DeviceError as error:
        return Backend("cpu", f"numpy, because Vulkan is not available: {error}")
    best, *rest = _ranked(found)
    adapter = found[best]
    if adapter.kind == "software":
        return Backend("cpu", f"numpy, because {adapter.name} is software Vulkan, which is slower.")
    others = [
        Backend(name, f"{found[name].name}, because {best} is full.", found[name])
        for name in rest
        if found[name].kind != "software"
    ]
    reason = f"{adapter.name}, because the work outweighs a submission."
    return Backend(best, reason, adapter, overflow=(*others, _LEFT_OVER))


def _ranked(found: dict[str, Adapter]) -> list[str]:
    return sorted(
        found, key=lambda name: (_PREFERENCE.index(found[name].kind), -found[name].memory_bytes)
    )
