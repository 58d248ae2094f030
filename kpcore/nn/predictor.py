"""Predicts through compiled graphs, which it keeps for the next call."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kpcore.compiler.sizes import power_of_two_above
from kpcore.errors import DeviceError, InputError
from kpcore.graph.value import Array, Value, ancestry, apply
from kpcore.inputs import MAX_FEATURE_VALUE
from kpcore.nn.network import INPUT, Network, Structure
from kpcore.nn.passes import FEWEST_ROWS, Ready, prepare
from kpcore.runtime import backends, trials
from kpcore.runtime.backends import Backend
from kpcore.runtime.direct import Direct
from kpcore.runtime.inference import Inference

SQUARES = MAX_FEATURE_VALUE**2
FLOAT = np.dtype(np.float32)
MOST_ROUTES = 4096

_Ready = Ready[Direct] | Ready[Inference]
_Route = tuple[Structure, str, str, int]
"""With the device, the precision and the number of rows."""


class Predictor:
    """Any number of threads may call it. A copy or a pickle of it starts empty."""

    def __init__(self) -> None:
        self._ready: dict[tuple[object, ...], _Ready] = {}
        self._routes: dict[_Route, _Ready] = {}
        self._structure: Structure | None = None
        self.inference: Inference | None = None
        """What served the latest call, unless that was numpy alone."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, ()

    def answer(
        self, network: Network, data: ArrayLike, device: object, precision: str
    ) -> tuple[Array, Backend]:
        structure = network.structure
        # Scanning the values would take longer than a small network. `_run` notices bad ones.
        plain = type(data) is np.ndarray and data.dtype == FLOAT and not structure.lookups
        rows: Any = data
        if not (plain and rows.ndim and rows.shape[1:] == structure.input_shape and len(rows)):
            rows = structure.checked_rows(data)
        key = structure, str(device), precision, len(rows)
        try:
            ready = self._routes.get(key) or self._route_near(key)
            answers = self._run(ready, network, rows)
        except (KeyError, DeviceError) as error:
            if isinstance(error, DeviceError) or structure is not self._structure:
                self._ready, self._routes, self._structure = {}, {}, structure
            ready, answers = self._start(network, rows, device, precision)
            self._routes[_bracketed(key)] = ready
        if not np.vdot(answers, answers) < math.inf and not np.isfinite(answers).all():
            structure.checked_rows(rows)
            raise InputError(
                f"The output for row {np.argwhere(~np.isfinite(answers))[0][0]} overflows: its "
                "features are far larger than the model can take. Check that row."
                + backends.OUT_OF_RANGE
                * ready.backend.mixed
            )
        return answers, ready.backend

    def _route_near(self, key: _Route) -> _Ready:
        """Adopt the route for about as many rows. Raises a KeyError if there is none."""
        if len(self._routes) >= MOST_ROUTES:
            self._routes = {}
        ready = self._routes[key] = self._routes[_bracketed(key)]
        return ready

    def _start(
        self, network: Network, rows: Array, device: object, precision: str
    ) -> tuple[_Ready, Array]:
        structure = network.structure
        # Sizes are powers of two, so a batch that changes each frame meets only a few plans.
        size = max(power_of_two_above(len(rows)), FEWEST_ROWS)
        settings = structure, str(device), precision

        def attempt(backend: Backend) -> tuple[_Ready, Array]:
            key = *settings, min(size, structure.cost.most_rows(backend)), backend.reason
            # It goes back in only after it has worked, so a failed device is not used again.
            ready = self._ready.pop(key, None) or _prepare(structure, size, backend.at(precision))
            answers = self._run(ready, network, rows)
            self._ready[key] = ready
            return ready, answers

        saved = trials.seconds_saved(device, len(rows) * structure.cost.gain, attempt)
        return backends.start_on(device, saved, attempt)

    def _run(self, ready: _Ready, network: Network, rows: Array) -> Array:
        runner = ready.runner
        with ready.lock:
            if ready.holds is not network:
                ready.holds = None
                runner.set(network.weights)
                ready.holds = network
            if isinstance(runner, Inference):
                self.inference = runner
                return runner.run_rows({INPUT: rows})[0]
            self.inference = None
            if not np.vdot(rows, rows) < SQUARES:
                network.structure.checked_rows(rows)
            if len(rows) <= ready.rows:
                return runner.run({INPUT: rows})[0].copy()
            parts = (rows[top : top + ready.rows] for top in range(0, len(rows), ready.rows))
            return np.concatenate([runner.run({INPUT: part})[0] for part in parts])


def _bracketed(key: _Route) -> _Route:
    return *key[:3], trials.bracket(key[3])


def _prepare(structure: Structure, wanted: int, backend: Backend) -> _Ready:
    most = structure.cost.most_rows(backend)
    if backend.adapter is None:
        return Ready(Direct([structure.output_for(1)]), backend, most)
    sizes = range(1, wanted + 1)
    return prepare(lambda rows: [_guarded(structure.output_for(rows))], most, sizes, backend)


def _guarded(output: Value) -> Value:
    """The output, but not finite for a row whose input is not, or is far too large."""
    (x,) = {v for v in ancestry([output]) if v.op == "variable" and v.attributes["name"] == INPUT}
    flat = x if len(x.shape) == 2 else x.reshape(x.shape[0], -1)
    sound = apply("greater", SQUARES, (flat * flat).sum(1))
    return output / sound.reshape(-1, *[1] * (len(output.shape) - 1))
