"""From a model's outputs to probabilities, classes and actions, as ordinary operators.

The graphs fit any sizes, so that one copy serves every model in plain GDScript. `outputs` has the
shape (rows, 1, width). `ranks` has a row for each thing that is decoded, and marks its outputs: a
choice among n of them with n down to 1, a plain number with -1, and all others with 0.
"""

from __future__ import annotations

import numpy as np

from kpcore.graph.checks import MAX_FLOAT
from kpcore.graph.value import Array, Value, apply, variable


def programs(outputs: Value, actions: int) -> dict[str, dict[str, Value]]:
    """The programs that follow a prediction, by the ports that they write.

    "lift" is all ones, or (0, 1) if a lone output is the second class's logit against the first's.
    """
    width = outputs.shape[-1]
    classes = max(width, 2)
    logits = outputs * variable("lift", (classes,))
    ranks = variable("class_ranks", (classes,))
    found = {
        "probabilities": probabilities(logits, ranks),
        "classes": decoded(logits, ranks),
    }
    if actions:
        found["actions"] = decoded(outputs, variable("action_ranks", (actions, width)))
    return {name: {name: value} for name, value in found.items()}


def class_settings(width: int) -> dict[str, Array]:
    """The values of "lift" and "class_ranks" for a model whose outputs are all classes."""
    lift = np.array([0, 1] if width == 1 else [1] * width, np.float32)
    return {"lift": lift, "class_ranks": np.arange(len(lift), 0, -1, dtype=np.float32)}


def probabilities(logits: Value, ranks: Value) -> Value:
    """A softmax over the outputs that are marked."""
    powers = apply("mask", apply("exp", logits - _largest(logits, ranks)), ranks)
    return powers / powers.sum(2)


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
