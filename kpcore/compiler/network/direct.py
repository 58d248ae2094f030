"""The ways in which product_direct.comp can take a convolution, and what each costs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from kpcore.compiler.network.chain import Product
from kpcore.compiler.network.geometry import FORWARD, TO_IMAGES
from kpcore.compiler.network.kernels import GROUP
from kpcore.compiler.network.operands import GEOMETRY, Operands
from kpcore.compiler.sizes import divide_up
from kpcore.compiler.target import Target

SHAPES = ((1, 1), (1, 2), (1, 4), (4, 1), (4, 2), (4, 4), (8, 2), (8, 4))
"""The rows and columns that an invocation may take."""
WIDTHS = (128, 64, 32, 16, 8, 4)
QUADS_IN_FLIGHT = 20
MOST_QUADS = 1024
"""Bounds an invocation's loop, and the rounding error of its running sums."""

# Clock cycles, as products.py explains, for a workgroup.
LEFT_LOAD, RIGHT_LOAD, MULTIPLYING = 10, 24, 5.5
"""For a quad."""
SUMMING, STORE = 9.4, 25
"""For one slice's piece of a result, and for the result."""
STARTING, TURN_LATENCY = 70, 80
NARROW_LEFT, NARROW_RIGHT = 27, 240
"""Few lanes side by side use little of each cache line that they load."""
UNHIDDEN = 1.15
"""The workgroups' worth of time that nothing overlaps."""


class Blocks(NamedTuple):
    """The constants of product_direct.comp."""

    down: int
    along: int
    wide: int
    quads: int

    @property
    def kernel(self) -> str:
        return "product_direct"

    @property
    def group(self) -> int:
        return GROUP

    def sizes(self, _: Product) -> tuple[int, ...]:
        return self.down, self.along, 1, self.wide, self.quads, 0, 0

    def grid(self, product: Product) -> tuple[int, int]:
        stack, rows, columns, _ = product.sizes
        blocks = stack * divide_up(rows, self.down) * divide_up(columns, self.along)
        return divide_up(blocks, self.wide), 1

    def stores_quads(self, product: Product, operands: Operands) -> bool:
        """Only if a block's four columns are neighbours."""
        in_a_row = (
            product.code == FORWARD and product.geometry[GEOMETRY.index("OUT_WIDTH")] % 4 == 0
        )
        return self.along == 4 and (in_a_row or operands.right.is_aligned)

    def cost(self, product: Product, operands: Operands, target: Target) -> float:
        down, along, wide, quads = self
        slices, each = GROUP // wide, divide_up(self.grid(product)[0], target.compute_units)
        turns = divide_up(product.sizes[3], 4 * slices * quads)
        left = LEFT_LOAD * (1 if operands.left.is_aligned else 3) + NARROW_LEFT / wide
        right = (
            RIGHT_LOAD / (4 if operands.right.is_aligned and along == 4 else 1)
            + NARROW_RIGHT / wide
        )
        work = turns * quads * (left * down + right * along + MULTIPLYING * down * along) + STARTING
        work += STORE * down * along / slices + SUMMING * slices * divide_up(down * along, slices)
        return (each + UNHIDDEN) * work + turns * TURN_LATENCY


def choices(product: Product) -> Iterator[Blocks]:
    if product.code not in (FORWARD, TO_IMAGES):
        return
    _, rows, columns, depth = product.sizes
    for (down, along), wide in itertools.product(SHAPES, WIDTHS):
        slices = GROUP // wide
        quads = divide_up(depth, 4 * slices)
        is_filled = down <= 2 * rows and along <= columns and (slices == 1 or depth >= 8 * slices)
        if is_filled and quads <= MOST_QUADS:
            turns = divide_up(quads, QUADS_IN_FLIGHT // (down + along))
            yield Blocks(min(down, rows), along, wide, divide_up(quads, turns))
