"""The plan for PPO. The host writes a rollout's "records", "rewards" and "links"."""

from __future__ import annotations

import functools

import numpy as np

from kpcore.compiler.format import Plan
from kpcore.compiler.network.arena import Arena
from kpcore.compiler.ports import Role
from kpcore.compiler.rl import estimates, scaling
from kpcore.compiler.rl.design import Design
from kpcore.compiler.rl.encoders import Tensors
from kpcore.compiler.rl.updates import Lesson, Programs, Sizes, Update
from kpcore.compiler.sizes import divide_up
from kpcore.compiler.target import Target
from kpcore.graph.functions import columns, joined, split, where
from kpcore.graph.statistics import Moments
from kpcore.graph.value import Value, apply

MOST_WEIGHT = 2.0
RETURN_ROLLOUTS = 8
"""The statistics of returns remember about this many rollouts."""
LONGEST_FALL = 2.0
"""How far an update may freely lower an action's log-probability, in multiples of "clip"."""
SETBACK = 0.1
"""The rise in the actor's mean loss that counts as clearly worse. Sound updates lower it."""


@functools.lru_cache(maxsize=2)  # A plan is loaded again after each failure of a device.
def compile_reinforcing(design: Design, sizes: Sizes, target: Target) -> Plan:
    return _Reinforcing(design, sizes).compile(target)


class _Reinforcing(Update):
    def __init__(self, design: Design, sizes: Sizes) -> None:
        own = {name: design.record[name] for name in ("memory", "forbidden", "draws", "log_prob")}
        own |= {"advantage": 1, "target": 1, "live": 1}
        super().__init__(design, sizes, ("records", (sizes.capacity, design.record_width)), own)

    @property
    def chunks(self) -> int:
        """A whole rollout of images would not fit in memory once it was unpacked."""
        return divide_up(self.sizes.capacity, self.encoded_rows or self.sizes.capacity)

    def programs(self, arena: Arena, old: Tensors) -> Programs:
        capacity, chunks = self.sizes.capacity, self.chunks
        rewards, links = (arena.port(n, Role.INPUT, (capacity,)) for n in ("rewards", "links"))
        rows = divide_up(capacity, chunks)
        found = arena.port("estimates", Role.STATE, (chunks, rows, 2))
        if chunks == 1:
            estimate = {"estimates": self._estimates(old, old["records"]).reshape(*found.shape)}
        else:
            # Each run fills in one chunk and moves on to the next, wherever the last one stopped.
            chunk = arena.port("chunk", Role.STATE, (1,))
            records = apply("gather", old["records"], chunk * rows + np.arange(rows))
            is_due = apply("equal", chunk, np.arange(chunks)[:, None, None])
            estimate = {
                "estimates": where(is_due, self._estimates(old, records), found),
                "chunk": apply("mask", chunk + 1.0, apply("greater", chunks - 1, chunk)),
            }
        found = _first(found.reshape(-1, 2), capacity)
        return {"estimate": estimate, "prepare": self._prepare(old, found, rewards, links)}

    def loss(self, tensors: Tensors, lesson: Lesson) -> Value:
        x = self.features(tensors, lesson)
        error = self.design.tower("critic", tensors, x) - lesson["target"]
        own, log_ratio = self._actor_loss(tensors, lesson, x)
        # Clipping stops a record's own pull, but not that of others on the weights that they share.
        # Once a task is solved their advantages are noise, which could undo a rare, decisive choice
        # in one update. So an action that has become far less likely is pulled back.
        fall = apply("relu", -log_ratio - LONGEST_FALL * tensors["clip"])
        return own + lesson["live"] * (fall + 0.5 * error * error)

    def score(self, tensors: Tensors, lesson: Lesson) -> Value:
        losses, _ = self._actor_loss(tensors, lesson, self.features(tensors, lesson))
        # One record whose ratio has shot up must not decide for all.
        return apply("minimum", losses, 5.0).mean() / SETBACK

    def _estimates(self, old: Tensors, records: Value) -> Value:
        """For each record, the critic's value, and the log-probability of its draws by now."""
        design, record = self.design, split(records, self.design.record)
        plain, packed = design.stored_parts(record["stored"])
        vector = plain and design.normalized(old, plain)
        x = design.features(old, vector, design.restored(old, packed))
        x = joined([x, design.remembered(old, x, record["memory"])]) if design.memory else x
        value = design.tower("critic", old, x) / old["return.scale"] + old["return.mean"]
        outputs = design.tower("actor", old, x)
        log_prob, _ = design.log_prob_and_entropy(
            old, outputs, record["draws"], record.get("forbidden")
        )
        return joined([value, log_prob])

    def _prepare(
        self, old: Tensors, found: Value, rewards: Value, links: Value
    ) -> dict[str, Value]:
        design, sizes = self.design, self.sizes
        closed = estimates.is_closed(links).reshape(-1, 1)
        rewards = scaling.bounded_rewards(old, rewards.reshape(-1, 1), closed).reshape(-1)
        values = columns(found, 0, 1).reshape(-1)
        advantages = estimates.advantages(
            values, rewards, links, old["discount"], old["gae_lambda"]
        )
        advantages, live, found, links = (
            _first(x, sizes.rows) for x in (advantages.reshape(-1, 1), closed, found, links)
        )
        record = split(_first(old["records"], sizes.rows), design.record)
        returns, log_prob = advantages + columns(found, 0, 1), columns(found, 1, 1)
        new = scaling.follow_observations(design, old, record["stored"], live, sizes.input_memory)
        # With no hidden layer, both change the same weights.
        new |= scaling.follow_returns(
            design, {**old, **new}, returns, live, RETURN_ROLLOUTS * sizes.rows
        )
        # Agents act on during an update, so a record may come from an older policy. The step is
        # clipped around the present one, and the record is weighted for the difference.
        weight = apply("exp", apply("minimum", log_prob - record["log_prob"], np.log(MOST_WEIGHT)))
        moments = Moments.of(advantages, live)
        own = {
            "log_prob": log_prob,
            "advantage": (advantages - moments.mean) * moments.scale() * weight * live,
            "target": (returns - new["return.mean"]) * new["return.scale"],
            "live": live,
        }
        return self.prepared(new, record["stored"], links, record | own)

    def _actor_loss(self, tensors: Tensors, lesson: Lesson, x: Value) -> tuple[Value, Value]:
        """For each row: the loss, and how far the log-probability of its draws has risen."""
        outputs, advantages = self.design.tower("actor", tensors, x), lesson["advantage"]
        log_prob, entropy = self.design.log_prob_and_entropy(
            tensors, outputs, lesson["draws"], lesson.get("forbidden")
        )
        log_ratio = log_prob - lesson["log_prob"]
        ratio = apply("exp", apply("minimum", log_ratio, 10.0))
        # PPO's clipped objective: a record stops pulling once its ratio has moved by "clip" in
        # the direction of its advantage.
        gained = apply(
            "minimum", (ratio - 1.0) * advantages, tensors["clip"] * apply("abs", advantages)
        )
        return -(lesson["live"] * tensors["entropy"] * entropy + advantages + gained), log_ratio


def _first(x: Value, rows: int) -> Value:
    return apply("slice", x, axis=0, start=0, stop=rows)
