"""Chooses each kernel's variant and grid, and lays out its push constants."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kpcore.compiler.format import Dispatch, Span
from kpcore.compiler.network.chain import Chain
from kpcore.compiler.network.views import Block, View
from kpcore.compiler.network.weights import Weights
from kpcore.compiler.sizes import clamp, divide_up, power_of_two_above, round_up
from kpcore.compiler.target import MOST_GROUPS, Target

ARENA = "arena"
GROUP = 128
GRID_WIDTH = 4096
"""As in shaders/network/arena.glsl."""
LARGE_MAP = 1 << 16
"""From this many elements, an invocation of map.comp takes four."""
MOST_SUMMED = 64
"""By one invocation of reduce.comp. It bounds its loop, and the rounding error of its running sum."""
SHORT_RUN = 16
"""One invocation of reduce.comp takes a run of up to this many by itself."""
LOADS_IN_FLIGHT = 32
ALONG_ROWS = ("rowwise", "attention")
"""The kernels whose chains are too long to gain from a short variant."""
ZEROS = View.dense((4,), Block(4, 0))
"""The start of every arena, which nothing writes. Kernels read it in place of padding."""


class RowChain(NamedTuple):
    """A chain for rowwise.glsl, in quads, with the invocations of a row and the elements of each."""

    chain: Chain
    lanes: int
    each: int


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
    calls: Sequence[Sequence[int | View]] = ()
    buffers: tuple[str, ...] = ()
    """Those bound after the arena."""
    changes: tuple[str, ...] = ()
    """Those of `buffers` that it writes."""
    weights: Weights | None = None
    """What it reads through weights.glsl. These decide its other buffers and its last constants."""
    group: int = GROUP
    """The size of its workgroups. Only a kernel with a chain has a choice."""
    in_quads: bool = False
    """Whether an invocation runs the chain on four elements in a row."""
    before: RowChain | None = None
    """What makes a product's left operand, if that is not in memory."""
    note: str = ""
    work: int = 0
    """Its multiply-adds. Left out, it is one for each element of its chain."""

    @property
    def sources(self) -> list[View]:
        factors = self.weights.arena_reads if self.weights else ()
        chains = filter(None, [self.chain, self.before and self.before.chain])
        return [*self.reads, *factors, *(view for chain in chains for view in chain.operands)]

    @property
    def operations(self) -> int:
        return self.work or (math.prod(self.chain.shape) if self.chain else 0)

    def dispatch(self) -> Dispatch:
        """The push constants end with the chain's starts, and then those of any weights' factors."""
        push, constants = [_number(item) for item in self.header], dict(self.constants)
        last = list(map(_number, self.weights.factor_views)) if self.weights else []
        variant = self.variant
        if self.chain:
            last = [*self.chain.starts, *(last or (0, 0))]
            program = self.chain.constants(self.in_quads, self.writes[0].is_aligned())
            constants = {"LOCAL_SIZE": self.group, "GROUP": self.group} | program | constants
            if self.kernel not in ALONG_ROWS:
                variant = f"{variant}_{self.chain.variant}".strip("_")
        spans = [Span(ARENA, *view.span, writes=False) for view in self.sources]
        spans += [Span(ARENA, *view.span, writes=True) for view in self.writes]
        if self.weights:
            constants |= self.weights.constants
            # A gather reads too little of its table for that to count towards its cost.
            spans += [] if constants.get("GATHERS") else [self.weights.span]
        if self.before:
            chain, lanes, each = self.before
            own = chain.constants(in_quads=True, results_are_aligned=False)
            own |= {"WIDTH": chain.shape[-1], "LANES": lanes, "EACH": each}
            constants |= {f"ROW_{name}": number for name, number in own.items()}
            last = [*chain.starts, 0, 0, *last]
        return Dispatch(
            f"network/{self.kernel}",
            variant,
            (ARENA, *(self.weights.buffers if self.weights else self.buffers)),
            (ARENA,) * bool(self.writes) + self.changes,
            self.groups,
            constants,
            (*push, *[0] * (-(len(push) + len(last)) % 4), *last),
            tuple(spans),
            tuple(tuple(map(_number, call)) for call in self.calls),
            note=self.note,
            work=self.operations,
        )


def _number(item: int | View) -> int:
    return item.offset if isinstance(item, View) else int(item)


def grid(groups: int, layers: int = 1) -> tuple[int, int, int]:
    """At least `groups` workgroups in each layer. Kernels number them row by row."""
    if groups <= MOST_GROUPS:
        return groups, 1, layers
    return GRID_WIDTH, divide_up(groups, GRID_WIDTH), layers


def spread(invocations: int) -> tuple[int, int, int]:
    return grid(divide_up(invocations, GROUP))


