"""Advantages and running statistics, as ordinary operators."""

from __future__ import annotations

from kpcore.compiler.rl.design import Tensors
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


def moments(rows: Value, live: Value) -> tuple[Value, Value, Value]:
    """The count, mean and variance of the rows where `live` is 1."""
    count = live.sum(0)
    share = live / apply("maximum", count, 1.0)
    # Measuring from one row gives a constant feature a variance of exactly zero.
    first = apply("slice", rows, axis=0, start=0, stop=1)
    mean = first + ((rows - first) * share).sum(0)
    return count, mean, ((rows - mean) * (rows - mean) * share).sum(0)


def scale_for(mean: Value, variance: Value) -> Value:
    """What never varied keeps its units, rather than blowing up when it first does."""
    spread = apply("sqrt", variance)
    return 1.0 / (spread + apply("greater", 1e-6 * apply("abs", mean) + 1e-15, spread))


def merged(old: Tensors, subject: str, rows: Value, live: Value, memory: float) -> Tensors:
    """A subject's statistics with these rows added. The past weighs at most `memory` rows."""
    count, mean, variance = moments(rows, live)
    past = old[f"{subject}.count"]
    kept, shift = past / apply("maximum", past + count, 1.0), mean - old[f"{subject}.mean"]
    variance = kept * old[f"{subject}.variance"] + (1.0 - kept) * (variance + kept * shift * shift)
    mean = mean - kept * shift
    return {
        f"{subject}.count": apply("minimum", past + count, memory),
        f"{subject}.mean": mean,
        f"{subject}.variance": variance,
        f"{subject}.scale": scale_for(mean, variance),
    }
