"""Runs a plan on the CPU, through each kernel's numpy twin."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kpcore.compiler.format import Plan
from kpcore.errors import OutOfMemoryError
from kpcore.runtime.executor import as_bytes
from kpcore.runtime.reference import bind


class NumpyExecutor:
    lost = False

    def __init__(self, plan: Plan) -> None:
        self.busy_seconds = 0.0
        try:
            self._buffers = {name: np.zeros(size, np.uint8) for name, size in plan.buffers.items()}
        except MemoryError as error:
            raise OutOfMemoryError(
                f"The work needs {sum(plan.buffers.values()) >> 20:,} MiB, which this machine "
                "does not have free. Use less data at once."
            ) from error
        self._programs = {
            name: [bind(step, [self._buffers[key] for key in step.buffers]) for step in program]
            for name, program in plan.programs.items()
        }
        for buffer, offset, data in plan.contents:
            self.write(buffer, np.frombuffer(data, np.uint8), offset)

    def write(self, buffer: str, data: NDArray[Any], offset: int = 0) -> None:
        began = time.perf_counter()
        self._buffers[buffer][offset : offset + data.nbytes] = as_bytes(data)
        self.busy_seconds += time.perf_counter() - began

    def read(self, buffer: str, dtype: DTypeLike, count: int, offset: int = 0) -> NDArray[Any]:
        return np.frombuffer(self._buffers[buffer], dtype, count, offset).copy()

    def run(self, program: str, repeats: int = 1) -> None:
        self._do(self._programs[program] * repeats)

    def run_dispatch(self, program: str, index: int, repeats: int = 1) -> None:
        self._do([self._programs[program][index]] * repeats)

    def _do(self, works: Sequence[Callable[[], object]]) -> None:
        began = time.perf_counter()
        # Kernels meet overflow as they do on a GPU: silently, and then they test for it.
        with np.errstate(all="ignore"):
            for work in works:
                work()
        self.busy_seconds += time.perf_counter() - began
