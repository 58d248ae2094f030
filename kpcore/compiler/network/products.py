"""Chooses how a product is tiled and split, from a model of what each choice costs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kpcore.compiler.network import direct, kernels, staging
from kpcore.compiler.network.chain import Chain, Product
from kpcore.compiler.network.geometry import FORWARD, TO_FILTERS, TO_IMAGES
from kpcore.compiler.network.kernels import GROUP, Launch
from kpcore.compiler.network.views import View
from kpcore.compiler.sizes import clamp, divide_up, power_of_two_above, round_up
from kpcore.compiler.target import Target

GEOMETRY = (
    *("CHANNELS", "HEIGHT", "WIDTH", "FILTERS", "OUT_HEIGHT", "OUT_WIDTH"),
    *("FILTER_HEIGHT", "FILTER_WIDTH", "STRIDE_Y", "STRIDE_X", "PAD_Y", "PAD_X", "GAP_Y", "GAP_X"),
)
POINTWISE = (1, 1, 1, 1, 0, 0)
"""The size, stride and padding of a convolution whose right operand is just its images."""
KINDS = ("matrices", "convolution", "convolution's input gradient", "convolution's filter gradient")
DEEPEST_PART = 4096
"""Bounds an invocation's loops, and the rounding error of its running sum."""
SPARE_FLOATS = 1 << 20
"""The parts may take this much, or as much as the operands do."""
MOST_PARTS_IN_A_CHAIN = 16
"""Any more are summed by a reduction, whose lanes share them out."""

# The cost model's units are clock cycles of one compute unit.
# They were fitted to a sweep of tilings and splits over 14 products on an H100, to within 9%.
LOAD_LATENCY = 250
DISPATCH = 7000
STRIDED_LOAD, GATHERED_LOAD, STORE, PARTIAL_SUM = 0.16, 0.47, 0.48, 0.08
RIGHT_LOADS = (STRIDED_LOAD, GATHERED_LOAD, GATHERED_LOAD, 1.3 * GATHERED_LOAD)
"""For each of KINDS. A filter's gradient finds its pixels anew in every turn."""
STARTING_GROUPS = 0.4
MIXED_SHARE = 0.15
"""Of the time that the same multiplications take in float32."""


class Tiling(NamedTuple):
    """A workgroup has `high` by `wide` teams, each with `down` by `along` squares of `side`."""

    down: int
    along: int
    high: int
    wide: int
    depth: int
    side: int = 4
    """More than 4 means cooperative matrices, and 1 means product_direct.comp."""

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
    def is_direct(self) -> bool:
        return self.side == 1


TILINGS = (
    Tiling(2, 2, 8, 16, 16),
    Tiling(2, 2, 16, 8, 16),
    Tiling(2, 1, 8, 16, 16),
    Tiling(2, 1, 4, 32, 16),
    Tiling(1, 1, 4, 32, 16),
    Tiling(1, 1, 8, 16, 16),
    Tiling(1, 1, 16, 8, 16),
    Tiling(1, 1, 8, 8, 32),
    Tiling(1, 1, 16, 4, 16),
    Tiling(1, 1, 8, 4, 32),
    Tiling(1, 1, 4, 4, 64),
    Tiling(1, 1, 1, 16, 32),
)
MIXED_TILES = (
    (128, 128, 32),
    (64, 64, 64),
    (32, 64, 64),
    (32, 128, 32),
    (16, 128, 32),
    (128, 16, 32),
)
"""Rows, columns and depth."""
MIXED_GROUP = 256
THIN_ROWS, THIN_DEPTH, THIN_FLOATS = 4, 1 << 15, 1 << 14
"""product_thin.comp takes this many rows of this depth, or more if they have few floats in all."""


