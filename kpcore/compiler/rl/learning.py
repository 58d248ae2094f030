"""The plans that reinforce and imitate.

Each is a network's training plan with more programs. "prepare" updates the statistics and turns
what the host wrote into a table of lessons. "clipped_step" learns from a batch of its rows,
which it finds through a data set that holds nothing but their indices. "check" runs before and
after the steps. It counts the unusable numbers in "non_finite", and sets "is_worse" if the actor
does clearly worse on the lessons than at the check before.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from kpcore.compiler.format import Contents, Plan
from kpcore.compiler.network.arena import Arena
from kpcore.compiler.network.kernels import ARENA
from kpcore.compiler.network.training import CLIPPED_STEP, Objective, compile_training
from kpcore.compiler.network.views import Block, View
from kpcore.compiler.ports import TENSOR, Role
from kpcore.compiler.rl import estimates, scaling
from kpcore.compiler.rl.design import Design, Tensors
from kpcore.compiler.rl.heads import MAX_AGENT_VALUE, columns, joined
from kpcore.compiler.target import Target
from kpcore.graph import checks
from kpcore.graph.statistics import Moments
from kpcore.graph.value import Shape, Value, apply, variable

TUNING: dict[str, Shape] = {"discount": (1,), "gae_lambda": (1,), "clip": (1,), "entropy": (1,)}
SHORTEST_STRETCH = 8
"""A rollout follows so few agents at once that each has about this many records in it, or more."""
MOST_WEIGHT = 2.0
INPUT_ROLLOUTS, RETURN_ROLLOUTS = 32, 8
"""The statistics remember about this many batches of data."""
LEAST_INPUT_MEMORY = 1 << 16
CHECKED_ROWS = 1024
REINFORCING_SETBACK, IMITATING_SETBACK = 0.1, 1.0
"""The rise in the actor's mean loss that counts as clearly worse. Sound updates lower it."""

_Prepare = Callable[[Arena, Tensors], tuple[Value, Tensors]]
"""Reserves what the host writes, and gives the lessons and the tensors that change."""
_Loss = Callable[[Tensors, Value], Value]
"""From the tensors and some lessons, to a column with the loss of each."""


