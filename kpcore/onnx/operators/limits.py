"""How large an imported model may be. A small file can describe any amount of memory."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.lengths import has_free
from kpcore.graph.value import Array

MOST_ELEMENTS = 1 << 29
MOST_IN_ALL = 4 * MOST_ELEMENTS
"""Many tensors may name the same bytes of one file, so its size alone would not bound them."""
MOST_NODES = 100_000
MOST_OPERATORS = 2_000_000
"""Those that the nodes become. One recurrent node alone can be 300,000."""
DEEPEST_LOOP = 8
WIDEST_WINDOW = 4096
"""Of a window that is written out element by element."""


def require_size(shape: Sequence[int], what: str = "A tensor", times: int = 1) -> None:
    if math.prod(max(n, 1) for n in shape if not has_free(n)) > times * MOST_ELEMENTS:
        raise InputError(
            f"{what} has shape {tuple(shape)}, beyond the limit of {times * MOST_ELEMENTS:,} "
            "elements."
        )


def require_count(count: int, noun: str, most: int) -> None:
    if count > most:
        raise InputError(f"It has {count:,} {noun}, beyond the limit of {most:,}.")


def counting(length: int) -> Array:
    """From 0 up. A value's shape costs nothing, so a length taken from one may be any number."""
    require_size([length], "A list of positions")
    return np.arange(int(length))
