"""Starts the sliced training of a logistic regression."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from kpcore.linear.problem import Problem
from kpcore.linear.trained import Trained
from kpcore.linear.training import Training
from kpcore.runtime.backends import Backend
from kpcore.runtime.fit import Fit

# What numpy takes for a pass: for each multiply-add, and for each exponential and its company.
NUMPY_PRODUCT_SECONDS = 0.2e-9
NUMPY_SCORE_SECONDS = 8e-9
GPU_START_SECONDS = 2e-3
USUAL_PASSES = 20
"""Those that the default solver takes to converge."""

Receiver = Callable[[Trained | None], None]
"""Gets each new set of good weights, and None if the run fails."""


def begin(problem: Problem, device: object, budget_ms: float | None, receive: Receiver) -> Fit:
    shape, settings = problem.start.weights.shape, problem.settings
    saved = seconds_saved(len(problem.rows), shape, settings.solver, settings.iterations)
    return Fit(partial(_Run, problem, receive), device, saved, budget_ms)


def seconds_saved(rows: int, shape: tuple[int, ...], solver: str, iterations: int) -> float:
    """What a GPU should gain on each pass over the rows. `shape` is that of the weights."""
    outputs, features = shape
    saved = rows * outputs * (NUMPY_SCORE_SECONDS + NUMPY_PRODUCT_SECONDS * features)
    passes = min(iterations, USUAL_PASSES if solver == "auto" else math.inf)
    return saved - GPU_START_SECONDS / passes


class _Run(Training):
    def __init__(
        self, problem: Problem, receive: Receiver, backend: Backend, budget_seconds: float
    ) -> None:
        super().__init__(problem, backend, budget_seconds)
        self._receive = receive

    @property
    def iteration(self) -> int:
        return max(self.passes - 1, 0)

    def publish(self) -> None:
        if self.has_news:
            self._receive(self.read_model())

    def abandon(self) -> None:
        self._receive(None)
