"""The host's part in training: feed the plan, replay it, and read back what it learned."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kpcore.compiler.logistic.layout import LOSSES, Status
from kpcore.compiler.logistic.training import compile_training
from kpcore.compiler.ports import TENSOR
from kpcore.errors import DivergenceError
from kpcore.linear.problem import Problem
from kpcore.linear.trained import Trained
from kpcore.runtime.backends import Backend
from kpcore.runtime.pacer import Sliced
from kpcore.runtime.session import Session


class Training:
    def __init__(self, problem: Problem, backend: Backend, budget_seconds: float) -> None:
        self._problem = problem
        plan = compile_training(
            len(problem.rows),
            problem.start.width,
            len(problem.start.classes),
            backend.target,
            solver=problem.settings.solver,
            weighted=problem.sample_weights is not None,
            dispatch_seconds=budget_seconds / 4,
        )
        self.session = Session(plan, backend, budget_seconds)
        self.passes = 0
        self.loss = math.nan
        self.has_news = False
        """Whether there are good weights that `read_model` has not yet returned."""
        self._losses = np.empty(0, np.float32)

    def slices(self) -> Sliced:
        """The whole run. It raises a DivergenceError if the solver gives up."""
        session, settings = self.session, self._problem.settings
        yield from session.write_paced(self._first_values())
        if session.plan.programs["prepare"]:
            yield from session.pacer.run("prepare")
        self._moments = self._read("mean", "variance") if settings.solver == "auto" else {}
        self._status = Status.RUNNING
        while self._status == Status.RUNNING:
            most = settings.iterations + 1 - self.passes
            if settings.solver == "auto":  # Steps after convergence do nothing, but are not free.
                most = min(most, max(16, self.passes // 2))
            yield from session.pacer.run("step", most)
            self._read_progress()

    def read_model(self) -> Trained:
        self.has_news = False
        problem, backend = self._problem, self.session.backend
        found, features = self._read("weights", "bias"), problem.start.width
        moments = {name: values[:features] for name, values in self._moments.items()}
        return replace(
            problem.start,
            weights=found["weights"][:, :features],
            bias=found["bias"],
            mean=moments.get("mean", problem.start.mean),
            variance=moments.get("variance", problem.start.variance),
            seen=problem.start.seen + problem.total_weight if moments else 0.0,
            losses=self._losses[1 : self.passes],
            converged=self._status == Status.CONVERGED,
            device=backend.id,
            device_reason=backend.reason,
        )

    def _first_values(self) -> dict[str, ArrayLike]:
        problem, start, settings = self._problem, self._problem.start, self._problem.settings
        values: dict[str, ArrayLike] = {
            "rows": len(problem.rows),
            "classes": len(start.classes),
            "iterations": settings.iterations,
            "learning_rate": settings.learning_rate,
            "l2": problem.l2,
            "pull": problem.pull,
            "x": problem.rows,
            "targets": problem.targets,
        }
        if problem.sample_weights is not None:
            values["sample_weights"] = problem.sample_weights
        if problem.continues:
            values |= {"start/weights": start.weights, "start/bias": start.bias}
        if problem.continues and settings.solver == "auto":
            count = min(start.seen * len(problem.rows) / problem.total_weight, 1e30)
            values["start/count"] = np.full(self.session.plan.ports["start/count"].shape, count)
            values |= {"start/mean": start.mean, "start/variance": start.variance}
        return values

    def _read(self, *tensors: str) -> dict[str, NDArray[np.float32]]:
        found = self.session.read(*(TENSOR + name for name in tensors))
        return {name: found[TENSOR + name] for name in tensors}

    def _read_progress(self) -> None:
        found = self.session.read("status", "passes", "loss", "ceiling", "losses")
        self._status, passes = Status(found["status"].item()), found["passes"].item()
        loss = found["loss"].item()
        if self._status == Status.DIVERGED:
            raise DivergenceError(
                f"Training diverged: the loss was {loss:.4g} after {passes - 1} "
                f"iterations at learning_rate {self._problem.settings.learning_rate:g}. Lower "
                'learning_rate, scale the features, or use solver="auto". The model is unchanged.'
            )
        if passes > len(self._losses):
            self._losses = np.resize(self._losses, 2 * passes)
        slots = np.arange(self.passes, passes) % LOSSES
        self._losses[self.passes : passes] = found["losses"][slots]
        self.passes, self.loss = passes, loss
        # The first pass only measures the start, and a loss over the ceiling may yet diverge.
        ended = self._status != Status.RUNNING
        self.has_news = ended or bool(passes > 1 and loss <= found["ceiling"].item())
