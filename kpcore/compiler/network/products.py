"""The launches of a product, in whichever kernel and shape is expected to be the fastest.

tiles.py, thin.py and direct.py each list one kernel's ways to take a product, within the target's
limits, and estimate them in clock cycles of a compute unit. An estimate counts the instructions and
the waits of the busiest unit, so it follows the number of units that the device reports. The
factors were fitted to 2,600 ways of taking 122 products on an H200, to a median error of 6%.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TypeAlias

from kpcore.compiler.network import direct, kernels, staging, thin, tiles
from kpcore.compiler.network.chain import Chain, Product
from kpcore.compiler.network.kernels import ZEROS, Launch, RowChain
from kpcore.compiler.network.operands import Operands
from kpcore.compiler.network.reductions import sum_into
from kpcore.compiler.network.views import View
from kpcore.compiler.sizes import divide_up
from kpcore.compiler.target import Target

Choice: TypeAlias = tiles.Split | direct.Blocks | thin.Sharing
KINDS = ("matrices", "convolution", "convolution's input gradient", "convolution's filter gradient")
SIZES = ("DOWN", "ALONG", "HIGH", "WIDE", "DEPTH", "SHARED", "RAGGED")
"""The first constants of shaders/network/operands.glsl."""
MOST_PARTS_IN_A_CHAIN = 16
"""Any more are summed by a reduction, whose lanes share them out."""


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
        return [first, *sum_into(partials, out, target)]
    summed = View.dense((1, out.size))
    ending = kernels.map_into(chain, out, partials=summed)
    return [first, *sum_into(partials, summed, target), ending]


def choose(product: Product, operands: Operands, target: Target) -> Choice:
    if not target.runs_shaders:
        return tiles.Split(tiles.Tiling(1, 1, 8, 16, 16), product.sizes[3])
    found: list[Choice] = [*tiles.choices(product, target), *thin.choices(product, target)]
    found += direct.choices(product)
    return min(found, key=lambda choice: choice.cost(product, operands, target))


def cost(product: Product, target: Target) -> float:
    operands = Operands.of(product)
    return choose(product, operands, target).cost(product, operands, target)


def _multiply(product: Product, chain: Chain, out: View, target: Target, note: str) -> Launch:
    """If it splits the sum, it leaves out the chain and writes a row for each part instead."""
    operands, depth = Operands.of(product), product.sizes[3]
    choice = choose(product, operands, target)
    part_depth = choice.part_depth if isinstance(choice, tiles.Split) else depth
    parts = divide_up(depth, part_depth)
    partials = View.dense((parts, out.size)) if parts > 1 else out
    chain = chain if parts == 1 else Chain(product, out.shape)
    sides, weights = [product.left, product.right], product.weights
    constants = dict(zip(SIZES, choice.sizes(product), strict=True)) | operands.constants(product)
    constants |= {"SIDE": target.matrix_side, "TEAM_SIZE": target.subgroup_size}
    constants["STORED"] = sides.index(weights.view) if weights else 0
    launch = Launch(
        choice.kernel,
        kernels.grid(*choice.grid(product)),
        [*product.sizes, part_depth, partials, *operands.left[:3], *operands.right[:3]],
        [ZEROS, *(view for view in sides if not weights or view is not weights.view)],
        [partials],
        chain,
        constants,
        variant="weights" if weights and not isinstance(choice, thin.Sharing) else "",
        weights=weights,
        group=choice.group,
        in_quads=chain.takes_quads and choice.stores_quads(product, operands),
        note=note + f", then {chain.describe()}" * chain.has_steps,
        work=math.prod(product.sizes),
    )
    if not (isinstance(choice, thin.Sharing) and choice.makes_rows and product.rows_from):
        return launch
    return replace(
        launch,
        header=[*launch.header[:6], 0, depth, 0, *operands.right[:3]],
        reads=[ZEROS],
        before=RowChain(product.rows_from, choice.group // choice.down, choice.held(product)),
        variant="rowwise",
        note=f"{product.rows_from.describe()}, then {launch.note}",
    )
