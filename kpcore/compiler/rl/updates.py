"""What the plans that reinforce and imitate have in common.

Each is a network's training plan with more programs. "prepare" updates the statistics and turns
what the host wrote into a table of lessons. "clipped_step" learns from a batch of its rows, or with
memory a batch of sequences of them, which it finds through a data set that holds nothing but their
indices. "check" runs before and after the steps. It counts the unusable numbers in "non_finite",
and sets "is_worse" if the actor does clearly worse on the lessons than at the check before.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from kpcore.compiler.format import Contents, Plan
from kpcore.compiler.network.arena import Arena
from kpcore.compiler.network.kernels import ARENA
from kpcore.compiler.network.training import CLIPPED_STEP, Objective, compile_training
from kpcore.compiler.network.views import Block, View
from kpcore.compiler.ports import TENSOR, Role
from kpcore.compiler.rl import sequences
from kpcore.compiler.rl.design import Design
from kpcore.compiler.rl.encoders import Tensors
from kpcore.compiler.rl.heads import MAX_AGENT_VALUE
from kpcore.compiler.sizes import clamp, divide_up, round_up
from kpcore.compiler.target import Target
from kpcore.errors import OutOfMemoryError
from kpcore.graph import checks
from kpcore.graph.functions import columns, joined, split
from kpcore.graph.movement import padded
from kpcore.graph.value import Shape, Value, apply, constant, variable

TUNING: dict[str, Shape] = {"discount": (1,), "gae_lambda": (1,), "clip": (1,), "entropy": (1,)}
SHORTEST_STRETCH = 8
"""A rollout follows so few agents at once that each has about this many records in it, or more."""
INPUT_ROLLOUTS = 32
"""The statistics of observations remember about this many batches of data."""
LEAST_INPUT_MEMORY = 1 << 16
CHECKED_ROWS = 1024
ENCODED_FLOATS = 1 << 20

Lesson = Mapping[str, Value]
"""Some rows of the table of lessons, by the names of its runs of columns."""
Programs = dict[str, dict[str, Value]]


@dataclass(frozen=True)
class Sizes:
    rows: int
    batch: int
    steps: int = 1
    """The length of a sequence, which is 1 without memory."""

    @property
    def followed(self) -> int:
        """The most agents that a rollout follows at once."""
        return max(1, self.rows // max(SHORTEST_STRETCH, 2 * self.steps))

    @property
    def capacity(self) -> int:
        """A rollout is full at `rows` records. The rest of its last decision only lends values."""
        return self.rows + self.followed

    @property
    def sequences(self) -> int:
        """In a batch."""
        return divide_up(self.batch, self.steps)

    @property
    def input_memory(self) -> int:
        """The most rows that the past weighs in the observations' statistics."""
        return max(INPUT_ROLLOUTS * self.rows, LEAST_INPUT_MEMORY)


