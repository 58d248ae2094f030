"""Predicts through plans, which it keeps for the next call."""

from __future__ import annotations

import math
import threading
from typing import Any

import numpy as np

from kpcore.errors import InputError, OutOfMemoryError
from kpcore.graph.value import Array
from kpcore.nn.network import INPUT, Network, Structure
from kpcore.plan.network.inference import InferencePlan, compile_inference
from kpcore.plan.network.kernels import ARENA
from kpcore.plan.sizes import clamp, power_of_two_above
from kpcore.plan.target import Target
from kpcore.runtime import backends

# What a GPU gains on each multiply-add, and loses on each float that must cross to it or back.
PRODUCT_SECONDS = 0.05e-9
TRANSFER_SECONDS = 1e-9
SUBMISSIONS = 3
FEWEST_ROWS = 16
WIDEST_FLOATS = 1 << 22
"""Bounds the largest tensor of a pass. More rows take more passes."""


class Predictor:
    """Any number of threads may call it. A copy or a pickle of it starts empty."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._structure: Structure | None = None
        self._loaded: dict[tuple[str, int], _Loaded] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, ()

    def answer(
        self, network: Network, rows: Array, device: object
    ) -> tuple[Array, backends.Backend]:
        structure = network.structure
        crossing = math.prod(structure.input_shape) + math.prod(structure.output_shape)
        gain = PRODUCT_SECONDS * structure.products - TRANSFER_SECONDS * crossing
        answers, backend = backends.start_on(
            device,
            len(rows) * gain / SUBMISSIONS,
            lambda backend: (self._on(backend, network, rows), backend),
        )
        if not np.isfinite(answers).all():
            row = np.argwhere(~np.isfinite(answers))[0][0]
            raise InputError(
                f"The output for row {row} overflows: its features are far larger than the "
                "model can take. Check that row."
            )
        return answers, backend

    def _on(self, backend: backends.Backend, network: Network, rows: Array) -> Array:
        structure = network.structure
        most = max(1, WIDEST_FLOATS // structure.widest)
        answers = np.empty((len(rows), *structure.output_shape), np.float32)
        if backend.adapter is None:
            tensors = {**structure.constants, **network.weights}
            with np.errstate(all="ignore"):
                for first in range(0, len(rows), most):
                    tensors[INPUT] = rows[first : first + most]
                    answers[first : first + most] = structure.graph.run(tensors)[0]
            return answers
        target = backend.target
        in_time = target.longest_dispatch * target.products_per_second / (structure.products + 1)
        # Sizes are powers of two, so a batch that changes each frame meets only a few plans.
        limit = power_of_two_above(int(min(most, in_time)) + 1) // 2
        size = clamp(min(power_of_two_above(max(len(rows), FEWEST_ROWS)), limit), 1, most)
        with self._lock:
            if self._structure is not structure:
                self._structure, self._loaded = structure, {}
            # It goes back in only after it has worked, so a failed device is not used again.
            loaded = self._loaded.pop((backend.id, size), None) or _Loaded(backend, structure, size)
            loaded.answer(network, rows, answers)
            self._loaded[backend.id, size] = loaded
        return answers


def _largest_plan(structure: Structure, rows: int, target: Target) -> tuple[InferencePlan, int]:
    try:
        return compile_inference([structure.output_for(rows)], target), rows
    except OutOfMemoryError:
        if rows == 1:
            raise
    return _largest_plan(structure, rows // 2, target)


class _Loaded:
    def __init__(self, backend: backends.Backend, structure: Structure, rows: int) -> None:
        self._plan, self._rows = _largest_plan(structure, rows, backend.target)
        self._executor = backend.load(self._plan)
        self._holds: Network | None = None

    def answer(self, network: Network, rows: Array, answers: Array) -> None:
        plan, executor = self._plan, self._executor
        if self._holds is not network:
            for name, weights in network.weights.items():
                executor.write(ARENA, weights, plan.variables[name])
            self._holds = network
        for first in range(0, len(rows), self._rows):
            part = answers[first : first + self._rows]
            executor.write(ARENA, rows[first : first + self._rows], plan.variables[INPUT])
            executor.run("predict")
            found = executor.read(ARENA, np.float32, part.size, plan.outputs[0])
            part[:] = found.reshape(part.shape)
