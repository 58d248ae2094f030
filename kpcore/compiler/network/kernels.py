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
from kpcore.compiler.sizes import divide_up, round_up
from kpcore.compiler.target import MOST_GROUPS

ARENA = "arena"
GROUP = 128
GRID_WIDTH = 4096
"""As in shaders/network/arena.glsl."""
LARGE_MAP = 1 << 16
"""From this many elements, an invocation of map.comp takes four."""
ALONG_ROWS = ("rowwise", "attention")
"""The kernels whose chains are too long to gain from a short variant."""
ZEROS = View.dense((4,), Block(4, 0))
"""The start of every arena, which nothing writes. Kernels read it in place of padding."""


class RowChain(NamedTuple):
    """A chain for rowwise.glsl, in quads: `lanes` share a row, and hold `each` apiece."""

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
        """The push constants end with the starts of the operands, scales and zeros."""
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
