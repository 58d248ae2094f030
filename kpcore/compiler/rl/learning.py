"""The plans that reinforce and imitate.

Each is a network's training plan with one more program. "prepare" updates the statistics and turns
what the host wrote into a table of lessons. "clipped_step" learns from a batch of its rows,
which it finds through a data set that holds nothing but their indices.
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
from kpcore.compiler.rl import estimates
from kpcore.compiler.rl.design import Design, Tensors
from kpcore.compiler.rl.heads import columns, joined
from kpcore.compiler.target import Target
from kpcore.graph import checks
from kpcore.graph.statistics import Moments
from kpcore.graph.value import Shape, Value, apply, variable

TUNING: dict[str, Shape] = {"discount": (1,), "gae_lambda": (1,), "clip": (1,), "entropy": (1,)}
SHORTEST_STRETCH = 8
"""A rollout follows so few agents at once that each has about this many records in it, or more."""
MOST_WEIGHT = 2.0
INPUT_MEMORY = 2.0**24
RETURN_ROLLOUTS = 8

_Prepare = Callable[[Arena, Tensors], tuple[Value, Tensors]]
"""Reserves what the host writes, and gives the lessons and the statistics that change."""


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
        gains = estimates.advantages(
            values.reshape(-1), rewards, links, old["discount"], old["gae_lambda"]
        )
        gains, live = (learned(v.reshape(-1, 1)) for v in (gains, estimates.is_closed(links)))
        records, returns = learned(records), gains + learned(values)
        observations, draws = columns(records, 0, inputs), columns(records, inputs, width)
        new = {
            **estimates.merged(old, "input", observations, live, INPUT_MEMORY),
            **estimates.merged(old, "return", returns, live, RETURN_ROLLOUTS * sizes.rows),
        }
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

    def loss(tensors: Tensors, lessons: Value) -> Value:
        x, draws = columns(lessons, 0, inputs), columns(lessons, inputs, width)
        before, gains, targets, live = (columns(lessons, inputs + width + i, 1) for i in range(4))
        chance, entropy = design.judge(tensors, design.tower("actor", tensors, x), draws)
        ratio = apply("exp", apply("minimum", chance - before, 10.0))
        # PPO's clipped objective: a record stops pulling once its ratio has moved by "clip" in
        # the direction of its advantage.
        gained = apply("minimum", (ratio - 1.0) * gains, tensors["clip"] * apply("abs", gains))
        error = design.tower("critic", tensors, x) - targets
        rest = 0.5 * error * error - tensors["entropy"] * entropy
        return live * rest - (gains + gained)

    return _compile(design, sizes, target, prepare, loss, inputs + width + 4)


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
        new = estimates.merged(old, "input", observations, live, INPUT_MEMORY)
        draws = design.draws(columns(examples, inputs, width))
        return joined([design.normalized(new, observations), draws]), new

    def loss(tensors: Tensors, lessons: Value) -> Value:
        outputs = design.tower("actor", tensors, columns(lessons, 0, inputs))
        return -design.judge(tensors, outputs, columns(lessons, inputs, width))[0]

    return _compile(design, sizes, target, prepare, loss, inputs + width)


def _compile(
    design: Design,
    sizes: Sizes,
    target: Target,
    prepare: _Prepare,
    loss: Callable[[Tensors, Value], Value],
    lesson_width: int,
) -> Plan:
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
    arena.port("non_finite", Role.OUTPUT, (1,))
    bad = checks.non_finite(old["weights"]).sum() + checks.non_finite(statistics).sum()
    launches = {
        "prepare": arena.assign({"lessons": lessons} | {TENSOR + n: new[n] for n in new}),
        "check": arena.assign({"non_finite": bad}),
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
