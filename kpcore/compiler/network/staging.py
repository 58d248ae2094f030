"""Staged convolutions: the launches that copy their operands and multiply them, and their cost."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kpcore.compiler.network import kernels
from kpcore.compiler.network.chain import Chain, Product
from kpcore.compiler.network.geometry import TO_FILTERS, Convolution
from kpcore.compiler.network.kernels import GROUP, Launch
from kpcore.compiler.network.staged_layout import CELL_BLOCKS, QUAD, StagedLayout
from kpcore.compiler.network.tiles import DISPATCH
from kpcore.compiler.network.views import View
from kpcore.compiler.network.weights import Weights
from kpcore.compiler.sizes import clamp, divide_up, round_up
from kpcore.compiler.target import MOST_GROUPS, Target

CACHE_LINE = 32
"""In floats. A copy has this much to spare, so that it can start on one."""
DEEPEST_PART = 4096
"""Bounds a team's loop, and the rounding error of its running sums."""
LARGEST_SHARE = 1 / 8
"""Of a buffer, for one copy."""
FEWEST_WEIGHTS = 64
"""In a filter. With fewer, its gradient gains too little for the memory that the copies take."""
MOST_RUNS = 3
MIXED_GROUP, MIXED_SHARED_BYTES, SHARED_BYTES = 256, 32 << 10, 16 << 10
"""What every device with mixed precision offers, and what every other does."""

# Clock cycles, as products.py explains. They were fitted to 40 convolutions on an H200.
COPIED_FLOAT, PARTIAL_SUM, STARTING_GROUPS = 0.25, 0.12, 0.4


class Costs(NamedTuple):
    """For a team to load, multiply or store a block, and for a workgroup to share a row or turn."""

    left: float
    right: float
    multiplying: float
    storing: float
    shared_row: float
    turn: float


class Kernel(NamedTuple):
    name: str
    variant: str
    tiles: Sequence[tuple[int, int]]
    """The blocks of sums that a team may keep, down and along."""
    costs: Costs


FLOAT32 = Kernel(
    "product_staged",
    "",
    ((2, 7), (2, 5), (2, 3), (1, 7), (1, 5), (1, 3)),
    Costs(0.04, 0.03, 0.124, 2.2, 0.47, 250),
)
MATRIX_TILES = ((4, 2), (2, 2), (1, 4), (2, 1), (1, 2), (1, 1))
MIXED = Kernel("product_staged", "mixed", MATRIX_TILES, Costs(3.6, 3.3, 0.1, 127, 1, 90))
MIXED_FILTERS = Kernel("product_filters_mixed", "", MATRIX_TILES, Costs(16, 15, 0, 130, 0, 0))


class Choice(NamedTuple):
    """The last constants of staged_product.glsl, and the depth of a part."""

    down: int
    along: int
    high: int
    runs: int
    part_depth: int


@dataclass(frozen=True, eq=False)
class Staged(Product):
    """A product whose `left` and `right` are copies."""

    layout: StagedLayout = field(kw_only=True)


def copy_images(chain: Chain, layout: StagedLayout, table: View | None) -> Launch:
    """With a table, the chain gives the source of resampled images."""
    out = View.dense((4 * layout.image_chunks + CACHE_LINE,))
    source = chain.shape[2:] if table else (0, 0)
    return Launch(
        "map_staged",
        kernels.grid(divide_up(layout.pitch * layout.row_chunks, GROUP), layout.channel_blocks),
        [layout.cells, out, table or 0, layout.pitch],
        [table] if table else [],
        [out],
        chain,
        layout.constants | {"SOURCE_HEIGHT": source[0], "SOURCE_WIDTH": source[1]},
        layout.variant,
        note=f"{chain.describe()}, {kernels.spelt(chain.shape)} to cells",
    )


def copy_filters(filters: View | Weights, layout: StagedLayout, beside: Sequence[View]) -> Launch:
    """It waits for the views `beside`, or else all layers' copies would take memory at once."""
    rows, _, depth = layout.blocks
    chunks = rows * depth * layout.taps * layout.side * layout.row_chunks
    out = View.dense((4 * chunks + CACHE_LINE,))
    weights, view = (filters, filters.view) if isinstance(filters, Weights) else (None, filters)
    return Launch(
        "filters_staged",
        kernels.spread(chunks),
        [chunks, out, view, rows, 0, 0],
        [*beside, *[view] * (weights is None)],
        [out],
        constants=layout.constants,
        variant=(layout.variant + "_weights" * bool(weights)).strip("_"),
        weights=weights,
        note=f"{kernels.spelt(view.shape)} to blocks",
        work=view.size,
    )


def multiply(product: Staged, chain: Chain, out: View, target: Target, note: str) -> Launch:
    """If it splits the sum, it leaves out the chain and writes a row for each part instead."""
    layout = product.layout
    choice = choose(layout, target)
    parts = divide_up(layout.blocks[2], choice.part_depth)
    partials = View.dense((parts, out.size)) if parts > 1 else out
    views = partials, product.left, product.right
    constants = dict(zip(("DOWN", "ALONG", "HIGH", "RUNS"), choice, strict=False))
    return Launch(
        _kernel(layout).name,
        kernels.grid(*_grid(layout, choice, target)),
        [out.size, *layout.blocks, choice.part_depth, *views, layout.cells, layout.pitch],
        [product.left, product.right],
        [partials],
        chain if parts == 1 else Chain(product, out.shape),
        layout.constants | {"TEAM_SIZE": target.subgroup_size} | constants,
        _kernel(layout).variant,
        group=MIXED_GROUP if layout.is_mixed else GROUP,
        note=note + f", then {chain.describe()}" * (chain.has_steps and parts == 1),
        work=math.prod(product.sizes),
    )