class Update(ABC):
    """A way to learn. `table` is the port and the shape of what the host writes for each row.

    `own` gives the widths of the lessons' columns, besides those for the features.
    """

    def __init__(
        self, design: Design, sizes: Sizes, table: tuple[str, Shape], own: Mapping[str, int]
    ) -> None:
        self.design, self.sizes, self._table = design, sizes, table
        # Images stay packed where the host wrote them, and a lesson has their "index".
        self._columns = {"vector": design.vector, "index": int(bool(design.images))}
        self._columns |= {**own, "keep": int(bool(design.memory))}

    @abstractmethod
    def programs(self, arena: Arena, old: Tensors) -> Programs:
        """Reserves the host's other ports, and gives "prepare" and any programs before it."""

    @abstractmethod
    def loss(self, tensors: Tensors, lesson: Lesson) -> Value:
        """A column with the loss of each row."""

    @abstractmethod
    def score(self, tensors: Tensors, lesson: Lesson) -> Value:
        """One number, which rises by 1 if the actor is clearly worse."""

    def prepared(self, new: Tensors, stored: Value, links: Value, own: Lesson) -> dict[str, Value]:
        """What "prepare" writes: the tensors that change, and the lessons."""
        design, rows = self.design, self.sizes.rows
        plain, _ = design.stored_parts(stored)
        parts = {"index": constant(np.arange(rows)[:, None]), **own}
        parts |= {"vector": design.normalized(new, plain)} if plain else {}
        lessons = joined([parts[n] for n, width in self._columns.items() if width and n != "keep"])
        if design.memory:
            more = -rows % sequences.STEPS
            order, keep = sequences.tape(padded(links, 0, 0, more))
            lined_up = apply("gather", padded(lessons, 0, 0, more), order)
            lessons = joined([lined_up, keep.reshape(-1, 1)])
        return {"lessons": lessons} | {TENSOR + name: new[name] for name in new}

    def features(self, tensors: Tensors, lesson: Lesson) -> Value:
        """What the actor and the critic take."""
        design, planes = self.design, list[Value]()
        if design.images:
            rows = apply("gather", tensors[self._table[0]], lesson["index"].reshape(-1))
            _, packed = design.stored_parts(columns(rows, 0, design.stored_width))
            planes = design.restored(tensors, packed)
        x = design.features(tensors, lesson.get("vector"), planes)
        if not design.memory:
            return x
        start = lesson["memory"] * (1.0 - lesson["keep"]) if "memory" in lesson else None
        keep = lesson["keep"].reshape(-1, sequences.STEPS)
        return joined([x, design.replayed(tensors, x, keep, start)])

    def compile(self, target: Target) -> Plan:
        try:
            return self._compile(target)
        except OutOfMemoryError as error:
            raise OutOfMemoryError(f"{error} A smaller rollout or image helps too.") from error

    def _compile(self, target: Target) -> Plan:
        design, sizes = self.design, self.sizes
        count = divide_up(sizes.rows, sizes.steps)
        lessons = (count * sizes.steps, sum(self._columns.values()))
        settings = TUNING | {"lessons": lessons} | dict([self._table])
        training = compile_training(
            Objective(
                self._losses, {"row": ((), None)}, design.parameters, design.statistics, settings
            ),
            target,
            batch=sizes.sequences,
            capacity=count,
            adaptive=True,
            programs=[CLIPPED_STEP],
        )
        arena = Arena(target, taken=training.buffers[ARENA])
        for name, port in training.ports.items():
            if port.places[0].buffer == ARENA:
                block = Block(math.prod(port.shape), port.places[0].offset // 4)
                arena.views[name] = View.dense(port.shape, block)
        arena.port(self._table[0], Role.INPUT, self._table[1], arena.views[self._table[0]])
        for name, shape in design.statistics.items():
            view = arena.views[TENSOR + name]
            arena.port(TENSOR + name, Role.PARAMETER, shape, view, changes=True)
        programs = self.programs(arena, _variables(arena))
        programs["check"] = self._check(arena)
        launches = {name: arena.assign(ports) for name, ports in programs.items()}
        scheduled = {name: arena.schedule(own) for name, own in launches.items()}
        indices = Contents("row0", 0, np.arange(count, dtype="<f4").tobytes())
        ports = {n: port for n, port in training.ports.items() if n not in ("row", "lessons")}
        return replace(
            training,
            buffers={**training.buffers, ARENA: arena.bytes},
            programs=scheduled | {CLIPPED_STEP: training.programs[CLIPPED_STEP]},
            ports=ports | arena.ports,
            contents=(*training.contents, *arena.contents, indices),
            sizes={
                "rows": sizes.rows,
                "followed": sizes.followed,
                "steps": sizes.steps,
                "batch": sizes.sequences,
                "chunks": self.chunks,
            },
        )

    @property
    def encoded_rows(self) -> int | None:
        """The most rows that go through encoders at once outside a step, if there are any."""
        if not (self.design.images or self.design.body):
            return None
        rows = clamp(ENCODED_FLOATS // self.design.inputs, 1, CHECKED_ROWS // 4)
        return round_up(rows, self.sizes.steps)

    @property
    def chunks(self) -> int:
        """How often the host runs "estimate" before "prepare"."""
        return 0

    def _losses(self, values: Mapping[str, Value], _: object) -> Value:
        tensors = {name.removeprefix(TENSOR): value for name, value in values.items()}
        table, steps = values["lessons"], self.sizes.steps
        rows = apply("gather", table.reshape(-1, steps * table.shape[1]), values["row"])
        losses = self.loss(tensors, split(rows.reshape(-1, table.shape[1]), self._columns))
        return losses if steps == 1 else losses.reshape(-1, steps).mean(1)

    def _check(self, arena: Arena) -> dict[str, Value]:
        tensors = _variables(arena)
        # A file with larger weights would be refused.
        bad = checks.outside(tensors["weights"], -MAX_AGENT_VALUE, MAX_AGENT_VALUE).sum()
        statistics = joined([tensors[name] for name in self.design.statistics])
        bad = bad + checks.non_finite(statistics).sum().reshape(1)
        earlier = arena.port("score", Role.STATE, (1,))
        for name in ("non_finite", "is_worse"):
            arena.port(name, Role.OUTPUT, (1,))
        rows = self.encoded_rows or CHECKED_ROWS
        table = tensors["lessons"]
        sample = apply("slice", table, axis=0, start=0, stop=min(rows, table.shape[0]))
        latest = self.score(tensors, split(sample, self._columns)).reshape(1)
        is_worse = apply("greater", latest, earlier + 1.0)
        is_worse = apply("maximum", is_worse, checks.non_finite(latest))
        return {"non_finite": bad, "score": latest, "is_worse": is_worse}


def _variables(arena: Arena) -> Tensors:
    return {n.removeprefix(TENSOR): variable(n, view.shape) for n, view in arena.views.items()}
