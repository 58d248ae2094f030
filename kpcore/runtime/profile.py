"""`Profile`: what each kernel of a plan takes on its device."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from kpcore.compiler.format import Plan
from kpcore.errors import InputError
from kpcore.runtime import backends
from kpcore.runtime.backends import Backend
from kpcore.runtime.executor import Executor

WARM_SECONDS = 1.0
SAMPLE_SECONDS = 1e-3
SAMPLES = 5
MOST_REPEATS = 64


@dataclass(frozen=True)
class KernelTime:
    kernel: str
    work: str
    """What it computes."""
    workgroups: int
    microseconds: float
    """Alone on the device, with its data in the caches."""


@dataclass(frozen=True)
class Profile:
    """Print it for a table."""

    device: str
    rows: int
    """In one run of the plan. A larger batch takes several."""
    kernels: tuple[KernelTime, ...]
    microseconds: float
    """For one run of the plan, in which kernels that do not depend on each other overlap."""

    def __str__(self) -> str:
        summed = sum(item.microseconds for item in self.kernels)
        lines = [
            f"{self.microseconds:,.1f} us for {self.rows:,} rows on {self.device}",
            f"{'us':>10} {'share':>6} {'groups':>8}  {'kernel':14} work",
        ]
        lines += [
            f"{item.microseconds:10,.1f} {item.microseconds / summed:6.0%} {item.workgroups:8,}  "
            f"{item.kernel:14} {item.work}"
            for item in self.kernels
        ]
        return "\n".join(lines)

    @classmethod
    def of(cls, executor: Executor, plan: Plan, program: str, where: Backend, rows: int) -> Profile:
        """It leaves the executor's buffers fit for nothing but a fresh start."""
        assert where.adapter is not None
        whole = partial(executor.run, program)
        # A GPU that has idled runs slowly at first.
        warm = executor.busy_seconds + WARM_SECONDS * (where.adapter.kind != "software")
        total = _microseconds(executor, whole)
        while executor.busy_seconds < warm:
            total = _microseconds(executor, whole)
        kernels = tuple(
            KernelTime(
                dispatch.kernel.rpartition("/")[2],
                dispatch.note,
                math.prod(dispatch.groups),
                _microseconds(executor, partial(executor.run_dispatch, program, index)),
            )
            for index, dispatch in enumerate(plan.programs[program])
        )
        return cls(where.adapter.name, rows, kernels, total)

    @classmethod
    def joined(cls, parts: Sequence[Profile]) -> Profile:
        if not parts:
            raise InputError("No part of the model runs on the GPU, so it has no kernels to time.")
        names = " and ".join(dict.fromkeys(part.device for part in parts))
        kernels = tuple(item for part in parts for item in part.kernels)
        return cls(names, parts[0].rows, kernels, sum(part.microseconds for part in parts))


def gpu_for(device: str) -> str:
    """The `device` that a profile is taken on."""
    if device == "auto":
        return "vulkan"
    if backends.choose(device, 0.0).adapter is None:
        raise InputError('A profile times the kernels on a GPU, but device is "cpu". Use "auto".')
    return device


def _microseconds(executor: Executor, run: Callable[[int], None]) -> float:
    """Repeats share out the cost of reading the clock, which is more than a small kernel's."""

    def each(repeats: int) -> float:
        began = executor.busy_seconds
        run(repeats)
        return (executor.busy_seconds - began) / repeats

    repeats = math.ceil(min(SAMPLE_SECONDS / max(each(1), 1e-9), MOST_REPEATS))
    return 1e6 * statistics.median(each(repeats) for _ in range(SAMPLES))