def product_into(chain: Chain, out: View, target: Target) -> list[Launch]:
    """The chain holds one product, and is its epilogue."""
    (product,) = chain.products
    _, rows, columns, depth = product.sizes
    note = f"{KINDS[product.code]}, {rows:,} x {depth:,} by {depth:,} x {columns:,}"
    if isinstance(product, staging.Staged):
        first = staging.multiply(product, chain, out, target, note)
    else:
        first = _multiply(product, chain, out, target, note)
    (partials,) = first.writes
    if partials is out:
        return [first]
    if partials.shape[0] <= MOST_PARTS_IN_A_CHAIN:
        return [first, kernels.map_into(chain, out, partials=partials)]
    if not chain.has_steps:
        return [first, *kernels.sum_into(partials, out, target)]
    summed = View.dense((1, out.size))
    ending = kernels.map_into(chain, out, partials=summed)
    return [first, *kernels.sum_into(partials, summed, target), ending]


def _multiply(product: Product, chain: Chain, out: View, target: Target, note: str) -> Launch:
    """If it splits the sum, it leaves out the chain and writes a row for each part instead."""
    stack, rows, columns, depth = product.sizes
    is_thin = _is_thin(product)
    tiling, part_depth = (
        (thin_tiling(product, target), depth) if is_thin else choose(product, target)
    )
    parts = divide_up(depth, part_depth)
    partials = View.dense((parts, out.size)) if parts > 1 else out
    operands, layout = _operands(product)
    constants = dict(zip(("DOWN", "ALONG", "HIGH", "WIDE", "DEPTH"), tiling, strict=False))
    constants |= {"MODE": product.code, **layout}
    constants |= dict(zip(GEOMETRY, product.geometry or (1,) * len(GEOMETRY), strict=True))
    if tiling.is_mixed:
        constants |= {"SIDE": tiling.side, "TEAM_SIZE": target.subgroup_size}
    kernel, groups = "product_mixed" if tiling.is_mixed else "product", _tiles(product, tiling)
    if is_thin:
        kernel = "product_thin"
        groups = divide_up(rows, tiling.down) * divide_up(columns, 4 * tiling.wide)
    elif tiling.is_direct:
        kernel, groups = "product_direct", direct.Blocks(*tiling[:5]).groups(product)
    reads = [product.left, product.right]
    if weights := product.weights:
        constants["STORED"] = reads.index(weights.view)
        reads.remove(weights.view)
    return Launch(
        kernel,
        kernels.grid(groups, parts),
        [stack, rows, columns, depth, part_depth, partials, *operands],
        reads,
        [partials],
        chain if parts == 1 else Chain(product, out.shape),
        constants,
        variant="weights" if weights and not is_thin else "",
        weights=weights,
        note=note + f", then {chain.describe()}" * (chain.has_steps and parts == 1),
        work=math.prod(product.sizes),
    )


def choose(product: Product, target: Target) -> tuple[Tiling, int]:
    """The tiling, and the depth of each part."""
    if not target.runs_shaders:
        return TILINGS[0], product.sizes[3]
    found = [*choices(product, [*TILINGS, *mixed_tilings(target)])]
    found += [(Tiling(*blocks, side=1), product.sizes[3]) for blocks in direct.choices(product)]
    return min(found, key=lambda choice: _cost(product, choice[0], choice[1], target))


def cost(product: Product, target: Target) -> float:
    return _cost(product, *choose(product, target), target)


