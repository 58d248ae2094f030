"""`Fit`: training that goes on a slice at a time."""

from __future__ import annotations

import math
from collections.abc import Callable

from kpcore import inputs
from kpcore.linear.problem import Problem
from kpcore.linear.trained import Trained
from kpcore.linear.training import Training
from kpcore.runtime import backends

# What numpy takes for a pass: for each multiply-add, and for each exponential and its company.
NUMPY_PRODUCT_SECONDS = 0.2e-9
NUMPY_SCORE_SECONDS = 8e-9


class Fit:
    """`LogisticRegression.begin_fit` makes one.

    One thread at a time may call it. The model can predict from any thread meanwhile.
    """

    def __init__(
        self,
        problem: Problem,
        device: object,
        budget_ms: float | None,
        publish: Callable[[Trained | None], None],
    ) -> None:
        """`publish` gets each new set of good weights, and None if the run fails."""
        self.done = False
        self.iteration = 0
        self.loss = math.nan
        self.device_ms = 0.0
        """The device time that the last `advance` took."""
        self.budget_ms = budget_ms
        self._publish = publish
        scores = len(problem.rows) * len(problem.start.bias)
        saved = scores * (NUMPY_SCORE_SECONDS + NUMPY_PRODUCT_SECONDS * problem.start.features)
        self._training = backends.start_on(
            device, saved, lambda backend: Training(problem, backend, self._budget_seconds)
        )
        self._slices = self._training.slices()
        self.device, self.device_reason = self._training.backend.id, self._training.backend.reason

    @property
    def budget_ms(self) -> float | None:
        """The device time that one `advance` may take. With None it runs to the end."""
        return self._budget_ms

    @budget_ms.setter
    def budget_ms(self, value: float | None) -> None:
        self._budget_ms = None if value is None else inputs.as_amount("budget_ms", value)

    def advance(self) -> None:
        """Train for one slice, and give the model the latest finished weights.

        If this raises, the run is over and the model is as it was before the run.
        """
        if self.done:
            return
        try:
            finished = self._run_slice()
        except BaseException:
            self._publish(None)
            self.cancel()
            raise
        if finished:
            self.cancel()

    def cancel(self) -> None:
        """End the run and free its memory. The model keeps the latest finished weights."""
        if not self.done:
            self.done = True
            del self._slices, self._training
            backends.collect()

    @property
    def _budget_seconds(self) -> float:
        return math.inf if self._budget_ms is None else self._budget_ms / 1000

    def _run_slice(self) -> bool:
        training = self._training
        began = training.executor.busy_seconds
        training.pacer.budget_seconds = self._budget_seconds
        finished = next(self._slices, True)
        if training.has_news:
            self._publish(training.read_model())
        self.iteration, self.loss = max(training.passes - 1, 0), training.loss
        self.device_ms = 1000 * (training.executor.busy_seconds - began)
        return bool(finished)
