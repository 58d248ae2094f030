"""The host's part in training a network: feed the plan, replay it, and read back the weights."""

from __future__ import annotations

import itertools
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from kpcore.compiler.network.control import CONTROL, HISTORY, Phase
from kpcore.compiler.network.kernels import ARENA
from kpcore.compiler.sizes import divide_up
from kpcore.errors import DivergenceError
from kpcore.graph.value import Array
from kpcore.nn.checkpoint import CARRIED, Progress
from kpcore.nn.dataset import Dataset
from kpcore.nn.network import Network
from kpcore.nn.optimizers import control_settings
from kpcore.nn.recipe import Recipe
from kpcore.runtime.backends import OUT_OF_RANGE, Backend
from kpcore.runtime.pacer import Pacer, Sliced
from kpcore.runtime.profile import Profile

MOST_STEPS = HISTORY // 2
"""In one submission. No more epochs than that can end, so the ring of losses loses none."""
UPLOAD_BYTES = 4 << 20
SLOW_UPLOAD_BYTES_PER_SECOND = 2e9
UNMEASURED = float(np.finfo(np.float32).max)


@dataclass
class Job:
    """`network` and `progress` follow the run, so that another device can take it over."""

    network: Network
    recipe: Recipe
    progress: Progress
    data: Dataset
    validation: Array
    """Records, perhaps none."""
    epochs: int
    patience: int
    precision: str
    receive: Callable[[Network, Progress, Backend], None]

    def __post_init__(self) -> None:
        self.first_epoch = int(self.progress.state["epoch"])


