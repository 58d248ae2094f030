"""Lines a rollout's records up so that a memory can be trained on them, as ordinary operators.

Each agent's chain of records is laid after another's, on one tape. Cutting the tape into equal
lengths gives sequences that need no padding, whatever the lengths of the episodes.
"""

from __future__ import annotations

import numpy as np

from kpcore.graph.functions import where
from kpcore.graph.movement import padded
from kpcore.graph.value import Value, apply, constant

STEPS = 32
"""The length of a sequence. A memory learns what to keep from gradients over this many steps."""


def tape(links: Value) -> tuple[Value, Value]:
    """For each place: the index of its record, and 1 if that goes on from the place before.

    `links` has the index of each record's next. Any that is not from 1 to the last ends a chain.
    A sequence's first place never goes on from another.
    """
    count, own = links.size, constant(np.arange(links.size))
    goes_on = apply("greater", links, 0.0) * apply("greater", count, links)
    # Each round doubles how far a record has looked along its chain.
    last, remaining = where(goes_on, links, own), goes_on
    for _ in range((count - 1).bit_length()):
        remaining, last = remaining + apply("gather", remaining, last), apply("gather", last, last)
    ends = apply("scatter", constant(np.ones(count)), last, rows=count)
    for power in range((count - 1).bit_length()):
        ends = ends + _delayed(ends, 1 << power)
    order = apply("scatter", own, apply("gather", ends, last) - 1.0 - remaining, rows=count)
    return order, _delayed(apply("gather", goes_on, order), 1) * (np.arange(count) % STEPS > 0)


def _delayed(x: Value, steps: int) -> Value:
    return padded(apply("slice", x, axis=0, start=0, stop=x.size - steps), 0, steps, 0)