def layout_for(convolution: Convolution, target: Target) -> StagedLayout | None:
    """If the target can take the convolution this way."""
    if target.spares_memory or not target.runs_shaders:
        return None
    is_mixed = target.matrix_side > 0 and target.matrix_side % 8 == 0
    if convolution.mode == TO_FILTERS and not is_mixed:
        return None
    layout = StagedLayout.of(convolution, target.matrix_side if is_mixed else QUAD, target.trains)
    if not layout or layout.taps * layout.side > DEEPEST_PART:
        return None
    copies = layout, layout.of_outputs
    fits = all(
        own.channel_blocks <= MOST_GROUPS
        and 16 * own.image_chunks <= LARGEST_SHARE * target.buffer_bytes
        for own in copies
    )
    return layout if fits and any(choices(layout, target)) else None


def cost(layout: StagedLayout, target: Target) -> float:
    """With the copies."""
    rows, _, depth = layout.blocks
    copied = depth * layout.side * (layout.pitch + rows * layout.side * layout.taps)
    if layout.mode == TO_FILTERS:
        if layout.channels * layout.filter_height * layout.filter_width < FEWEST_WEIGHTS:
            return math.inf
        # It shares the copies with the other two convolutions of a training step.
        copied = (rows + layout.channel_blocks) * layout.side * layout.pitch // 4
    return copy_cost(copied, target) + _cost(layout, choose(layout, target), target)


def copy_cost(floats: int, target: Target) -> float:
    return DISPATCH + COPIED_FLOAT * floats / target.compute_units


def choose(layout: StagedLayout, target: Target) -> Choice:
    return min(choices(layout, target), key=lambda choice: _cost(layout, choice, target))


def choices(layout: StagedLayout, target: Target) -> Iterator[Choice]:
    rows, columns, depth = layout.blocks
    is_filters = layout.mode == TO_FILTERS
    # The parts may take as much memory as the operands do.
    across = layout.channel_blocks if is_filters else columns * layout.block_columns / layout.side
    results = rows * columns * layout.block_columns / layout.side
    most = clamp(int((rows * layout.steps + across) * depth / results), 1, 1024)
    deepest, unit = DEEPEST_PART // layout.side // layout.steps, CELL_BLOCKS if is_filters else 1
    counts = (1 << n for n in range(most.bit_length()))
    depths = sorted({min(round_up(divide_up(depth, n), unit), deepest) for n in counts})
    for (down, along), part_depth in itertools.product(_kernel(layout).tiles, reversed(depths)):
        if down >= 2 * rows or along >= 2 * columns:
            continue
        if not is_filters:
            for high in (1, 2, 4, 8):
                choice = Choice(down, along, high, 0, part_depth)
                fits = high <= _teams(layout, target) and down * high < 2 * rows
                if fits and (runs := _runs(layout, choice, target)):
                    yield choice._replace(runs=runs)
        else:
            yield Choice(down, along, 1, CELL_BLOCKS, part_depth)


def _kernel(layout: StagedLayout) -> Kernel:
    if layout.mode == TO_FILTERS:
        return MIXED_FILTERS
    return MIXED if layout.is_mixed else FLOAT32


def _teams(layout: StagedLayout, target: Target) -> int:
    return MIXED_GROUP // target.subgroup_size if layout.is_mixed else GROUP


def _run_rows(layout: StagedLayout, choice: Choice, target: Target) -> int:
    """The rows that product_staged.comp loads for a run."""
    cells = _teams(layout, target) // choice.high * choice.along * layout.block_columns
    filters = layout.taps_along * choice.high * choice.down * layout.side
    return filters + cells + (layout.taps_along - 1) * layout.gap_x


def _runs(layout: StagedLayout, choice: Choice, target: Target) -> int:
    """For a turn. It is zero if shared memory does not hold even one."""
    run_bytes = _run_rows(layout, choice, target) * 16 * (layout.row_chunks | 1)
    fitting = min((MIXED_SHARED_BYTES if layout.is_mixed else SHARED_BYTES) // run_bytes, MOST_RUNS)
    count = choice.part_depth * layout.taps // layout.taps_along
    return fitting and divide_up(count, divide_up(count, fitting))


def _grid(layout: StagedLayout, choice: Choice, target: Target) -> tuple[int, int]:
    """The workgroups of a layer, and the layers."""
    (rows, columns, depth), teams = layout.blocks, _teams(layout, target)
    down, along = divide_up(rows, choice.down), divide_up(columns, choice.along)
    parts = divide_up(depth, choice.part_depth)
    if layout.mode == TO_FILTERS:
        return divide_up(down * along * parts, teams), 1
    return divide_up(down, choice.high) * divide_up(along, teams // choice.high), parts


def _cost(layout: StagedLayout, choice: Choice, target: Target) -> float:
    (rows, columns, depth), (down, along, _, runs, part_depth) = layout.blocks, choice
    units, parts = target.compute_units, divide_up(depth, part_depth)
    costs, steps = _kernel(layout).costs, part_depth * layout.steps
    count = steps if layout.mode == TO_FILTERS else steps // layout.taps_along
    step = costs.left * down + costs.right * along + costs.multiplying * down * along
    work = _teams(layout, target) * (steps * step + costs.storing * down * along)
    if layout.mode != TO_FILTERS:
        work += count * costs.shared_row * _run_rows(layout, choice, target)
    each = divide_up(math.prod(_grid(layout, choice, target)), units)
    total = (each + STARTING_GROUPS) * work + divide_up(count, runs) * costs.turn
    if parts > 1:
        results = rows * columns * layout.side * layout.block_columns
        total += DISPATCH + parts * results * PARTIAL_SUM / units
    return total
