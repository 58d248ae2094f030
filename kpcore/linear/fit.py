"""One run of training: feeds the plan, replays it in slices, and reads back what it learns."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kpcore import inputs
from kpcore.errors import DivergenceError
from kpcore.linear.problem import Problem
from kpcore.linear.trained import Trained, padded
from kpcore.plan.logistic.layout import (
    CURRENT,
    LOSSES,
    MODEL,
    PROGRESS,
    SETTINGS,
    TRIAL,
    Status,
)
from kpcore.plan.logistic.training import compile_training
from kpcore.runtime import backends
from kpcore.runtime.pacer import LONGEST_SUBMISSION, Pacer, Sliced

# What numpy takes for a pass: for each multiply-add, and for each exponential and its company.
NUMPY_PRODUCT_SECONDS = 0.2e-9
NUMPY_SCORE_SECONDS = 8e-9
UPLOAD_BYTES = 4 << 20
SLOW_UPLOAD_BYTES_PER_SECOND = 2e9


class Fit:
    """Training that goes on a slice at a time. `LogisticRegression.begin_fit` makes one.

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
        self._problem, self._publish = problem, publish
        self._losses = np.empty(0, np.float32)
        self._passes = 0
        self._fresh = False
        scores = len(problem.rows) * len(problem.start.bias)
        saved = scores * (NUMPY_SCORE_SECONDS + NUMPY_PRODUCT_SECONDS * problem.start.features)
        self.device, self.device_reason = backends.start_on(device, saved, self._load)
        self._slices = self._train()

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
        began = self._executor.busy_seconds
        self._pacer.budget_seconds = self._budget_seconds
        try:
            finished = next(self._slices, True)
            if self._fresh:
                self._publish(self._read_model())
        except BaseException:
            self._publish(None)
            self.cancel()
            raise
        self.device_ms = 1000 * (self._executor.busy_seconds - began)
        if finished:
            self.cancel()

    def cancel(self) -> None:
        """End the run and free its memory. The model keeps the latest finished weights."""
        if not self.done:
            self.done = True
            self._slices.close()
            del self._pacer, self._executor, self._problem
            backends.collect()

    @property
    def _budget_seconds(self) -> float:
        return math.inf if self._budget_ms is None else self._budget_ms / 1000

    def _load(self, backend: backends.Backend) -> tuple[str, str]:
        problem = self._problem
        longest = LONGEST_SUBMISSION if backend.adapter else 0.5e-3
        self._plan = compile_training(
            *problem.rows.shape,
            len(problem.start.classes),
            backend.target,
            solver=problem.settings.solver,
            weighted=problem.sample_weights is not None,
            dispatch_seconds=min(self._budget_seconds / 4, longest),
        )
        self._executor = backend.load(self._plan)
        self._pacer = Pacer(self._plan, self._executor)
        return backend.id, backend.reason

    def _train(self) -> Sliced:
        yield from self._write_start()
        yield from self._write_rows()
        if self._plan.programs["prepare"]:
            yield from self._pacer.run("prepare")
        self._mean, self._variance = self._read_moments()
        self._status = Status.RUNNING
        settings = self._problem.settings
        while self._status == Status.RUNNING:
            most = settings.iterations + 1 - self._passes
            if settings.solver == "auto":  # Steps after convergence do nothing, but are not free.
                most = min(most, max(16, self._passes // 2))
            yield from self._pacer.run("step", most)
            self._read_progress()

    def _write_start(self) -> Sliced:
        problem, layout = self._problem, self._plan.layout
        start, settings = problem.start, problem.settings
        values = (
            len(problem.rows),
            len(start.classes),
            settings.iterations,
            settings.learning_rate,
        )
        yield from self._pacer.write(
            "control", np.array((*values, problem.l2, problem.pull), SETTINGS)
        )
        if not problem.continues:
            return
        slot = MODEL if settings.solver == "auto" else TRIAL
        yield from self._pacer.write("vectors", start.as_vector(layout), slot * layout.vector_bytes)
        if settings.solver == "auto":
            moments = np.zeros((layout.stride, 4), np.float32)
            moments[:, 0] = min(start.seen * len(problem.rows) / problem.total_weight, 1e30)
            moments[: start.features, 1], moments[: start.features, 2] = start.mean, start.variance
            yield from self._pacer.write("moments", moments)

    def _write_rows(self) -> Sliced:
        problem, stride = self._problem, self._plan.layout.stride
        piece_bytes = min(UPLOAD_BYTES, self._budget_seconds / 4 * SLOW_UPLOAD_BYTES_PER_SECOND)
        columns = [(problem.rows, stride), (problem.targets[:, None], 1)]
        if problem.sample_weights is not None:
            columns.append((problem.sample_weights[:, None], 1))
        for chunk in self._plan.chunks:
            offset = 0
            for values, width in columns:
                own = values[chunk.first_row : chunk.first_row + chunk.capacity]
                step = max(1, int(piece_bytes) // (4 * width))
                for first in range(0, len(own), step):
                    piece = padded(own[first : first + step], width)
                    yield from self._pacer.write(chunk.buffer, piece, offset)
                    offset += piece.nbytes

    def _read_moments(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        start, stride = self._problem.start, self._plan.layout.stride
        if "moments" not in self._plan.buffers:
            return start.mean, start.variance
        moments = self._executor.read(
            "moments", np.float32, 4 * start.features, 16 * stride * CURRENT
        )
        return moments[1::4], moments[2::4]

    def _read_progress(self) -> None:
        progress = self._executor.read("control", PROGRESS, 1)[0]
        state = progress["state"]
        self._status, passes = Status(int(state["status"])), int(state["passes"])
        if self._status == Status.DIVERGED:
            raise DivergenceError(
                f"Training diverged: the loss was {state['loss']:.4g} after {passes - 1} iterations "
                f"at learning_rate {self._problem.settings.learning_rate:g}. Lower learning_rate, "
                'scale the features, or use solver="auto". The model is unchanged.'
            )
        if passes > len(self._losses):
            self._losses = np.resize(self._losses, 2 * passes)
        self._losses[self._passes : passes] = progress["losses"][
            np.arange(self._passes, passes) % LOSSES
        ]
        self._passes, self.iteration, self.loss = passes, passes - 1, float(state["loss"])
        # The first pass only measures the start, and a loss over the ceiling may yet diverge.
        ended = self._status != Status.RUNNING
        self._fresh = ended or bool(passes > 1 and state["loss"] <= state["ceiling"])

    def _read_model(self) -> Trained:
        self._fresh = False
        problem, layout = self._problem, self._plan.layout
        flat = self._executor.read(
            "vectors", np.float32, 4 * layout.columns, MODEL * layout.vector_bytes
        )
        vector = flat.reshape(layout.vector_shape)
        standardized = problem.settings.solver == "auto"
        return replace(
            problem.start,
            weights=vector[:, : problem.start.features],
            bias=vector[:, -4],
            mean=self._mean,
            variance=self._variance,
            seen=problem.start.seen + problem.total_weight if standardized else 0.0,
            losses=self._losses[1 : self._passes],
            converged=self._status == Status.CONVERGED,
            device=self.device,
            device_reason=self.device_reason,
        )
