"""`Fit`: training that goes on a slice at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Protocol

from kpcore import inputs
from kpcore.errors import DeviceError, DeviceLostError
from kpcore.runtime import backends
from kpcore.runtime.pacer import Sliced
from kpcore.runtime.session import Session


class Restart(Exception):
    """A run raises it when the rest of its work needs another plan."""


class Run(Protocol):
    """One kind of model's part in a fit."""

    session: Session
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
        """`start` takes the back end and the budget in seconds.

        With "auto" it is called again whenever a GPU fails, to do what is left of the work.
        """
        self.done = False
        self.iteration = 0
        self.loss = math.nan
        self.device_ms = 0.0
        """The device time that the last `advance` took."""
        self.budget_ms = budget_ms
        self._start, self._seconds_saved = start, seconds_saved
        self._may_move = self._may_reopen = device == "auto"
        backends.start_on(device, seconds_saved, self._begin_on)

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
        and a network has its last good weights. With "auto", a failed GPU does not raise.
        """
        if self.done:
            return
        try:
            finished = self._run_anywhere()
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
            del self._slices, self._run, self._start, self._backend
            backends.collect()

    @property
    def _budget_seconds(self) -> float:
        return math.inf if self._budget_ms is None else self._budget_ms / 1000

    def _begin_on(self, backend: backends.Backend) -> None:
        self._run = self._start(backend, self._budget_seconds)
        self._slices, self._backend = self._run.slices(), backend
        backend = self._run.session.backend
        self.device, self.device_reason = backend.id, backend.reason

    def _run_anywhere(self) -> bool:
        while True:
            try:
                return self._run_slice()
            except Restart:
                self._begin_on(self._backend)
            except DeviceError as error:
                if not self._may_move or self._run.session.backend.adapter is None:
                    raise
                self._move(error)

    def _move(self, error: DeviceError) -> None:
        """A GPU gets one more chance. If it is reset again, this work may be the cause."""
        self._slices.close()
        self._run.abandon()
        if self._may_reopen and isinstance(error, DeviceLostError):
            self._may_reopen = False
            backends.start_on("auto", self._seconds_saved, self._begin_on)
        else:
            self._begin_on(backends.instead_of(self._run.session.backend, error))

    def _run_slice(self) -> bool:
        run = self._run
        began = run.session.executor.busy_seconds
        run.session.pacer.budget_seconds = self._budget_seconds
        finished = next(self._slices, True)
        run.publish()
        self.iteration, self.loss = run.iteration, run.loss
        self.device_ms = 1000 * (run.session.executor.busy_seconds - began)
        return bool(finished)
