"""The host's part in an update: feed the plan, replay it, and read back the policy."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kpcore.compiler.network.control import CONTROL, HISTORY, Phase
from kpcore.compiler.network.kernels import ARENA
from kpcore.compiler.rl.design import Design
from kpcore.compiler.rl.layout import PolicyPlan
from kpcore.compiler.rl.learning import Sizes
from kpcore.compiler.sizes import divide_up
from kpcore.compiler.target import Target
from kpcore.errors import DivergenceError
from kpcore.graph.value import Array
from kpcore.rl.policy import Policy
from kpcore.rl.settings import Settings
from kpcore.runtime.backends import Backend
from kpcore.runtime.executor import Executor
from kpcore.runtime.fit import Fit
from kpcore.runtime.pacer import Pacer, Sliced

# What numpy takes for a step: in any case, and for each row and weight.
NUMPY_STEP_SECONDS = 0.5e-3
NUMPY_WEIGHT_SECONDS = 0.15e-9


@dataclass(frozen=True)
class _Loaded:
    plan: PolicyPlan
    backend: Backend
    executor: Executor
    pacer: Pacer


class Updater:
    """Keeps one plan loaded from update to update, and with it the optimiser's state."""

    def __init__(
        self,
        policy: Policy,
        settings: Settings,
        sizes: Sizes,
        compile_plan: Callable[[Design, Sizes, Target], PolicyPlan],
    ) -> None:
        self.policy, self.sizes = policy, sizes
        self.loaded: _Loaded | None = None
        self._settings, self._compile = settings, compile_plan

    def __reduce__(self) -> tuple[Any, ...]:
        return Updater, (self.policy, self._settings, self.sizes, self._compile)

    def begin(
        self, given: Mapping[str, Array], rows: int, epochs: int, budget_ms: float | None
    ) -> Fit:
        """`given` is what to write to the plan's places."""
        # The choice rests on sizes that never change, so the optimiser's state stays on one device.
        weights, steps = self.policy._state.weights.size, self.sizes.rows / self.sizes.batch
        epoch = NUMPY_STEP_SECONDS * steps + NUMPY_WEIGHT_SECONDS * self.sizes.rows * weights
        return Fit(
            partial(_Update, self, given, rows, epochs), self.policy.device, epoch, budget_ms
        )

    def load(self, backend: Backend) -> _Loaded:
        if self.loaded is None or self.loaded.backend.id != backend.id or self.loaded.executor.lost:
            plan = self._compile(self.policy._state.design, self.sizes, backend.target)
            executor = backend.load(plan)
            executor.write("control", self._settings.control(self.sizes.rows))
            executor.write(ARENA, self._settings.tuning(), plan.places["tuning"])
            self.loaded = _Loaded(plan, backend, executor, Pacer(plan, executor))
        return self.loaded


class _Update:
    def __init__(
        self,
        updater: Updater,
        given: Mapping[str, Array],
        rows: int,
        epochs: int,
        backend: Backend,
        budget_seconds: float,
    ) -> None:
        loaded = updater.load(backend)
        self.backend, self.executor, self.pacer = backend, loaded.executor, loaded.pacer
        self.loss, self.iteration = math.nan, 0
        self._updater, self._places = updater, loaded.plan.places
        self._given, self._rows, self._epochs = given, rows, epochs

    def slices(self) -> Sliced:
        policy, pacer = self._updater.policy, self.pacer
        old = policy._state
        for name, data in {
            "weights": old.weights,
            "statistics": old.statistics,
            **self._given,
        }.items():
            yield from pacer.write(ARENA, data, self._places[name])
        # A cancelled update may have stopped in the middle of an epoch.
        control = self._control()
        control["settings"]["rows"], state = self._rows, control["state"]
        state["cursor"] = state["loss_sum"] = 0
        yield from pacer.write("control", control)
        yield from pacer.run("prepare")
        first, batch = int(state["epoch"]), self._updater.sizes.batch
        while self.iteration < self._epochs and state["phase"] == Phase.TRAINING:
            steps = (self._epochs - self.iteration) * divide_up(self._rows, batch)
            yield from pacer.run("step", steps - int(state["cursor"]) // batch)
            control = self._control()
            state = control["state"]
            self.iteration = int(state["epoch"]) - first
            if self.iteration:
                self.loss = float(control["history"][(state["epoch"] - 1) % HISTORY, 0])
        weights, statistics = (
            self.executor.read(ARENA, np.float32, len(data), self._places[name])
            for name, data in (("weights", old.weights), ("statistics", old.statistics))
        )
        if (
            state["phase"] != Phase.TRAINING
            or not np.isfinite(np.append(weights, statistics)).all()
        ):
            raise DivergenceError(
                "The update diverged: its loss or its weights became NaN or infinite. The policy "
                "is as it was before. Lower the learning rate."
            )
        policy._state = replace(old, weights=weights, statistics=statistics)

    def publish(self) -> None:
        """Agents get an update whole or not at all, so `slices` hands it over at its end."""

    def abandon(self) -> None:
        self._updater.loaded = None

    def _control(self) -> Array:
        return self.executor.read("control", CONTROL, 1).reshape(())