def mixed_tilings(target: Target) -> Iterator[Tiling]:
    """Each tile that the target's subgroups can share out evenly, in shares as square as can be."""
    if not (side := target.matrix_side):
        return
    teams = MIXED_GROUP // target.subgroup_size
    for rows, columns, depth in MIXED_TILES:
        grids = [
            Tiling(rows // side // high, columns // side // wide, high, wide, depth, side)
            for high, wide in ((1 << n, teams >> n) for n in range(teams.bit_length()))
            if high * side <= rows and wide * side <= columns
        ]
        yield from sorted(grids, key=lambda tiling: tiling.down + tiling.along)[:1]


def choices(product: Product, tilings: Sequence[Tiling]) -> Iterator[tuple[Tiling, int]]:
    depth = product.sizes[3]
    fewest = divide_up(depth, DEEPEST_PART)
    most = max(SPARE_FLOATS, product.left.size + product.right.size) // math.prod(product.sizes[:3])
    counts = [n for n in (2, 3, 4, 5, 6, 8, 12, 16, 32, 64, 128, 256, 512) if n <= most] + [1]
    for tiling in tilings:
        depths = {round_up(divide_up(depth, max(n, fewest)), tiling.depth) for n in counts}
        yield from ((tiling, part_depth) for part_depth in sorted(depths, reverse=True))


def is_turned(view: View) -> bool:
    """Whether a matrix's columns, rather than its rows, are runs in memory."""
    return view.shape[-1] > 1 and view.strides[-1] != 1


def _is_thin(product: Product) -> bool:
    stack, rows, _, depth = product.sizes
    streams = product.weights is not None and product.weights.view is product.right
    is_plain = stack == 1 and not product.code and not is_turned(product.left)
    is_small = (rows <= THIN_ROWS and depth <= THIN_DEPTH) or (
        rows <= 8 * THIN_ROWS and rows * depth <= THIN_FLOATS
    )
    return streams and is_plain and is_small


def thin_tiling(product: Product, target: Target) -> Tiling:
    """Its rows, the blocks that a lane asks for at once, its lanes and its teams."""
    _, rows, columns, depth = product.sizes
    down = 2 if rows > THIN_ROWS else power_of_two_above(rows)
    blocks = divide_up(rows, down) * divide_up(columns, 4)
    # Narrow teams make enough workgroups to fill the device. If even they cannot, each lane keeps
    # more loads in flight.
    wide = clamp(power_of_two_above(blocks // target.busy_groups + 1), 2, 4)
    along = min(divide_up(depth, 4 * GROUP // wide), 6 if blocks < 2 * target.busy_groups else 2)
    return Tiling(down, 1 if rows > THIN_ROWS else along, GROUP // wide, wide, 16)


def _tiles(product: Product, tiling: Tiling) -> int:
    stack, rows, columns, _ = product.sizes
    return stack * divide_up(rows, tiling.rows) * divide_up(columns, tiling.columns)


def _cost(product: Product, tiling: Tiling, part_depth: int, target: Target) -> float:
    if tiling.is_direct:
        return direct.cost(product, direct.Blocks(*tiling[:5]), target)
    units = target.compute_units
    parts = divide_up(product.sizes[3], part_depth)
    each = divide_up(_tiles(product, tiling) * parts, units)
    area, right = tiling.rows * tiling.columns, RIGHT_LOADS[product.code]
    multiplying = area / GROUP * (MIXED_SHARE if tiling.is_mixed else 1)
    work = part_depth * (multiplying + STRIDED_LOAD * tiling.rows + right * tiling.columns)
    cost = (each + STARTING_GROUPS) * (work + STORE * area)
    cost += (part_depth // tiling.depth + tiling.down * tiling.along) * LOAD_LATENCY
    if parts > 1:
        cost += DISPATCH + parts * math.prod(product.sizes[:3]) * PARTIAL_SUM / units
    return cost


def _operands(product: Product) -> tuple[list[int | View], dict[str, int]]:
    """Each operand's offset, pitch and distance between layers, and the constants for both."""
    left, right = product.left, product.right
    if not product.code:
        words = [_strides(view) for view in (left, right)]
        turned = [is_turned(view) for view in (left, right)]
        runs = [view.shape[-1 - own] for view, own in zip((left, right), turned, strict=True)]
    else:
        _, rows, _, depth = product.sizes
        words, turned = [(depth, rows * depth), (0, 0)], [False, product.code == TO_FILTERS]
        # Only the filters, and a gradient's planes, lie in runs along the depth.
        along_depth = {FORWARD: depth, TO_IMAGES: 1, TO_FILTERS: math.prod(left.shape[2:])}
        runs = [along_depth[product.code], 1]
        if product.code == FORWARD and product.geometry[6:12] == POINTWISE:
            runs[1] = math.prod(right.shape[2:])
    aligned = [
        view.is_aligned(run, *own)
        for view, run, own in zip((left, right), runs, words, strict=True)
    ]
    names = ("LEFT_TURNED", "RIGHT_TURNED", "LEFT_ALIGNED", "RIGHT_ALIGNED")
    layout = dict(zip(names, map(int, turned + aligned), strict=True))
    return [left, *words[0], right, *words[1]], layout


def _strides(view: View) -> tuple[int, int]:
    pitch = view.strides[-1 if is_turned(view) else -2]
    return pitch, view.strides[0] if len(view.shape) == 3 else 0
