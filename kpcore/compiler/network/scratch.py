"""Packs temporaries into as little memory as it can. Two may overlap if they never live at once."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping

from kpcore.compiler.network.views import Block
from kpcore.compiler.sizes import first_gap


def packed(lives: Mapping[Block, range], alignment: int) -> dict[Block, int]:
    """An offset for each block, given the waves in which it lives.

    Each block takes the lowest gap that fits it. Which order is best depends on the graph, so it
    tries the largest first, then those that end last, and then those that begin first.
    """
    orders = (
        sorted(lives, key=lambda block: -block.size),
        sorted(lives, key=lambda block: (-lives[block].stop, -block.size)),
        sorted(lives, key=lambda block: (lives[block].start, -block.size)),
    )
    return min((_first_fit(order, lives, alignment) for order in orders), key=end_of)


def end_of(offsets: Mapping[Block, int]) -> int:
    return max((offset + block.size for block, offset in offsets.items()), default=0)


def _first_fit(
    order: Iterable[Block], lives: Mapping[Block, range], alignment: int
) -> dict[Block, int]:
    waves = max((life.stop for life in lives.values()), default=0)
    # For each wave, the offsets and sizes of the blocks that live in it, and that begin in it.
    living: list[list[tuple[int, int]]] = [[] for _ in range(waves)]
    beginning: list[list[tuple[int, int]]] = [[] for _ in range(waves)]
    offsets = {}
    for block in order:
        first, end = lives[block].start, lives[block].stop
        taken = itertools.chain(living[first], *beginning[first + 1 : end])
        offsets[block] = first_gap(taken, block.size, 0, alignment)
        place = offsets[block], block.size
        for wave in (beginning[first], *living[first:end]):
            wave.append(place)
    return offsets
