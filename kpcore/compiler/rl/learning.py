"""The plans that reinforce and imitate.

Each is a network's training plan with one more program. "prepare" updates the statistics and turns
what the host wrote into a table of lessons. "step" then learns from a batch of the table's rows,
which it finds through a data set that holds nothing but their indices.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from kpcore.compiler.format import Contents
from kpcore.compiler.network.kernels import ARENA
from kpcore.compiler.network.training import compile_training
from kpcore.compiler.rl import estimates
from kpcore.compiler.rl.design import Design, Tensors
from kpcore.compiler.rl.heads import columns, joined
from kpcore.compiler.rl.layout import Layout, PolicyPlan
from kpcore.compiler.target import Target
from kpcore.graph.value import Shape, Value, apply, variable

TUNING: dict[str, Shape] = {"discount": (1,), "gae_lambda": (1,), "clip": (1,), "entropy": (1,)}
SHORTEST_STRETCH = 8
"""A rollout follows so few agents at once that each has about this many records in it, or more."""
MOST_WEIGHT = 2.0
INPUT_MEMORY = 2.0**24
RETURN_ROLLOUTS = 8

_Prepare = Callable[[Layout, Tensors], tuple[Value, Tensors]]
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
def compile_reinforcing(design: Design, sizes: Sizes, target: Target) -> PolicyPlan:
    """PPO. The host writes a rollout's "records", "rewards" and "links", and the "tuning"."""
    inputs, width = design.inputs, design.width

    def learned(x: Value) -> Value:
        return apply("slice", x, axis=0, start=0, stop=sizes.rows)

    def prepare(layout: Layout, old: Tensors) -> tuple[Value, Tensors]:
        records = layout.tensor("records", sizes.capacity, design.record_width)
        rewards, links = (layout.tensor(name, sizes.capacity) for name in ("rewards", "links"))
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
        _, mean, variance = estimates.moments(gains, live)
        gains = (gains - mean) * estimates.scale_for(mean, variance) * weight * live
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


def compile_imitating(design: Design, sizes: Sizes, target: Target) -> PolicyPlan:
    """Behaviour cloning. The host writes "examples", each an observation and an action.

    It writes their number to "count", as a float, and to the control buffer's "rows".
    """
    inputs, width = design.inputs, design.width

    def prepare(layout: Layout, old: Tensors) -> tuple[Value, Tensors]:
        examples = layout.tensor("examples", sizes.rows, inputs + width)
        live = apply("greater", layout.tensor("count", 1), np.arange(sizes.rows)[:, None])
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
) -> PolicyPlan:
    def row_losses(values: Mapping[str, Value], _: object) -> Value:
        tuning = {
            name: apply("slice", values["tuning"], axis=0, start=index, stop=index + 1)
            for index, name in enumerate(TUNING)
        }
        return loss({**values, **tuning}, apply("gather", values["lessons"], values["row"]))

    table = (sizes.rows, lesson_width)
    training = compile_training(
        row_losses,
        {"row": ()},
        design.parameters,
        target,
        batch=sizes.batch,
        capacity=sizes.rows,
        adaptive=True,
        validates=False,
        given={"lessons": table, "tuning": (len(TUNING),)},
    )
    layout = Layout(target, taken=training.buffers[ARENA])
    old = layout.vector("weights", design.parameters, training.vectors["weights"])
    old |= layout.vector("tuning", TUNING, training.given["tuning"])
    old |= layout.vector("statistics", design.statistics)
    layout.vector("lessons", {"lessons": table}, training.given["lessons"])
    lessons, new = prepare(layout, old)

    arena, views = layout.arena, layout.views
    # A program cannot write over what it reads, so the new statistics wait in a place apart.
    apart = {name: arena.reserve(value.shape) for name, value in new.items()}
    outputs = [(lessons, views["lessons"]), *((new[name], apart[name]) for name in new)]
    launches = arena.lower(outputs, views)
    launches += arena.lower([(variable(n, new[n].shape), views[n]) for n in new], apart)
    programs = {"prepare": arena.schedule(launches), **training.programs}
    indices = Contents("rows0", 0, np.arange(sizes.rows, dtype="<f4").tobytes())
    return PolicyPlan(
        {**training.buffers, ARENA: arena.bytes},
        training.inputs,
        programs,
        layout.places,
        contents=(*training.contents, *arena.contents, indices),
    )