def map_into(chain: Chain, out: View, axis: int = 0, partials: View | None = None) -> Launch:
    """`out` is dense, or a slice of a dense tensor along `axis`."""
    run = math.prod(out.shape[axis:])
    pitch = out.strides[axis - 1] if axis else run
    reads = [partials] if partials else []
    header: list[int | View] = [out.size, out, run, pitch, partials or 0]
    each = 4 if out.size >= LARGE_MAP else 1
    constants = {"PARTS": partials.shape[0] if partials else 0, "EACH": each}
    note = chain.describe() if chain.has_steps or not partials else "sum of the parts"
    return Launch(
        "map",
        spread(divide_up(out.size, each)),
        header,
        reads,
        [out],
        chain,
        constants | {"HAS_GAPS": int(run != pitch)},
        in_quads=each == 4 and chain.takes_quads and (run | pitch) % 4 == 0,
        note=f"{note}, {spelt(out.shape)}",
    )


def reduce_into(chain: Chain, out: View, code: int, target: Target) -> list[Launch]:
    """The chain's last axes are the ones to reduce."""
    length = math.prod(chain.shape) // out.size
    # Where memory runs along the outputs, neighbouring invocations take neighbouring outputs.
    across = out.size > 1 and all(view.strides[-1] != 1 for view in chain.operands)
    # Runs get more lanes until there are enough to fill the device.
    wanted = max(divide_up(length, MOST_SUMMED), GROUP * target.busy_groups // out.size)
    wanted = 1 if length <= SHORT_RUN else min(wanted, divide_up(length, 4))
    neighbours = 8 if across else 1
    fewest = 1 if across or length <= SHORT_RUN else 8
    lanes = clamp(power_of_two_above(wanted), fewest, target.most_invocations // neighbours)
    # A GPU starts workgroups slowly, so very many short ones are better made larger.
    is_many = out.size * lanes > 2 * GROUP * target.busy_groups
    group = target.most_invocations if is_many else max(GROUP, lanes * neighbours)
    parts = divide_up(length, lanes * MOST_SUMMED) if target.runs_shaders else 1
    share = round_up(divide_up(length, parts), 4)
    parts = divide_up(length, share)
    partials = View.dense((parts, out.size)) if parts > 1 else out
    in_quads = length % 4 == 0 and chain.takes_quads and not across
    quads = divide_up(share, 4 * lanes)
    most = clamp(LOADS_IN_FLIGHT // 4 // max(len(chain.operands), 1), SHORT_RUN // 4, 8)
    constants = {"MODE": code, "LANES": lanes, "ACROSS": int(across)}
    constants["TOGETHER"] = divide_up(quads, divide_up(quads, most))
    constants["WHOLE"] = length if length <= SHORT_RUN else 0
    first = Launch(
        "reduce",
        grid(divide_up(out.size, group // lanes) * parts),
        [out.size, partials, length, parts, share],
        [],
        [partials],
        chain,
        constants,
        group=group,
        in_quads=in_quads,
        note=f"{'maximum' if code else 'sum'} of {length:,}, {out.size:,} times",
    )
    if parts == 1:
        return [first]
    rest = partials.transpose((1, 0))
    return [first, *reduce_into(Chain(rest, rest.shape), out, code, target)]


def sum_into(partials: View, out: View, target: Target) -> list[Launch]:
    """Sum a matrix's rows."""
    columns = partials.transpose((1, 0))
    return reduce_into(Chain(columns, columns.shape), out, 0, target)


def summands(launches: Sequence[Launch], total: View) -> View:
    """The row of numbers that one of the launches sums into `total`, or else `total` itself."""
    for launch in launches:
        out, chain = launch.writes[0], launch.chain
        if launch.kernel != "reduce" or launch.constants["MODE"] or not chain or chain.has_steps:
            continue
        place = -1 if out.block.offset is None else total.offset - out.offset
        if 0 <= place < out.size and chain.shape[:-1] == (out.size,):
            return chain.operands[0].slice(0, place, place + 1)
    return total


def gather_into(table: View, indices: View, out: View) -> Launch:
    header: list[int | View] = [out.size, out, table, table.shape[0], out.size // indices.size]
    reads, note = [table, indices], f"{indices.size:,} rows of {spelt(table.shape)}"
    return Launch("gather", spread(out.size), [*header, indices], reads, [out], note=note)


def widen_into(weights: Weights, out: View, indices: View | None = None) -> Launch:
    """Fill `out` with weights in a row from the first, or with the rows that `indices` names."""
    table, reads = weights.view, [indices] if indices else []
    rows: list[int | View]
    rows = [table.shape[0], out.size // indices.size, indices] if indices else [0, 0, 0]
    note = f"{indices.size:,} rows of " if indices else ""
    return Launch(
        "widen",
        spread(out.size),
        [out.size, out, table, *rows],
        reads,
        [out],
        constants={"GATHERS": len(reads)},
        weights=weights,
        note=f"{note}{spelt(table.shape)} from {weights.format}",
    )


def pack(matrix: View, side: int) -> Launch:
    """Copy a matrix to float16, in squares of `side`."""
    out = View.dense((math.prod(round_up(length, side) for length in matrix.shape) // 2,))
    header: list[int | View] = [out.size, out, side, *matrix.shape, matrix, *matrix.strides]
    note = f"{spelt(matrix.shape)} to float16"
    return Launch("pack", spread(out.size), header, [matrix], [out], note=note)


def spelt(shape: Sequence[int]) -> str:
    return " x ".join(f"{length:,}" for length in shape) or "1"
