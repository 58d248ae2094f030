"""Predicts through compiled graphs, which it keeps for the next call."""

from __future__ import annotations

import math
import threading
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kpcore.errors import DeviceError, InputError, OutOfMemoryError
from kpcore.graph.value import Array, Value, ancestry, apply
from kpcore.inputs import LARGEST_FEATURE
from kpcore.nn.network import INPUT, Network, Structure
from kpcore.plan.sizes import clamp, power_of_two_above
from kpcore.runtime import backends
from kpcore.runtime.backends import Backend
from kpcore.runtime.direct import Direct
from kpcore.runtime.inference import Inference

# What a GPU gains on each multiply-add, and loses on each float that must cross to it or back.
PRODUCT_SECONDS = 0.03e-9
TRANSFER_SECONDS = 0.5e-9
FEWEST_ROWS = 16
WIDEST_FLOATS = 1 << 22
"""Bounds the largest tensor of a pass. More rows take more passes."""
SENT_FLOATS = 1 << 18
"""Bounds a pass's input, so that copying one pass overlaps with computing another."""
SQUARES = LARGEST_FEATURE**2
FLOAT = np.dtype(np.float32)


@dataclass
class _Ready:
    runner: Direct | Inference
    backend: Backend
    rows: int
    """In one pass."""
    holds: Network | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class Predictor:
    """Any number of threads may call it. A copy or a pickle of it starts empty."""

    def __init__(self) -> None:
        self._ready: dict[tuple[Structure, str, int], _Ready] = {}
        self.placement: dict[str, str] = {}
        """Where each parameter lay in the latest call, or nothing if that ran on numpy alone."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, ()

    def answer(self, network: Network, data: ArrayLike, device: object) -> tuple[Array, Backend]:
        structure = network.structure
        # Scanning the values would take longer than a small network. `_run` notices bad ones.
        plain = type(data) is np.ndarray and data.dtype == FLOAT and not structure.lookups
        rows: Any = data
        if not (plain and rows.ndim and rows.shape[1:] == structure.input_shape and len(rows)):
            rows = structure.checked_rows(data)
        # Sizes are powers of two, so a batch that changes each frame meets only a few plans.
        size = max(1 << (len(rows) - 1).bit_length(), FEWEST_ROWS)
        key = structure, str(device), size
        try:
            ready = self._ready[key]
            answers = self._run(ready, network, rows)
        except (KeyError, DeviceError):
            self._ready = {
                k: own for k, own in self._ready.items() if k[0] is structure and k != key
            }

            def attempt(backend: Backend) -> tuple[_Ready, Array]:
                made = _prepare(structure, size, backend)
                return made, self._run(made, network, rows)

            ready, answers = backends.start_on(device, size * _gain(structure), attempt)
            self._ready = self._ready | {key: ready}
        if not np.vdot(answers, answers) < math.inf and not np.isfinite(answers).all():
            structure.checked_rows(rows)
            raise InputError(
                f"The output for row {np.argwhere(~np.isfinite(answers))[0][0]} overflows: its "
                "features are far larger than the model can take. Check that row."
            )
        return answers, ready.backend

    def _run(self, ready: _Ready, network: Network, rows: Array) -> Array:
        runner = ready.runner
        with ready.lock:
            if ready.holds is not network:
                ready.holds = None
                runner.set(network.weights)
                ready.holds = network
            if isinstance(runner, Inference):
                self.placement = runner.placement
                return runner.run_rows({INPUT: rows})[0]
            self.placement = {}
            if not np.vdot(rows, rows) < SQUARES:
                network.structure.checked_rows(rows)
            if len(rows) <= ready.rows:
                return runner.run({INPUT: rows})[0].copy()
            parts = (rows[top : top + ready.rows] for top in range(0, len(rows), ready.rows))
            return np.concatenate([runner.run({INPUT: part})[0] for part in parts])


def _gain(structure: Structure) -> float:
    """The seconds that a GPU saves on each row."""
    crossing = math.prod(structure.input_shape) + math.prod(structure.output_shape)
    return PRODUCT_SECONDS * structure.products - TRANSFER_SECONDS * crossing


def _prepare(structure: Structure, wanted: int, backend: Backend) -> _Ready:
    most = max(1, WIDEST_FLOATS // structure.widest)
    if backend.adapter is None:
        return _Ready(Direct([structure.output_for(1)]), backend, most)
    target = backend.target
    in_time = target.longest_dispatch * target.products_per_second / (structure.products + 1)
    most = min(most, int(in_time), SENT_FLOATS // math.prod(structure.input_shape))
    rows = clamp(power_of_two_above(most + 1) // 2, 1, wanted)
    while True:
        # Fewer rows in a pass cost less than a slower device, so the model spreads only if it must.
        allowed = replace(backend, overflow=()) if rows > FEWEST_ROWS else backend
        try:
            inference = Inference([_guarded(structure.output_for(rows))], allowed)
            break
        except OutOfMemoryError:
            if rows == 1:
                raise
            rows //= 2
    if inference.devices != [backend.id]:
        reason = f"{' and then '.join(inference.devices)}, because it does not fit on {backend.id}."
        backend = replace(backend, id=inference.devices[0], reason=reason)
    return _Ready(inference, backend, rows)


def _guarded(output: Value) -> Value:
    """The output, but not finite for a row whose input is not, or is far too large."""
    (x,) = {v for v in ancestry([output]) if v.op == "variable" and v.attributes["name"] == INPUT}
    flat = x if len(x.shape) == 2 else x.reshape(x.shape[0], -1)
    sound = apply("greater", SQUARES, (flat * flat).sum(1))
    return output / sound.reshape(-1, *[1] * (len(output.shape) - 1))
