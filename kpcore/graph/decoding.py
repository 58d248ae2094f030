"""From a model's outputs to probabilities, classes and actions, as ordinary operators.

The graphs fit any sizes, so that one copy serves every model in plain GDScript. `outputs` has the
shape (rows, 1, width). `ranks` has a row for each thing that is decoded, and marks its outputs: a
choice among n of them with n down to 1, a plain number with -1, and all others with 0.
"""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from kpcore.graph.checks import MAX_FLOAT
from kpcore.graph.functions import exponential
from kpcore.graph.value import Array, Value, apply, variable


class Link(IntEnum):
    """How outputs become probabilities. addons/kompute/executors/query.gd has the same."""

    SOFTMAX = 0
    SIGMOID = 1
    """For logits that each answer a question of their own."""
    SHARES = 2
    """For probabilities, which are made to add up to 1."""
    AS_GIVEN = 3


def programs(outputs: Value) -> dict[str, dict[str, Value]]:
    """The programs that follow a prediction, by the ports that they write.

    "lift" is all ones, unless a lone output y stands for two classes. Then (0, 1) makes the logits
    (0, y) of it, and (-1, 1) the probabilities (1 - y, y).
    """
    width = outputs.shape[-1]
    classes = max(width, 2)
    lift, ranks = variable("lift", (classes,)), variable("class_ranks", (classes,))
    scores = outputs * lift + apply("greater", 0.0, lift)
    return {
        "probabilities": {"probabilities": probabilities(scores, ranks, variable("link", (1,)))},
        "classes": {"classes": _index(scores, _largest(scores, ranks), ranks, ranks)},
    }


def actions(outputs: Value, forbidden: Value, keys: Value) -> dict[str, Value]:
    """The program that turns a policy's outputs into "actions", and into "shares".

    `forbidden` is 1 for each output whose choice may not be made, and each row has one of `keys`.
    "shares" has the probability of each output's choice. The settings have a value for each output:
    "columns" numbers them, "logs" is 1 for one that is a probability rather than a logit, and
    "temperatures" is 0 to take the largest, and more to draw. "low" and "high" bound each action
    that is a number.
    """
    width = outputs.shape[-1]
    ranks = variable("action_ranks", (width, width))
    columns, logs, temperatures, low, high = (
        variable(name, (width,)) for name in ("columns", "logs", "temperatures", "low", "high")
    )
    logarithms = apply("log", apply("maximum", outputs, 1e-30))
    outputs = apply("mask", logarithms, logs) + apply("mask", outputs, 1.0 - logs)
    allowed = apply("mask", ranks, 1.0 - forbidden)
    # The largest of the logits with Gumbel noise is a draw from their softmax.
    noisy = outputs - temperatures * apply("log", exponential(apply("noise", keys, columns)))
    largest = _largest(noisy, allowed)
    number = apply("minimum", apply("maximum", largest, low.reshape(-1, 1)), high.reshape(-1, 1))
    is_choice = apply("greater", apply("max", ranks, axes=(1,)), 0.0)
    index = _index(noisy, largest, ranks, allowed)
    spread = temperatures + apply("equal", temperatures, 0.0)
    amounts = apply("mask", apply("exp", (outputs - _largest(outputs, allowed)) / spread), allowed)
    return {
        "actions": apply("mask", index, is_choice) + apply("mask", number, 1.0 - is_choice),
        # A sum is at least 1, unless its row of ranks is unused.
        "shares": (amounts / apply("maximum", amounts.sum(2), 1.0)).sum(1),
    }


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


def _index(outputs: Value, largest: Value, ranks: Value, allowed: Value) -> Value:
    """Of the largest output, among those whose ranks `allowed` keeps."""
    count = apply("max", ranks, axes=(len(ranks.shape) - 1,))
    # Ranks that fall make the first of equal outputs win.
    return count - apply("max", apply("equal", outputs, largest) * allowed, axes=(2,))


def _largest(outputs: Value, ranks: Value) -> Value:
    lowest = apply("equal", ranks, 0.0) * -MAX_FLOAT
    return apply("max", apply("mask", outputs, ranks) + lowest, axes=(2,))
