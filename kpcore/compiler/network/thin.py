"""The ways in which product_thin.comp can take a few rows, and what each costs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from kpcore.compiler.network.chain import Product
from kpcore.compiler.network.kernels import GROUP
from kpcore.compiler.network.operands import Operands
from kpcore.compiler.network.tiles import DISPATCH
from kpcore.compiler.sizes import divide_up
from kpcore.compiler.target import Target
from kpcore.graph.weights import FORMATS

MOST_ROWS = 64
MOST_TURNS = 64
"""Bounds an invocation's loop, and the rounding error of its running sums."""
QUADS_IN_FLIGHT = 24
MOST_HELD = 16
"""The elements of a row that one invocation may work out."""
CACHE_LINE = 128
"""In bytes."""

# Clock cycles, as products.py explains, for 128 invocations.
WIDENING, MULTIPLYING = 75, 20
"""For a block of weights, and for each row that it multiplies."""
SUMMING, MAKING_ROWS = 50, 340
"""To add up a row's results, and to run the second chain."""
WEIGHT_LINE, ROW_LINE = 3.8, 8
"""For each cache line that 32 neighbours load at once."""
TURN_LATENCY, MAKING_LATENCY = 440, 680


class Sharing(NamedTuple):
    """The constants of product_thin.comp."""

    down: int
    along: int
    high: int
    wide: int
    turns: int
    makes_rows: bool
    """Whether each workgroup works its rows out from the product's `rows_from`."""

    @property
    def kernel(self) -> str:
        return "product_thin"

    @property
    def group(self) -> int:
        return self.high * self.wide

    def sizes(self, product: Product) -> tuple[int, ...]:
        is_ragged = 4 * self.along * self.high * self.turns > product.sizes[3]
        return *self[:5], self.shared_quads(product), int(is_ragged)

    def grid(self, product: Product) -> tuple[int, int]:
        """The workgroups for a band of rows, and the bands."""
        _, rows, columns, _ = product.sizes
        return divide_up(columns, 4 * self.wide), divide_up(rows, self.down)

    def stores_quads(self, *_: object) -> bool:
        return False

    def held(self, product: Product) -> int:
        return 4 * divide_up(product.sizes[3], 4 * self.group // self.down) * self.makes_rows

    def shared_quads(self, product: Product) -> int:
        made = self.down * product.sizes[3] // 4 * self.makes_rows
        return max(made, self.high * (self.down * self.wide | 1))

    def cost(self, product: Product, operands: Operands, target: Target) -> float:
        assert product.weights
        quad_bytes = FORMATS[product.weights.format].bits / 2
        if operands.right.is_turned:
            weight_lines, row_lines = 1.0, 4.0
        else:
            weight_lines = 32 / min(self.wide, CACHE_LINE / quad_bytes)
            row_lines = max(1, 4 / self.wide)
        row = MULTIPLYING + ROW_LINE * row_lines * (not self.makes_rows)
        block = WIDENING + 4 * WEIGHT_LINE * weight_lines + self.down * row
        work = self.turns * self.along * block + SUMMING * self.down + MAKING_ROWS * self.makes_rows
        columns, bands = self.grid(product)
        each = divide_up(columns * bands * product.siblings, target.compute_units)
        total = each * work * self.group / GROUP + self.turns * TURN_LATENCY
        # Making the rows spares the wait for the dispatch that would.
        return (total + (MAKING_LATENCY - DISPATCH) * self.makes_rows) / product.siblings


def choices(product: Product, target: Target) -> Iterator[Sharing]:
    stack, rows, _, depth = product.sizes
    streams = product.weights is not None and product.weights.view is product.right
    if not streams or stack > 1 or product.code or product.left.is_turned or rows > MOST_ROWS:
        return
    may_make = product.rows_from is not None and product.rows_from.takes_quads and depth % 4 == 0
    downs = [down for down in (1, 2, 4, 8) if down < 2 * rows]
    sizes = itertools.product(target.group_sizes, downs, (1, 2, 4, 8, 16), {False, may_make})
    for group, down, wide, makes_rows in sizes:
        blocks = divide_up(depth, 4 * group // wide)
        turns = divide_up(blocks, QUADS_IN_FLIGHT // (4 + down * (not makes_rows)))
        found = Sharing(down, divide_up(blocks, turns), group // wide, wide, turns, makes_rows)
        # The second chain's reductions take two floats of shared memory for each invocation.
        room = target.shared_bytes - 8 * group * makes_rows
        fits = 16 * found.shared_quads(product) <= room and found.held(product) <= MOST_HELD
        if fits and 4 * down * wide <= group and turns <= MOST_TURNS:
            yield found
