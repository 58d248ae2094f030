"""`Fit`: training that goes on a slice at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Protocol

from kpcore import inputs
from kpcore.runtime import backends
from kpcore.runtime.executor import Executor
from kpcore.runtime.pacer import Pacer, Sliced


class Run(Protocol):
    """One kind of model's part in a fit."""

    backend: backends.Backend
    executor: Executor
    pacer: Pacer
    loss: float

    @property
    def iteration(self) -> int: ...

    def slices(self) -> Sliced:
        """The whole run."""

    def publish(self) -> None:
        """Give the model the latest finished weights, if there are new ones."""

    def abandon(self) -> None:
        """Leave the model as a failed run should."""


class Fit:
    """`begin_fit` makes one.

    One thread at a time may call it. The model can predict from any thread meanwhile.
    """

    def __init__(
        self,
        start: Callable[[backends.Backend, float], Run],
        device: object,
        seconds_saved: float,
        budget_ms: float | None,
    ) -> None:
        """`start` takes the back end and the budget in seconds."""
        self.done = False
        self.iteration = 0
        self.loss = math.nan
        self.device_ms = 0.0
        """The device time that the last `advance` took."""
        self.budget_ms = budget_ms
        self._run = backends.start_on(
            device, seconds_saved, lambda backend: start(backend, self._budget_seconds)
        )
        self._slices = self._run.slices()
        self.device, self.device_reason = self._run.backend.id, self._run.backend.reason

    @property
    def budget_ms(self) -> float | None:
        """The device time that one `advance` may take. With None it runs to the end."""
        return self._budget_ms

    @budget_ms.setter
    def budget_ms(self, value: float | None) -> None:
        self._budget_ms = None if value is None else inputs.as_amount("budget_ms", value)

    def advance(self) -> None:
        """Train for one slice, and give the model the latest finished weights.

        If this raises, the run is over. A logistic regression is then as it was before the run,
        and a network keeps its last good weights.
        """
        if self.done:
            return
        try:
            finished = self._run_slice()
        except BaseException:
            self._run.abandon()
            self.cancel()
            raise
        if finished:
            self.cancel()

    def cancel(self) -> None:
        """End the run and free its memory. The model keeps the latest finished weights."""
        if not self.done:
            self.done = True
            del self._slices, self._run
            backends.collect()

    @property
    def _budget_seconds(self) -> float:
        return math.inf if self._budget_ms is None else self._budget_ms / 1000

    def _run_slice(self) -> bool:
        run = self._run
        began = run.executor.busy_seconds
        run.pacer.budget_seconds = self._budget_seconds
        finished = next(self._slices, True)
        run.publish()
        self.iteration, self.loss = run.iteration, run.loss
        self.device_ms = 1000 * (run.executor.busy_seconds - began)
        return bool(finished)