@dataclass(frozen=True)
class Sizes:
    rows: int
    batch: int

    @property
    def followed(self) -> int:
        """The most agents that a rollout follows at once."""
        return max(1, self.rows // SHORTEST_STRETCH)

    @property
    def capacity(self) -> int:
        """A rollout is full at `rows` records. The rest of its last decision only lends values."""
        return self.rows + self.followed

    @property
    def input_memory(self) -> int:
        """The most rows that the past weighs in the observations' statistics."""
        return max(INPUT_ROLLOUTS * self.rows, LEAST_INPUT_MEMORY)


@functools.lru_cache(maxsize=2)  # A plan is loaded again after each failure of a device.
def compile_reinforcing(design: Design, sizes: Sizes, target: Target) -> Plan:
    """PPO. The host writes a rollout's "records", "rewards" and "links"."""
    inputs, width = design.inputs, design.width

    def learned(x: Value) -> Value:
        return apply("slice", x, axis=0, start=0, stop=sizes.rows)

    def prepare(arena: Arena, old: Tensors) -> tuple[Value, Tensors]:
        records = arena.port("records", Role.INPUT, (sizes.capacity, design.record_width))
        rewards = arena.port("rewards", Role.INPUT, (sizes.capacity,))
        links = arena.port("links", Role.INPUT, (sizes.capacity,))
        x = design.normalized(old, columns(records, 0, inputs))
        values = design.tower("critic", old, x) / old["return.scale"] + old["return.mean"]
        closed = estimates.is_closed(links).reshape(-1, 1)
        rewards = scaling.bounded_rewards(old, rewards.reshape(-1, 1), closed)
        gains = estimates.advantages(
            values.reshape(-1), rewards.reshape(-1), links, old["discount"], old["gae_lambda"]
        )
        gains, live = learned(gains.reshape(-1, 1)), learned(closed)
        records, returns = learned(records), gains + learned(values)
        observations, draws = columns(records, 0, inputs), columns(records, inputs, width)
        new = scaling.follow_observations(design, old, observations, live, sizes.input_memory)
        # With no hidden layer, both change the same weights.
        new |= scaling.follow_returns(
            design, {**old, **new}, returns, live, RETURN_ROLLOUTS * sizes.rows
        )
        # Agents act on during an update, so a record may come from an older policy. The step is
        # clipped around the present one, and the record is weighted for the difference.
        chance, _ = design.judge(old, design.tower("actor", old, learned(x)), draws)
        lag = chance - columns(records, inputs + width, 1)
        weight = apply("exp", apply("minimum", lag, np.log(MOST_WEIGHT)))
        moments = Moments.of(gains, live)
        gains = (gains - moments.mean) * moments.scale() * weight * live
        targets = (returns - new["return.mean"]) * new["return.scale"]
        x = design.normalized(new, observations)
        return joined([x, draws, chance, gains, targets, live]), new

    def actor_loss(tensors: Tensors, lessons: Value) -> Value:
        x, draws = columns(lessons, 0, inputs), columns(lessons, inputs, width)
        before, gains, _, live = (columns(lessons, inputs + width + i, 1) for i in range(4))
        chance, entropy = design.judge(tensors, design.tower("actor", tensors, x), draws)
        ratio = apply("exp", apply("minimum", chance - before, 10.0))
        # PPO's clipped objective: a record stops pulling once its ratio has moved by "clip" in
        # the direction of its advantage.
        gained = apply("minimum", (ratio - 1.0) * gains, tensors["clip"] * apply("abs", gains))
        return -(live * tensors["entropy"] * entropy + gains + gained)

    def loss(tensors: Tensors, lessons: Value) -> Value:
        targets, live = (columns(lessons, inputs + width + i, 1) for i in (2, 3))
        error = design.tower("critic", tensors, columns(lessons, 0, inputs)) - targets
        return actor_loss(tensors, lessons) + 0.5 * live * error * error

    def score(tensors: Tensors, lessons: Value) -> Value:
        # One record whose ratio has shot up must not decide for all.
        return apply("minimum", actor_loss(tensors, lessons), 5.0).mean() / REINFORCING_SETBACK

    return _compile(design, sizes, target, prepare, loss, score, inputs + width + 4)


def compile_imitating(design: Design, sizes: Sizes, target: Target) -> Plan:
    """Behaviour cloning. The host writes "examples", each an observation and an action.

    It writes their number to "count", as a float, and to "rows".
    """
    inputs, width = design.inputs, design.width

    def prepare(arena: Arena, old: Tensors) -> tuple[Value, Tensors]:
        examples = arena.port("examples", Role.INPUT, (sizes.rows, inputs + width))
        count = arena.port("count", Role.SETTING, (1,))
        live = apply("greater", count, np.arange(sizes.rows)[:, None])
        observations = columns(examples, 0, inputs)
        new = scaling.follow_observations(design, old, observations, live, sizes.input_memory)
        # The same examples come again in every update, and are no more for that.
        new["input.count"] = apply("maximum", old["input.count"], count)
        draws = design.draws(columns(examples, inputs, width))
        return joined([design.normalized(new, observations), draws]), new

    def loss(tensors: Tensors, lessons: Value) -> Value:
        outputs = design.tower("actor", tensors, columns(lessons, 0, inputs))
        return -design.judge(tensors, outputs, columns(lessons, inputs, width))[0]

    def score(tensors: Tensors, lessons: Value) -> Value:
        live = apply("greater", tensors["count"], np.arange(lessons.shape[0])[:, None])
        return apply("mask", loss(tensors, lessons), live).sum() / live.sum() / IMITATING_SETBACK

    return _compile(design, sizes, target, prepare, loss, score, inputs + width)


def _compile(
    design: Design,
    sizes: Sizes,
    target: Target,
    prepare: _Prepare,
    loss: _Loss,
    score: Callable[[Tensors, Value], Value],
    lesson_width: int,
) -> Plan:
    """`score` gives one number for some lessons, which rises by 1 if the actor is clearly worse."""

    def row_losses(values: Mapping[str, Value], _: object) -> Value:
        return loss(_unprefixed(values), apply("gather", values["lessons"], values["row"]))

    table = (sizes.rows, lesson_width)
    training = compile_training(
        Objective(
            row_losses, {"row": ((), None)}, design.parameters, {}, TUNING | {"lessons": table}
        ),
        target,
        batch=sizes.batch,
        capacity=sizes.rows,
        adaptive=True,
        programs=[CLIPPED_STEP],
    )
    arena = Arena(target, taken=training.buffers[ARENA])
    for name, port in training.ports.items():
        if port.places[0].buffer == ARENA:
            block = Block(math.prod(port.shape), port.places[0].offset // 4)
            arena.views[name] = View.dense(port.shape, block)
    count = sum(map(math.prod, design.statistics.values()))
    statistics = arena.port("statistics", Role.STATE, (count,))
    for name, view in arena.views["statistics"].split(design.statistics).items():
        arena.port(TENSOR + name, Role.PARAMETER, view.shape, view, changes=True)
    old = {name: variable(name, view.shape) for name, view in arena.views.items()}
    lessons, new = prepare(arena, _unprefixed(old))
    # A file with larger weights would be refused.
    bad = checks.outside(old["weights"], -MAX_AGENT_VALUE, MAX_AGENT_VALUE).sum()
    bad = bad + checks.non_finite(statistics).sum()
    earlier = arena.port("score", Role.STATE, (1,))
    for name in ("non_finite", "is_worse"):
        arena.port(name, Role.OUTPUT, (1,))
    tensors = _unprefixed({name: variable(name, view.shape) for name, view in arena.views.items()})
    sample = apply("slice", old["lessons"], axis=0, start=0, stop=min(sizes.rows, CHECKED_ROWS))
    latest = score(tensors, sample).reshape(1)
    is_worse = apply("maximum", apply("greater", latest, earlier + 1.0), checks.non_finite(latest))
    launches = {
        "prepare": arena.assign({"lessons": lessons} | {TENSOR + n: new[n] for n in new}),
        "check": arena.assign({"non_finite": bad, "score": latest, "is_worse": is_worse}),
    }
    programs = {name: arena.schedule(own) for name, own in launches.items()}
    indices = Contents("row0", 0, np.arange(sizes.rows, dtype="<f4").tobytes())
    ports = {name: port for name, port in training.ports.items() if name not in ("row", "lessons")}
    return replace(
        training,
        buffers={**training.buffers, ARENA: arena.bytes},
        programs=programs | {CLIPPED_STEP: training.programs[CLIPPED_STEP]},
        ports=ports | arena.ports,
        contents=(*training.contents, *arena.contents, indices),
        sizes={"rows": sizes.rows, "batch": sizes.batch, "followed": sizes.followed},
    )


def _unprefixed(values: Mapping[str, Value]) -> Tensors:
    return {name.removeprefix(TENSOR): value for name, value in values.items()}
