"""The ways in which product_direct.comp can take a convolution, and what each costs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from kpcore.compiler.network.chain import Product
from kpcore.compiler.network.geometry import FORWARD, TO_IMAGES
from kpcore.compiler.network.kernels import GROUP
from kpcore.compiler.sizes import divide_up
from kpcore.compiler.target import Target

SHAPES = ((1, 1), (1, 2), (1, 4), (4, 1), (4, 2), (4, 4), (8, 2))
"""The rows and columns that an invocation may take."""
WIDTHS = (128, 64, 32, 16, 8, 4)
QUADS_IN_FLIGHT = 20
MOST_QUADS = 1024
"""Bounds an invocation's loop, and the rounding error of its running sums."""

# In the units of products.py, and fitted to a sweep over 35 convolutions on an H200, to within 9%.
LEFT_LOAD, RIGHT_LOAD, STORE, TURN_LATENCY, STARTING_GROUPS = 0.09, 0.35, 0.42, 610, 0.9
NARROW_LEFT, NARROW_RIGHT = 0.55, 1.6
"""Few lanes side by side use little of each cache line that they load."""
STRIDED_FILTERS = 4.3


class Blocks(NamedTuple):
    """The constants of product_direct.comp."""

    down: int
    along: int
    high: int
    wide: int
    depth: int

    def groups(self, product: Product) -> int:
        stack, rows, columns, _ = product.sizes
        blocks = stack * divide_up(rows, self.down) * divide_up(columns, self.along)
        return divide_up(blocks, self.wide)


def choices(product: Product) -> Iterator[Blocks]:
    if product.code not in (FORWARD, TO_IMAGES):
        return
    _, rows, columns, depth = product.sizes
    for down, along in SHAPES:
        if down > 2 * rows or along > columns:
            continue
        for wide in WIDTHS:
            slices = GROUP // wide
            quads = divide_up(depth, 4 * slices)
            if quads <= MOST_QUADS and (slices == 1 or depth >= 8 * slices):
                turns = divide_up(quads, QUADS_IN_FLIGHT // (down + along))
                yield Blocks(min(down, rows), along, 1, wide, divide_up(quads, turns))


def cost(product: Product, blocks: Blocks, target: Target) -> float:
    down, along, _, wide, quads = blocks
    each = divide_up(blocks.groups(product), target.compute_units)
    turns = divide_up(product.sizes[3], 4 * GROUP // wide * quads)
    left = (LEFT_LOAD + NARROW_LEFT / wide) * (1 if product.code == FORWARD else STRIDED_FILTERS)
    loads = left * down + (RIGHT_LOAD + NARROW_RIGHT / wide) * along
    work = turns * quads * (GROUP * loads + 4 * down * along) + STORE * wide * down * along
    return (each + STARTING_GROUPS) * work + turns * TURN_LATENCY
