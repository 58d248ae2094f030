"""Predicts through a plan, which it keeps for the next call."""

from __future__ import annotations

import threading
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpcore.compiler.logistic.layout import REQUEST_HEADER_BYTES
from kpcore.compiler.logistic.prediction import compile_prediction
from kpcore.compiler.sizes import power_of_two_above
from kpcore.errors import InputError
from kpcore.linear.trained import Trained, padded
from kpcore.runtime import backends, trials

# What a GPU gains on each score, and loses on a call, which takes three submissions.
SCORE_SECONDS = 30e-9
PRODUCT_SECONDS = 0.05e-9
GPU_CALL_SECONDS = 300e-6


class Predictor:
    """Any number of threads may call it. A copy or a pickle of it starts empty."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loaded: dict[str, _Loaded] = {}
        self._verdicts: dict[tuple[str, int, int, int], float] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, ()

    def answer(
        self, trained: Trained, rows: NDArray[np.float32], device: object
    ) -> NDArray[np.float32]:
        """For each row, the probability of each class and then the index of the likeliest."""
        classes, features = len(trained.classes), trained.features
        gain = classes * (SCORE_SECONDS + PRODUCT_SECONDS * features)
        estimate = len(rows) * gain - GPU_CALL_SECONDS
        attempt = partial(self._on, trained=trained, rows=rows)
        case = str(device), classes, features, trials.bracket(len(rows))
        with self._lock:
            if case not in self._verdicts:
                saved = trials.seconds_saved(device, estimate, attempt, GPU_CALL_SECONDS)
                self._verdicts[case] = saved
            answers = backends.start_on(device, self._verdicts[case], attempt)
        if answers[:, -1].min() < 0:
            raise InputError(
                f"The score of row {answers[:, -1].argmin()} overflows: its features are far "
                "larger than those the model was trained on. Check that row."
            )
        return answers

    def _on(
        self, backend: backends.Backend, trained: Trained, rows: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        # It goes back in only after it has worked, so a failed device is not used again.
        loaded = self._loaded.pop(backend.id, None)
        if loaded is None or not loaded.serves(trained, len(rows)):
            loaded = _Loaded(backend, trained, power_of_two_above(len(rows)))
        answers = loaded.answer(trained, rows)
        self._loaded[backend.id] = loaded
        return answers


class _Loaded:
    def __init__(self, backend: backends.Backend, trained: Trained, rows: int) -> None:
        self._shape, self._rows = trained.weights.shape, rows
        self._plan = compile_prediction(
            rows, trained.features, len(trained.classes), backend.target
        )
        self._executor = backend.load(self._plan)
        self._holds: Trained | None = None

    def serves(self, trained: Trained, rows: int) -> bool:
        fits = self._shape == trained.weights.shape and rows <= self._rows
        return fits and not self._executor.lost

    def answer(self, trained: Trained, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        layout, capacity, executor = self._plan.layout, self._plan.capacity, self._executor
        if self._holds is not trained:
            center = padded(trained.mean[None], layout.stride)
            executor.write("model", np.append(trained.as_vector(layout), center))
            self._holds = trained
        answers = np.empty((len(rows), layout.answer_width), np.float32)
        header = REQUEST_HEADER_BYTES // 4
        for first in range(0, len(rows), capacity):
            batch, target = rows[first : first + capacity], answers[first : first + capacity]
            request = np.zeros(header + len(batch) * layout.stride, np.float32)
            request[:2].view(np.uint32)[:] = len(batch), len(trained.classes)
            request[header:].reshape(len(batch), -1)[:, : trained.features] = batch
            executor.write("request", request)
            executor.run("predict")
            target[:] = executor.read("answers", np.float32, target.size).reshape(target.shape)
        return answers
