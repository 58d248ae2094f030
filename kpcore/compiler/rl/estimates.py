"""Advantages and running statistics, as ordinary operators."""

from __future__ import annotations

from kpcore.compiler.rl.design import Tensors
from kpcore.graph.statistics import Moments
from kpcore.graph.value import Value, apply

OPEN, TERMINATED = 0, -1
"""A record's link is one of these, or the index of its agent's next record, which is never 0."""


def is_closed(links: Value) -> Value:
    """Only a record whose outcome is known can be learned from. An open one lends its value."""
    return 1.0 - apply("equal", links, OPEN)


def advantages(values: Value, rewards: Value, links: Value, discount: Value, trace: Value) -> Value:
    """Generalised advantage estimates, for vectors with a number for each record.

    Each is its own surprise plus a share of the next record's estimate. Every round doubles the
    stretch of an episode that a record has summed, so no kernel walks along one.
    """
    goes_on, ahead = apply("greater", links, 0.0), apply("maximum", links, 0.0)
    future = discount * goes_on * apply("gather", values, ahead)
    total, share = is_closed(links) * (rewards + future - values), discount * trace * goes_on
    for _ in range((links.size - 1).bit_length()):
        total = total + share * apply("gather", total, ahead)
        share, ahead = share * apply("gather", share, ahead), apply("gather", ahead, ahead)
    return total


def merged(old: Tensors, subject: str, rows: Value, live: Value, memory: float) -> Tensors:
    """A subject's statistics with these rows added. The past weighs at most `memory` rows."""
    past = Moments(*(old[f"{subject}.{name}"] for name in Moments._fields))
    new = Moments.of(rows, live).after(past)
    return {
        f"{subject}.count": apply("minimum", new.count, memory),
        f"{subject}.mean": new.mean,
        f"{subject}.variance": new.variance,
        f"{subject}.scale": new.scale(),
    }
