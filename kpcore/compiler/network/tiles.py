"""The ways in which product.comp and product_mixed.comp can tile a product, and what each costs."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

from kpcore.compiler.network.chain import Product
from kpcore.compiler.network.geometry import TO_FILTERS
from kpcore.compiler.network.kernels import GROUP
from kpcore.compiler.network.operands import Operands
from kpcore.compiler.sizes import divide_up, round_up
from kpcore.compiler.target import Target

DEEPEST_PART = 4096
"""Bounds an invocation's loops, and the rounding error of its running sum."""
SPARE_FLOATS = 1 << 20
"""The parts may take this much, or as much as the operands do."""
PARTS = (2, 3, 4, 5, 6, 8, 12, 16, 32, 64, 128, 256, 512)

# Clock cycles, as products.py explains.
MULTIPLYING, SHARED_READ, MIXED_SHARED_READ = 1.05, 0.155, 0.058
"""For 128 multiply-adds, and for the shared memory that they read."""
ALIGNED_LOAD, LOAD, GATHERED_LOAD = 0.106, 0.14, 0.18
ALIGNED_STORE, STORE, PARTIAL_SUM = 0.21, 0.34, 0.19
"""Like the loads, for each float."""
STARTING = 390
"""For 128 invocations."""
TURN_LATENCY, SQUARE_LATENCY, DISPATCH = 180, 480, 4200
"""The waits for a turn's loads, for storing a square of results, and for a second dispatch."""
UNHIDDEN = 0.19
"""The share of a workgroup's time that no other workgroup overlaps."""
CROWDED = 1.15
"""The slowing of tiles that take so much shared memory that only two fit a compute unit."""


