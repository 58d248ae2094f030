"""Decides for a batch: through the acting plan on a GPU, and straight from its graph on the CPU."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from kpcore.compiler.network.kernels import ARENA
from kpcore.compiler.rl.acting import compile_acting
from kpcore.compiler.rl.design import Design
from kpcore.compiler.sizes import clamp, power_of_two_above
from kpcore.graph.value import Array, constant, variable
from kpcore.rl.state import State
from kpcore.runtime import backends
from kpcore.runtime.direct import Direct

NUMPY_WEIGHT_SECONDS = 0.03e-9
"""For each row and each weight of the policy, half of which are the critic's and take no part."""
GPU_SECONDS = 0.5e-3
FEWEST_ROWS, MOST_ROWS = 16, 4096


class Actor:
    """Any number of threads may call it. A copy or a pickle of it starts afresh."""

    def __init__(self, design: Design) -> None:
        self._design, self._lock = design, threading.Lock()
        self._direct = OnCpu(design)
        self._planned: dict[tuple[str, int], Planned] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Actor, (self._design,)

    def decide(
        self, state: State, rows: Array, random: np.random.Generator | None, device: object
    ) -> tuple[Array, Array, backends.Backend]:
        """The actions and the records. Without `random`, only the likeliest actions."""

        def on(backend: backends.Backend) -> tuple[Array, Array, backends.Backend]:
            with self._lock:
                if backend.adapter is None or not len(rows):
                    shape = len(rows), self._design.uniforms
                    uniform = random.random(shape, np.float32) if random else None
                    return *self._direct.decide(state, rows, uniform), backend
                return *self._on_gpu(backend, state, rows, random), backend

        saved = NUMPY_WEIGHT_SECONDS * len(rows) * state.weights.size - GPU_SECONDS
        return backends.start_on(device, saved, on)

    def _on_gpu(
        self,
        backend: backends.Backend,
        state: State,
        rows: Array,
        random: np.random.Generator | None,
    ) -> tuple[Array, Array]:
        # Sizes are powers of two, so a crowd that changes each frame meets only a few plans.
        size = clamp(power_of_two_above(len(rows)), FEWEST_ROWS, MOST_ROWS)
        # It goes back in only after it has worked, so a failed device is not used again.
        planned = self._planned.pop((backend.id, size), None)
        if planned is None or planned.executor.lost:
            planned = Planned(state.design, size, backend)
        passes = [
            planned.decide(state, rows[top : top + size], random.random() if random else None)
            for top in range(0, len(rows), size)
        ]
        self._planned[backend.id, size] = planned
        actions, records = map(np.concatenate, zip(*passes, strict=True))
        return actions, records


class OnCpu:
    def __init__(self, design: Design) -> None:
        tensors = {n: variable(n, s) for n, s in (design.parameters | design.statistics).items()}
        x, uniform = variable("x", (1, design.inputs)), variable("uniform", (1, design.uniforms))
        self._sampling = Direct(design.decide(tensors, x, uniform, constant(1)))
        self._likeliest = Direct([design.likeliest_actions(tensors, x)])
        self._holds: State | None = None

    def decide(self, state: State, rows: Array, uniform: Array | None) -> tuple[Array, Array]:
        if self._holds is not state:
            for graph in (self._sampling, self._likeliest):
                graph.set(state.tensors)
            self._holds = state
        if uniform is None:
            return self._likeliest.run({"x": rows})[0], rows[:0]
        actions, records = self._sampling.run({"x": rows, "uniform": uniform})
        return actions, records


class Planned:
    def __init__(self, design: Design, rows: int, backend: backends.Backend) -> None:
        self._plan = compile_acting(design, rows, backend.target)
        self.executor = backend.load(self._plan)
        self._holds: State | None = None

    def decide(self, state: State, rows: Array, key: float | None) -> tuple[Array, Array]:
        executor, places, design = self.executor, self._plan.places, state.design
        if self._holds is not state:
            executor.write(ARENA, state.weights, places["weights"])
            executor.write(ARENA, state.statistics, places["statistics"])
            self._holds = state
        header = np.array([key or 0, key is not None], np.float32)
        executor.write(ARENA, np.append(header, rows), places["request"])
        executor.run("act")
        actions, records = (
            executor.read(ARENA, np.float32, len(rows) * width, places[name]).reshape(-1, width)
            for name, width in (("actions", design.width), ("records", design.record_width))
        )
        return actions, records
