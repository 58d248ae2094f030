"""The host's part in training a network: feed the plan, replay it, and read back the weights."""

from __future__ import annotations

import itertools
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from kpcore.compiler.network.control import HISTORY, STATE, Phase
from kpcore.compiler.network.training import VALIDATE
from kpcore.compiler.ports import TENSOR
from kpcore.compiler.sizes import divide_up
from kpcore.data.table import Table
from kpcore.errors import DivergenceError
from kpcore.graph.value import Array
from kpcore.nn.checkpoint import CARRIED, Progress
from kpcore.nn.dataset import Dataset, Examples
from kpcore.nn.intake import Intake
from kpcore.nn.network import INPUT, Network
from kpcore.nn.recipe import UNMEASURED, Recipe
from kpcore.runtime.backends import OUT_OF_RANGE, Backend
from kpcore.runtime.fit import Restart
from kpcore.runtime.pacer import Sliced
from kpcore.runtime.profile import Profile
from kpcore.runtime.session import MOST_UPLOAD_BYTES, Session

MOST_STEPS = HISTORY // 2
"""In one submission. No more epochs than that can end, so the ring of losses loses none."""
STATE_PORTS = STATE.names or ()
BLOW_UP = 1e4
"""A loss of so many times the first step's has diverged, even if it is finite."""
TRUSTED_STEPS = 1000
"""After so many, what a run has learned is worth keeping should it diverge later."""


@dataclass
class Job:
    """`network` and `progress` follow the run, so that another device can take it over."""

    network: Network
    recipe: Recipe
    progress: Progress
    data: Dataset
    validation: Examples | None
    epochs: int
    patience: int
    precision: str
    labels: tuple[str, ...]
    receive: Callable[[Network, Progress, Backend], None]

    def __post_init__(self) -> None:
        self.first_epoch = int(self.progress.state["epoch"])
        self.fallback = self.network
        """What the model goes back to if the run diverges."""

    def survey(self) -> Intake:
        return Intake(self.network, self.recipe, self.data, self.labels, self.epochs)


def check_samples(network: Network, recipe: Recipe, samples: Examples) -> None:
    if isinstance(rows := network.checked_rows(samples.rows), Table):
        network.features.extended(rows)
    recipe.check_targets(network.structure, samples.targets)