class Tiling(NamedTuple):
    """A workgroup has slices of `high` by `wide` teams, with `down` by `along` squares each."""

    down: int
    along: int
    high: int
    wide: int
    depth: int
    group: int = GROUP
    stages: int = 1
    """The tiles that shared memory holds at once."""
    side: int = 4
    """Of a square. More than 4 means cooperative matrices, and then a team is a subgroup."""
    team_size: int = 1

    @property
    def rows(self) -> int:
        return self.side * self.down * self.high

    @property
    def columns(self) -> int:
        return self.side * self.along * self.wide

    @property
    def is_mixed(self) -> bool:
        return self.side > 4

    @property
    def shared_quads(self) -> int:
        """For the operands' tiles with their padding, or for the results that follow them."""
        lengths = self.rows, self.columns
        if self.is_mixed:
            tile = sum(max(n * (self.depth // 8 | 1), self.depth * (n // 8 | 1)) for n in lengths)
        else:
            tile = self.depth // 4 * (sum(lengths) + (12 if self.depth == 16 else 10))
        return max(self.stages * tile, self.group // self.team_size * self.side**2 // 4)


class Split(NamedTuple):
    """A tiling, and the depth of each part of the sum."""

    tiling: Tiling
    part_depth: int

    @property
    def kernel(self) -> str:
        return "product_mixed" if self.tiling.is_mixed else "product"

    @property
    def group(self) -> int:
        return self.tiling.group

    def sizes(self, product: Product) -> tuple[int, ...]:
        is_ragged = product.sizes[3] % self.tiling.depth > 0
        return *self.tiling[:5], self.tiling.shared_quads, int(is_ragged)

    def grid(self, product: Product) -> tuple[int, int]:
        """The tiles, and the parts."""
        stack, rows, columns, depth = product.sizes
        tiles = stack * divide_up(rows, self.tiling.rows) * divide_up(columns, self.tiling.columns)
        return tiles, divide_up(depth, self.part_depth)

    def stores_quads(self, _: Product, operands: Operands) -> bool:
        return operands.results_are_aligned

    def cost(self, product: Product, operands: Operands, target: Target) -> float:
        (tiling, part_depth), (tiles, parts) = self, self.grid(product)
        rows, columns, units = tiling.rows, tiling.columns, target.compute_units
        reads = 1 / tiling.down + 1 / tiling.along
        step = MIXED_SHARED_READ * reads if tiling.is_mixed else MULTIPLYING + SHARED_READ * reads
        left, right = (ALIGNED_LOAD if own.is_aligned else LOAD for own in operands[:2])
        if product.code and not operands.right.is_aligned:
            # A filter's gradient finds its pixels anew in every turn.
            right = GATHERED_LOAD * (1.3 if product.code == TO_FILTERS else 1)
        work = part_depth * (step * rows * columns / GROUP + left * rows + right * columns)
        work += (ALIGNED_STORE if operands.results_are_aligned else STORE) * rows * columns
        work += STARTING * tiling.group / GROUP
        each = divide_up(tiles * parts, units)
        work *= CROWDED if each > 2 and 16 * tiling.shared_quads > 32 << 10 else 1
        total = (each + UNHIDDEN * GROUP / tiling.group) * work
        total += (
            part_depth // tiling.depth * TURN_LATENCY + tiling.down * tiling.along * SQUARE_LATENCY
        )
        if parts > 1:
            # A training step's update adds up the parts of a weight's gradient as it goes.
            total += 0 if target.trains and operands.left.is_turned else DISPATCH
            total += parts * math.prod(product.sizes[:3]) * PARTIAL_SUM / units
        return total


TILINGS = (
    Tiling(2, 2, 8, 16, 16, stages=2),
    Tiling(2, 2, 8, 16, 16),
    Tiling(2, 1, 8, 16, 64, group=256),
    Tiling(2, 1, 8, 16, 32),
    Tiling(2, 1, 8, 16, 16),
    Tiling(2, 1, 4, 32, 16),
    Tiling(2, 1, 16, 8, 16),
    Tiling(2, 1, 8, 8, 32),
    Tiling(2, 1, 4, 8, 64),
    Tiling(1, 1, 4, 32, 16),
    Tiling(1, 1, 8, 16, 16),
    Tiling(1, 1, 16, 8, 16),
    Tiling(1, 1, 8, 8, 32),
    Tiling(1, 1, 16, 4, 16),
    Tiling(1, 1, 8, 4, 32),
    Tiling(1, 1, 4, 4, 128),
    Tiling(1, 1, 4, 4, 64),
    Tiling(1, 1, 1, 16, 32),
)
MIXED_TILES = (
    (128, 128, 32, 256),
    (64, 128, 64, 256),
    (64, 64, 64, 256),
    (32, 64, 64, 256),
    (32, 128, 32, 256),
    (16, 128, 32, 256),
    (128, 16, 32, 256),
    (32, 32, 128, 128),
    (32, 16, 256, 256),
    (16, 32, 256, 256),
    (16, 16, 256, 256),
    (16, 16, 128, 128),
)
"""Rows, columns, depth and the size of the workgroup."""


def choices(product: Product, target: Target) -> Iterator[Split]:
    depth = product.sizes[3]
    fewest = divide_up(depth, DEEPEST_PART)
    most = max(SPARE_FLOATS, product.left.size + product.right.size) // math.prod(product.sizes[:3])
    counts = {max(count, fewest) for count in (1, *(n for n in PARTS if n <= most))}
    for tiling in (*TILINGS, *mixed_tilings(target)):
        if (
            tiling.group <= target.most_invocations
            and 16 * tiling.shared_quads <= target.shared_bytes
        ):
            depths = {round_up(divide_up(depth, count), tiling.depth) for count in counts}
            yield from (Split(tiling, part_depth) for part_depth in sorted(depths, reverse=True))


@functools.cache
def mixed_tilings(target: Target) -> tuple[Tiling, ...]:
    """Each tile that the target's subgroups can share out evenly, in shares as square as can be."""
    side, team_size, found = target.matrix_side, target.subgroup_size, []
    for rows, columns, depth, group in MIXED_TILES if side else ():
        # Teams that the tile has no square for take slices of the depth.
        teams = min(group // team_size, rows * columns // side**2)
        grids = [
            Tiling(
                rows // side // high,
                columns // side // wide,
                high,
                wide,
                depth,
                group,
                1,
                side,
                team_size,
            )
            for high, wide in ((1 << n, teams >> n) for n in range(teams.bit_length()))
            if high * side <= rows and wide * side <= columns
        ]
        found += sorted(grids, key=lambda tiling: tiling.down + tiling.along)[:1]
    return tuple(found)
