"""Chooses each kernel's variant and grid, and lays out its push constants."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kpcore.plan.format import Dispatch, Span
from kpcore.plan.network.chain import HEADER_WORDS, PUSH_WORDS, Chain, Product
from kpcore.plan.network.views import View
from kpcore.plan.sizes import clamp, divide_up, power_of_two_above, round_up
from kpcore.plan.target import MOST_GROUPS, Target

ARENA = "arena"
GROUP = 128
GEOMETRY = (
    *("CHANNELS", "HEIGHT", "WIDTH", "FILTERS", "OUT_HEIGHT", "OUT_WIDTH"),
    *("FILTER_HEIGHT", "FILTER_WIDTH", "STRIDE_Y", "STRIDE_X", "PAD_Y", "PAD_X"),
)
TILE_DEPTH = 16
# These bound an invocation's loops, and the rounding error of its running sum.
DEEPEST_PART = 4096
SHALLOWEST_PART = 128
MOST_TURNS = 64


@dataclass(frozen=True, eq=False)
class Launch:
    """A dispatch on the arena, whose tensors may not have their places yet."""

    kernel: str
    groups: tuple[int, int, int]
    header: Sequence[int | View]
    """The first push constants. A view stands for its offset."""
    reads: Sequence[View]
    writes: Sequence[View]
    chain: Chain | None = None
    constants: Mapping[str, int] = field(default_factory=dict)
    variant: str = ""
    buffers: tuple[str, ...] = ()
    """Those bound after the arena."""
    changes: tuple[str, ...] = ()
    """Those of `buffers` that it writes."""

    @property
    def sources(self) -> list[View]:
        return [*self.reads, *(self.chain.operands if self.chain else ())]

    def dispatch(self) -> Dispatch:
        push = [item.offset if isinstance(item, View) else item for item in self.header]
        constants = dict(self.constants)
        length = round_up(len(push), 4)
        if self.chain:
            assert len(push) == HEADER_WORDS[self.kernel]
            push, length = push + self.chain.words(), PUSH_WORDS
            constants = self.chain.constants | constants
        spans = [Span(ARENA, *view.span, writes=False) for view in self.sources]
        spans += [Span(ARENA, *view.span, writes=True) for view in self.writes]
        return Dispatch(
            f"network/{self.kernel}",
            self.variant,
            (ARENA, *self.buffers),
            (ARENA,) * bool(self.writes) + self.changes,
            self.groups,
            constants,
            (*push, *[0] * (length - len(push))),
            tuple(spans),
        )


def grid(groups: int, layers: int = 1) -> tuple[int, int, int]:
    """At least `groups` workgroups in each layer. Kernels number them row by row."""
    rows = divide_up(groups, MOST_GROUPS)
    return divide_up(groups, rows), rows, layers


def spread(invocations: int) -> tuple[int, int, int]:
    return grid(divide_up(invocations, GROUP))


def map_into(chain: Chain, out: View, axis: int = 0, partials: View | None = None) -> Launch:
    """`out` is dense, or a slice of a dense tensor along `axis`."""
    run = math.prod(out.shape[axis:])
    pitch = out.strides[axis - 1] if axis else run
    summed: list[int | View] = [partials, partials.shape[0]] if partials else [0, 0]
    header = [out.size, out, run, pitch, *summed]
    return Launch("map", spread(out.size), header, [partials] if partials else [], [out], chain)


def reduce_into(chain: Chain, out: View, code: int, target: Target) -> list[Launch]:
    """The chain's last axes are the ones to reduce."""
    length = math.prod(chain.shape) // out.size
    # Where memory runs along the outputs, neighbouring invocations take neighbouring outputs.
    across = out.size > 1 and all(view.strides[-1] != 1 for view in chain.operands)
    lanes = min(power_of_two_above(divide_up(length, 4)), 16 if across else GROUP)
    parts = divide_up(length, lanes * MOST_TURNS) if target.runs_shaders else 1
    partials = View.dense((parts, out.size)) if parts > 1 else out
    first = Launch(
        "reduce",
        grid(divide_up(out.size, GROUP // lanes) * parts),
        [out.size, partials, length, parts, lanes, int(across)],
        [],
        [partials],
        chain,
        {"MODE": code},
    )
    if parts == 1:
        return [first]
    rest = partials.transpose((1, 0))
    return [first, *reduce_into(Chain(rest, rest.shape), out, code, target)]


def product_into(chain: Chain, out: View, target: Target) -> list[Launch]:
    """The chain holds one product, and is its epilogue."""
    (product,) = chain.products
    rows, columns, depth = product.sizes
    large = min(rows, columns) >= 64 and rows * columns >= 64 * 64 * target.busy_groups
    tile = 64 if large else 32
    tiles = divide_up(rows, tile) * divide_up(columns, tile)
    # A weight gradient has few tiles and a long sum, so only splitting the sum fills the device.
    wanted = min(target.busy_groups // tiles, depth // SHALLOWEST_PART)
    parts = clamp(wanted, divide_up(depth, DEEPEST_PART), 256) if target.runs_shaders else 1
    part_depth = round_up(divide_up(depth, parts), TILE_DEPTH)
    parts = divide_up(depth, part_depth)
    partials = View.dense((parts, out.size)) if parts > 1 else out
    first = Launch(
        "product",
        grid(tiles, parts),
        [rows, columns, depth, part_depth, partials, *_operands(product)],
        [product.left, product.right],
        [partials],
        chain if parts == 1 else Chain(product, out.shape),
        {
            "MODE": product.code,
            "LEFT_TURNED": int(is_turned(product.left)),
            "RIGHT_TURNED": int(is_turned(product.right)),
            **dict(zip(GEOMETRY, product.geometry, strict=True)),
        },
        "large" if large else "small",
    )
    return [first] if parts == 1 else [first, map_into(chain, out, partials=partials)]


def is_turned(view: View) -> bool:
    """Whether a matrix's columns, rather than its rows, are runs in memory."""
    return len(view.shape) == 2 and view.shape[1] > 1 and view.strides[1] != 1


def _operands(product: Product) -> list[int | View]:
    left, right = product.left, product.right
    return [left, left.strides[is_turned(left)], right, right.strides[is_turned(right)]]


def gather_into(table: View, indices: View, out: View) -> Launch:
    header: list[int | View] = [out.size, out, table, table.shape[0], out.size // indices.size]
    return Launch("gather", spread(out.size), [*header, indices], [table, indices], [out])
