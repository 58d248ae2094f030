"""The host's part in training: feed the plan, replay it, and read back what it learned."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kpcore.compiler.logistic.layout import (
    CURRENT,
    LOSSES,
    MODEL,
    PROGRESS,
    SETTINGS,
    TRIAL,
    Status,
)
from kpcore.compiler.logistic.training import compile_training
from kpcore.errors import DivergenceError
from kpcore.linear.problem import Problem
from kpcore.linear.trained import Trained, padded
from kpcore.runtime.backends import Backend
from kpcore.runtime.pacer import Pacer, Sliced

UPLOAD_BYTES = 4 << 20
SLOW_UPLOAD_BYTES_PER_SECOND = 2e9


class Training:
    def __init__(self, problem: Problem, backend: Backend, budget_seconds: float) -> None:
        self._problem, self.backend = problem, backend
        self._plan = compile_training(
            len(problem.rows),
            problem.start.features,
            len(problem.start.classes),
            backend.target,
            solver=problem.settings.solver,
            weighted=problem.sample_weights is not None,
            dispatch_seconds=budget_seconds / 4,
        )
        self.executor = backend.load(self._plan)
        self.pacer = Pacer(self._plan, self.executor, budget_seconds)
        self.passes = 0
        self.loss = math.nan
        self.has_news = False
        """Whether there are good weights that `read_model` has not yet returned."""
        self._losses = np.empty(0, np.float32)

    def slices(self) -> Sliced:
        """The whole run. It raises a DivergenceError if the solver gives up."""
        yield from self._write_start()
        yield from self._write_rows()
        if self._plan.programs["prepare"]:
            yield from self.pacer.run("prepare")
        self._mean, self._variance = self._read_moments()
        self._status = Status.RUNNING
        settings = self._problem.settings
        while self._status == Status.RUNNING:
            most = settings.iterations + 1 - self.passes
            if settings.solver == "auto":  # Steps after convergence do nothing, but are not free.
                most = min(most, max(16, self.passes // 2))
            yield from self.pacer.run("step", most)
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
        yield from self.pacer.write(
            "control", np.array((*values, problem.l2, problem.pull), SETTINGS)
        )
        if not problem.continues:
            return
        slot = MODEL if settings.solver == "auto" else TRIAL
        yield from self.pacer.write("vectors", start.as_vector(layout), slot * layout.vector_bytes)
        if settings.solver == "auto":
            moments = np.zeros((layout.stride, 4), np.float32)
            moments[:, 0] = min(start.seen * len(problem.rows) / problem.total_weight, 1e30)
            moments[: start.features, 1], moments[: start.features, 2] = start.mean, start.variance
            yield from self.pacer.write("moments", moments)

    def _write_rows(self) -> Sliced:
        problem, stride = self._problem, self._plan.layout.stride
        piece_bytes = min(
            UPLOAD_BYTES, self.pacer.budget_seconds / 4 * SLOW_UPLOAD_BYTES_PER_SECOND
        )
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
                    yield from self.pacer.write(chunk.buffer, piece, offset)
                    offset += piece.nbytes

    def _read_moments(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        start, stride = self._problem.start, self._plan.layout.stride
        if "moments" not in self._plan.buffers:
            return start.mean, start.variance
        moments = self.executor.read(
            "moments", np.float32, 4 * start.features, 16 * stride * CURRENT
        )
        return moments[1::4], moments[2::4]

    def _read_progress(self) -> None:
        progress = self.executor.read("control", PROGRESS, 1)[0]
        state = progress["state"]
        self._status, passes = Status(int(state["status"])), int(state["passes"])
        if self._status == Status.DIVERGED:
            raise DivergenceError(
                f"Training diverged: the loss was {state['loss']:.4g} after {passes - 1} "
                f"iterations at learning_rate {self._problem.settings.learning_rate:g}. Lower "
                'learning_rate, scale the features, or use solver="auto". The model is unchanged.'
            )
        if passes > len(self._losses):
            self._losses = np.resize(self._losses, 2 * passes)
        self._losses[self.passes : passes] = progress["losses"][
            np.arange(self.passes, passes) % LOSSES
        ]
        self.passes, self.loss = passes, float(state["loss"])
        # The first pass only measures the start, and a loss over the ceiling may yet diverge.
        ended = self._status != Status.RUNNING
        self.has_news = ended or bool(passes > 1 and state["loss"] <= state["ceiling"])

    def read_model(self) -> Trained:
        self.has_news = False
        problem, layout = self._problem, self._plan.layout
        flat = self.executor.read(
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
            losses=self._losses[1 : self.passes],
            converged=self._status == Status.CONVERGED,
            device=self.backend.id,
            device_reason=self.backend.reason,
        )
