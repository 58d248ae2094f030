"""From a model's outputs to probabilities, classes and actions, as ordinary operators.

The graphs fit any sizes, so that one copy serves every model in plain GDScript. `outputs` has the
shape (rows, 1, width). `ranks` has a row for each thing that is decoded, and marks its outputs: a
choice among n of them with n down to 1, a plain number with -1, and all others with 0.
"""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from kpcore.graph.checks import MAX_FLOAT
from kpcore.graph.value import Array, Value, apply, variable


class Link(IntEnum):
    """How outputs become probabilities. addons/kompute/executors/query.gd has the same."""

    SOFTMAX = 0
    SIGMOID = 1
    """For logits that each answer a question of their own."""
    SHARES = 2
    """For probabilities, which are made to add up to 1."""
    AS_GIVEN = 3


def programs(outputs: Value, actions: int) -> dict[str, dict[str, Value]]:
    """The programs that follow a prediction, by the ports that they write.

    "lift" is all ones, unless a lone output y stands for two classes. Then (0, 1) makes the logits
    (0, y) of it, and (-1, 1) the probabilities (1 - y, y).
    """
    width = outputs.shape[-1]
    classes = max(width, 2)
    lift, ranks = variable("lift", (classes,)), variable("class_ranks", (classes,))
    scores = outputs * lift + apply("greater", 0.0, lift)
    found = {
        "probabilities": probabilities(scores, ranks, variable("link", (1,))),
        "classes": decoded(scores, ranks),
    }
    if actions:
        found["actions"] = decoded(outputs, variable("action_ranks", (actions, width)))
    return {name: {name: value} for name, value in found.items()}


def class_settings(width: int, link: Link) -> dict[str, Array]:
    """The values of "lift" and "class_ranks" for a model whose outputs are all classes."""
    lift = np.array([-(link >= Link.SHARES), 1] if width == 1 else [1] * width, np.float32)
    return {"lift": lift, "class_ranks": np.arange(len(lift), 0, -1, dtype=np.float32)}


def probabilities(scores: Value, ranks: Value, link: Value) -> Value:
    """Over the outputs that are marked."""
    softmax, sigmoid, shares, given = (apply("equal", link, float(own)) for own in Link)
    # The floor leaves something to share out when every output is 0.
    bounded = apply("minimum", apply("maximum", scores, 1e-30), 1.0)
    amounts = (
        apply("mask", apply("exp", scores - _largest(scores, ranks)), softmax)
        + apply("sigmoid", scores) * sigmoid
        + bounded * (shares + given)
    )
    amounts = apply("mask", amounts, ranks)
    return amounts / (amounts.sum(2) * (softmax + shares) + (sigmoid + given))


def decoded(outputs: Value, ranks: Value) -> Value:
    """For a choice, the index of its largest output. For a number, that within -1 to 1."""
    largest = _largest(outputs, ranks)
    count = apply("max", ranks, axes=(len(ranks.shape) - 1,))
    # Ranks that fall make the first of equal outputs win.
    index = count - apply("max", apply("equal", outputs, largest) * ranks, axes=(2,))
    number = apply("minimum", apply("maximum", largest, -1.0), 1.0)
    is_choice = apply("greater", count, 0.0)
    return apply("mask", index, is_choice) + apply("mask", number, 1.0 - is_choice)


def _largest(outputs: Value, ranks: Value) -> Value:
    lowest = apply("equal", ranks, 0.0) * -MAX_FLOAT
    return apply("max", apply("mask", outputs, ranks) + lowest, axes=(2,))
