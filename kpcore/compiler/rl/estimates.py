"""Advantages, as ordinary operators."""

from __future__ import annotations

from kpcore.graph.value import Value, apply

OPEN, TERMINATED, LEFT = 0, -1, -2
"""A record's link is one of these, or the index of its agent's next record, which is never 0.

LEFT says that the agent earned its reward and was not seen again, though its episode had a future.
The record's own value stands in for that future.
"""


def is_closed(links: Value) -> Value:
    """Only a record whose outcome is known can be learned from. An open one lends its value."""
    return 1.0 - apply("equal", links, OPEN)


def advantages(values: Value, rewards: Value, links: Value, discount: Value, trace: Value) -> Value:
    """Generalised advantage estimates, for vectors with a number for each record.

    Each is its own temporal-difference error plus a share of the next record's estimate. Every
    round doubles the stretch of an episode that a record has summed, so no kernel walks along one.
    """
    goes_on, ahead = apply("greater", links, 0.0), apply("maximum", links, 0.0)
    has_left = apply("equal", links, LEFT)
    future = discount * (goes_on * apply("gather", values, ahead) + has_left * values)
    total, share = is_closed(links) * (rewards + future - values), discount * trace * goes_on
    for _ in range((links.size - 1).bit_length()):
        total = total + share * apply("gather", total, ahead)
        share, ahead = share * apply("gather", share, ahead), apply("gather", ahead, ahead)
    return total