class Training:
    def __init__(self, job: Job, backend: Backend, budget_seconds: float) -> None:
        self._job, self._intake = job, job.survey()
        job.network = self._intake.network
        if self._intake.is_changed:
            job.progress = job.progress.without_vectors()
        backend, recipe, structure = backend.at(job.precision), job.recipe, job.network.structure
        self._validation = self._intake.ports(job.validation) if job.validation else {}
        self._held_out = len(self._validation.get(INPUT, ()))
        plan = recipe.compile(
            structure,
            backend.target,
            self._held_out + job.data.capacity,
            [VALIDATE] * bool(self._held_out),
            batch=min(recipe.batch_size, job.data.capacity),
            weighted=self._intake.is_weighted,
        )
        self.session = Session(plan, backend, budget_seconds)
        self.loss = math.nan
        self._shapes = recipe.trainable(structure)
        self._digest = _digest(self._validation)
        self._state = self._first_state()
        self._losses = self._room = job.progress.losses
        self._pending_loss = job.progress.pending_loss
        self._sent = 0
        self._has_news = False
        self._first_loss = self._ceiling = math.inf
        self._first_step = int(self._state["step"])
        self._was_sound = False
        self._check = partial(check_samples, job.network, recipe)
        job.data._watch(self._check)

    @property
    def iteration(self) -> int:
        """The epochs that this run has finished."""
        return int(self._state["epoch"]) - self._job.first_epoch

    def slices(self) -> Sliced:
        """The whole run. It raises a DivergenceError if the loss blows up."""
        try:
            yield from self._write_start()
            while (phase := int(self._state["phase"])) <= Phase.VALIDATING:
                yield from self._write_new_samples()
                program = self._job.recipe.step if phase == Phase.TRAINING else VALIDATE
                yield from self.session.pacer.run(program, min(self._batches_left(), MOST_STEPS))
                self._read_state()
        finally:
            self._job.data._unwatch(self._check)
        is_vast = phase == Phase.FINISHED and self._losses[-1, 0] > self._ceiling
        self._ceiling = math.inf
        if phase == Phase.DIVERGED or is_vast or not np.isfinite(self._read("weights")).all():
            self._give_up()

    def profile(self) -> Profile:
        """Takes the place of the run. A rate of zero keeps the repeated steps from diverging."""
        session, recipe = self.session, self._job.recipe
        self._job.data._unwatch(self._check)
        for _ in itertools.chain(self._write_start(), self._write_new_samples()):
            pass
        session.write({"rate": 0, "final_rate": 0})
        where = session.backend
        found = Profile.of(session.executor, session.plan, recipe.step, where, recipe.batch_size)
        self._read_state()
        if self._state["phase"] == Phase.DIVERGED:
            self._give_up()
        return found

    def publish(self) -> None:
        if not self._has_news or self.loss > self._ceiling:
            return
        self._has_news = False
        carried = [name for name in CARRIED if name in self.session.plan.ports]
        vectors = self.session.read("weights", *carried)
        weights = vectors.pop("weights")
        weights = vectors["best"] if self._state["phase"] == Phase.STALLED else weights
        if np.isfinite(weights).all():
            progress = Progress(
                self._state, vectors, self._losses, self._pending_loss, self._digest
            )
            self._hand_over(self._job.network.updated(self._shapes, weights), progress)

    def abandon(self) -> None:
        """The model keeps what it was last given."""

    def _first_state(self) -> Array:
        job, state = self._job, self._job.progress.state.copy()
        same = job.progress.validation_digest == self._digest
        if not (same and "best" in job.progress.vectors) or state["phase"] == Phase.STALLED:
            state["best_loss"], state["waited"] = UNMEASURED, 0
        # An epoch that was cut short goes on, unless its rows are no longer there.
        if state["phase"] == Phase.TRAINING:
            goes_on = bool(state["cursor"] < state["epoch_rows"] <= len(job.data))
        else:
            validating = same and state["phase"] == Phase.VALIDATING
            goes_on = bool(validating and state["cursor"] < self._held_out)
        if not goes_on:
            state["phase"], state["cursor"], state["loss_sum"] = Phase.TRAINING, 0, 0
        return state

    def _write_start(self) -> Sliced:
        job, network = self._job, self._job.network
        weights = network.flattened(self._shapes)
        tensors = {**network.weights, **network.structure.statistics}
        values: dict[str, ArrayLike] = {
            "validation_rows": self._held_out,
            "last_epoch": job.first_epoch + job.epochs,
            "patience": job.patience,
            **{name: self._state[name] for name in STATE_PORTS},
            **{TENSOR + name: data for name, data in tensors.items() if name not in self._shapes},
            **{n: v for n, v in job.progress.vectors.items() if n in self.session.plan.ports},
        }
        yield from self.session.write_paced(values | {"weights": weights, "backup": weights})
        if self._held_out:
            pending = {"history": [job.progress.pending_loss, 0]}
            yield from self.session.write_paced(pending, job.first_epoch % HISTORY)
            yield from self.session.write_paced(self._validation)

    def _write_new_samples(self) -> Sliced:
        data, added = self._job.data, self._job.data._added
        if self._sent >= added:
            return
        most = max(1, MOST_UPLOAD_BYTES // self.session.plan.ports[INPUT].row_bytes)
        while self._sent < added:
            slot, samples, self._sent = data._since(self._sent, most)
            if self._intake.is_outdated(samples, self._sent):
                self._survey_again()
            if self._sent:
                ports = self._intake.ports(samples)
                yield from self.session.write_paced(ports, self._held_out + slot)
        rows = min(self._sent, data.capacity)
        yield from self.session.write_paced({"rows": rows, "prior": self._intake.prior})

    def _survey_again(self) -> None:
        self.publish()
        intake = self._job.survey()
        if intake.is_changed:
            raise Restart
        self._intake, self._job.network, self._ceiling = intake, intake.network, math.inf
        if intake.is_weighted:
            self._sent = 0

    def _batches_left(self) -> int:
        """Until the phase changes. Any more would do nothing, but would not be free."""
        job, state = self._job, self._state
        size, cursor = job.recipe.batch_size, int(state["cursor"])
        if state["phase"] == Phase.VALIDATING:
            return divide_up(self._held_out - cursor, size)
        rows = min(self._sent, job.data.capacity)
        now = divide_up(int(state["epoch_rows"]) - cursor if cursor else rows, size)
        later = 0 if self._held_out else job.epochs - self.iteration - 1
        return now + later * divide_up(rows, size)

    def _read_state(self) -> None:
        before, found = int(self._state["epoch"]), self.session.read(*STATE_PORTS, "history")
        self._state = np.array(tuple(found[name][0] for name in STATE_PORTS), STATE)
        epoch = int(self._state["epoch"])
        ended = found["history"][np.arange(before, epoch) % HISTORY]
        if len(ended):
            if not self._held_out:
                ended[:, 1] = np.nan
            self._note(ended)
        self._pending_loss = float(found["history"][epoch % HISTORY, 0])
        self.loss, self._has_news = float(self._state["loss"]), True
        if self._ceiling == math.inf:
            self._first_loss = self.loss
            self._ceiling = BLOW_UP * max(self._intake.guess_loss, self.loss)

    def _note(self, losses: Array) -> None:
        """Room doubles, since a run in a game may go on for millions of epochs."""
        count = len(self._losses) + len(losses)
        if count > len(self._room):
            self._room = np.concatenate([self._losses, np.empty((count, 2), np.float32)])
        self._room[len(self._losses) : count] = losses
        self._losses = self._room[:count]

    def _read(self, vector: str) -> Array:
        return self.session.read(vector)[vector]

    def _hand_over(self, network: Network, progress: Progress) -> None:
        job, steps = self._job, int(self._state["step"]) - self._first_step
        is_sound = steps >= TRUSTED_STEPS and self.loss < self._first_loss
        # Weights are trusted only once training has gone on well from them.
        if is_sound and self._was_sound:
            job.fallback = job.network
        job.network, job.progress, self._was_sound = network, progress, is_sound
        job.receive(network, progress, self.session.backend)

    def _give_up(self) -> None:
        # The moments led here, so the next run starts them afresh.
        self._job.receive(self._job.fallback, Progress(losses=self._losses), self.session.backend)
        cause = "the loss grew without bound, or the weights overflowed,"
        if not math.isfinite(self.loss):
            cause = "the loss became NaN or infinite"
        hint = OUT_OF_RANGE if self.session.backend.mixed else ""
        raise DivergenceError(
            f"Training diverged: {cause} after {self._state['step']} steps. The model is back at "
            f"its last good weights. Lower the learning rate, or set clip_norm.{hint}"
        )


def _digest(validation: dict[str, Array]) -> int:
    """Checkpoints store it, so it stays that of each row followed by its target."""
    flat = [field.reshape(len(field), -1) for field in validation.values()]
    return zlib.crc32(np.hstack(flat).tobytes()) if flat else 0