class Training:
    def __init__(self, job: Job, backend: Backend, budget_seconds: float) -> None:
        backend = backend.at(job.precision)
        self._job, self.backend = job, backend
        self._plan = job.recipe.compile(
            job.network, backend.target, job.data.capacity, len(job.validation)
        )
        self.executor = backend.load(self._plan)
        self.pacer = Pacer(self._plan, self.executor, budget_seconds)
        self.loss = math.nan
        self._shapes = job.recipe.trainable(job.network.structure)
        self._count = sum(map(math.prod, self._shapes.values()))
        self._digest = zlib.crc32(job.validation.tobytes())
        self._control = self._first_control()
        self._losses = self._room = job.progress.losses
        self._sent = 0
        self._has_news = False
        self._check = partial(job.recipe.check_samples, job.network.structure)
        job.data._watch(self._check)

    @property
    def iteration(self) -> int:
        """The epochs that this run has finished."""
        return int(self._control["state"]["epoch"]) - self._job.first_epoch

    def slices(self) -> Sliced:
        """The whole run. It raises a DivergenceError if the loss stops being finite."""
        try:
            yield from self._write_start()
            while (phase := int(self._control["state"]["phase"])) <= Phase.VALIDATING:
                yield from self._write_new_samples()
                program = "step" if phase == Phase.TRAINING else "validate"
                yield from self.pacer.run(program, min(self._batches_left(), MOST_STEPS))
                self._read_control()
        finally:
            self._job.data._unwatch(self._check)
        if phase == Phase.DIVERGED or not np.isfinite(self._read("weights")).all():
            self._give_up()

    def profile(self) -> Profile:
        """Takes the place of the run. A rate of zero keeps the repeated steps from diverging."""
        self._job.data._unwatch(self._check)
        self._control["settings"]["rate"] = self._control["settings"]["final_rate"] = 0
        for _ in itertools.chain(self._write_start(), self._write_new_samples()):
            pass
        rows = self._job.recipe.batch_size
        found = Profile.of(self.executor, self._plan, "step", self.backend, rows)
        self._read_control()
        if self._control["state"]["phase"] == Phase.DIVERGED:
            self._give_up()
        return found

    def publish(self) -> None:
        if not self._has_news:
            return
        self._has_news = False
        state = self._control["state"]
        weights = self._read("best" if state["phase"] == Phase.STALLED else "weights")
        if np.isfinite(weights).all():
            vectors = {name: self._read(name) for name in CARRIED if name in self._plan.vectors}
            pending = float(self._control["history"][state["epoch"] % HISTORY, 0])
            self._hand_over(
                weights, Progress(state.copy(), vectors, self._losses, pending, self._digest)
            )

    def abandon(self) -> None:
        """The model keeps what it was last given."""

    def _first_control(self) -> Array:
        job, control = self._job, np.zeros((), CONTROL)
        control["state"] = job.progress.state
        settings, state = control["settings"], control["state"]
        values = control_settings(job.recipe.optimizer) | {
            "validation_rows": len(job.validation),
            "last_epoch": job.first_epoch + job.epochs,
            "patience": job.patience,
            "seed": job.recipe.seed,
            "clip": job.recipe.clip_norm or 0,
        }
        for name, value in values.items():
            settings[name] = value
        control["history"][state["epoch"] % HISTORY, 0] = job.progress.pending_loss
        same = job.progress.validation_digest == self._digest
        if not (same and "best" in job.progress.vectors) or state["phase"] == Phase.STALLED:
            state["best_loss"], state["waited"] = UNMEASURED, 0
        # An epoch that was cut short goes on, unless its rows are no longer there.
        training = state["phase"] == Phase.TRAINING
        if training:
            goes_on = bool(state["cursor"] < state["epoch_rows"] <= len(job.data))
        else:
            validating = same and state["phase"] == Phase.VALIDATING
            goes_on = bool(validating and state["cursor"] < len(job.validation))
        if not goes_on:
            state["phase"], state["cursor"], state["loss_sum"] = Phase.TRAINING, 0, 0
        return control

    def _write_start(self) -> Sliced:
        job = self._job
        yield from self.pacer.write("control", self._control)
        weights = job.network.flattened(self._shapes)
        for name, vector in {"weights": weights, "backup": weights, **job.progress.vectors}.items():
            if name in self._plan.vectors:
                yield from self.pacer.write(ARENA, vector, self._plan.vectors[name])
        for first in range(0, len(job.validation), step := self._piece_rows()):
            yield from self._write_records(first, job.validation[first : first + step])

    def _write_new_samples(self) -> Sliced:
        data, added = self._job.data, self._job.data._added
        if self._sent >= added:
            return
        while self._sent < added:
            slot, records, self._sent = data._since(self._sent, self._piece_rows())
            yield from self._write_records(len(self._job.validation) + slot, records)
        self._control["settings"]["rows"] = min(self._sent, data.capacity)
        yield from self.pacer.write("control", self._control["settings"]["rows"])

    def _write_records(self, row: int, records: Array) -> Sliced:
        while len(records):
            chunk, place = divmod(row, self._plan.chunk_rows)
            piece = records[: self._plan.chunk_rows - place]
            yield from self.pacer.write(f"rows{chunk}", piece, place * piece[0].nbytes)
            row, records = row + len(piece), records[len(piece) :]

    def _piece_rows(self) -> int:
        size = min(UPLOAD_BYTES, self.pacer.budget_seconds / 4 * SLOW_UPLOAD_BYTES_PER_SECOND)
        return max(1, int(size) * self._plan.chunk_rows // self._plan.buffers["rows0"])

    def _batches_left(self) -> int:
        """Until the phase changes. Any more would do nothing, but would not be free."""
        settings, state = self._control["settings"], self._control["state"]
        size, rows, cursor = (
            self._job.recipe.batch_size,
            int(settings["rows"]),
            int(state["cursor"]),
        )
        if state["phase"] == Phase.VALIDATING:
            return divide_up(len(self._job.validation) - cursor, size)
        now = divide_up(int(state["epoch_rows"]) - cursor if cursor else rows, size)
        later = 0 if len(self._job.validation) else self._job.epochs - self.iteration - 1
        return now + later * divide_up(rows, size)

    def _read_control(self) -> None:
        before = int(self._control["state"]["epoch"])
        self._control = self.executor.read("control", CONTROL, 1).reshape(())
        state = self._control["state"]
        ended = self._control["history"][np.arange(before, int(state["epoch"])) % HISTORY]
        if len(ended):
            if not len(self._job.validation):
                ended[:, 1] = np.nan
            self._note(ended)
        self.loss, self._has_news = float(state["loss"]), True

    def _note(self, losses: Array) -> None:
        """Room doubles, since a run in a game may go on for millions of epochs."""
        count = len(self._losses) + len(losses)
        if count > len(self._room):
            self._room = np.concatenate([self._losses, np.empty((count, 2), np.float32)])
        self._room[len(self._losses) : count] = losses
        self._losses = self._room[:count]

    def _read(self, vector: str) -> Array:
        return self.executor.read(ARENA, np.float32, self._count, self._plan.vectors[vector])

    def _hand_over(self, weights: Array, progress: Progress) -> None:
        job = self._job
        job.network, job.progress = job.network.updated(self._shapes, weights), progress
        job.receive(job.network, progress, self.backend)

    def _give_up(self) -> None:
        weights = self._read("backup")
        if np.isfinite(weights).all():
            # The moments led here, so the next run starts them afresh.
            self._hand_over(weights, Progress(losses=self._losses))
        state = self._control["state"]
        cause = "the gradient or the weights overflowed"
        if not math.isfinite(self.loss):
            cause = "the loss became NaN or infinite"
        raise DivergenceError(
            f"Training diverged: {cause} after {state['step']} steps. The model keeps the last "
            "weights whose loss was finite. Lower the learning rate, set clip_norm, or use "
            f"normalize=True.{OUT_OF_RANGE * self.backend.mixed}"
        )
