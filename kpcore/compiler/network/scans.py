"""Shares a recurrence out among the workgroups and invocations of scan.comp."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kpcore.compiler.network.chain import Chain
from kpcore.compiler.network.kernels import GROUP, Launch, grid, map_into, spelt
from kpcore.compiler.network.views import View
from kpcore.compiler.sizes import divide_up
from kpcore.compiler.target import MOST_LOOP_TURNS, Target
from kpcore.graph.cells import TAPE_PLANES
from kpcore.graph.value import OPERATORS, Value

FORWARD_OF = {"gru_backward": "gru", "lstm_backward": "lstm"}
SHARED_FLOATS = 4096
UNROLLED = 8
"""As in scan.comp."""
MOST_HELD = {GROUP: 32, 256: 192}
"""The weights that an invocation may keep in registers, by the size of its workgroup."""


@dataclass(frozen=True)
class Tiling:
    """How a workgroup multiplies `rows` vectors by a matrix of `depth` by `width`."""

    depth: int
    width: int
    group: int
    rows: int
    columns: int
    slices: int

    @property
    def share(self) -> int:
        return self.depth // self.slices

    @property
    def rounds(self) -> int:
        """The tasks of one invocation."""
        return divide_up(divide_up(self.width, self.columns) * self.slices, self.group)

    @property
    def held(self) -> bool:
        return self.rounds == 1 and self.share * self.columns <= MOST_HELD[self.group]

    @property
    def in_quads(self) -> bool:
        """Whether a task loads a row's columns all at once."""
        return self.columns == 4 and self.width % 4 == 0 and not self.held

    @property
    def scratch(self) -> int:
        return self.rows * (self.depth + self.slices * self.width)

    @property
    def spills(self) -> bool:
        return self.scratch > SHARED_FLOATS

    @property
    def cost(self) -> float:
        """About how many instructions a step takes an invocation."""
        loads = self.rows / 2 + (0 if self.held else 8 if self.in_quads else 8 * self.columns)
        sums = self.slices * divide_up(self.rows * self.width, self.group)
        return self.rounds * self.share * (self.rows * self.columns + loads) + 4 * sums

    @property
    def turns(self) -> int:
        """At most how often an invocation loops in a step."""
        units = divide_up(self.rows * min(self.depth, self.width), self.group)
        return 1 + 2 * units + self.rounds * (2 + self.share // UNROLLED)


def tiling(batch: int, depth: int, width: int, target: Target) -> Tiling:
    def options(group: int, rows: int) -> Iterator[Tiling]:
        for slices in (count for count in range(1, 17) if depth % count == 0):
            for columns in (1, 2, 3, 4, 6):
                yield Tiling(depth, width, group, rows, columns, slices)

    # Steps cannot overlap, so rows share a workgroup only once every compute unit has one.
    wanted = divide_up(batch, target.compute_units)
    group = (
        min(target.most_invocations, 256) if target.fused_bytes and depth * width > 4096 else GROUP
    )
    for rows in range(min(wanted, 4), 0, -1):
        if fitting := [option for option in options(group, rows) if not option.spills]:
            return min(fitting, key=lambda option: option.cost)
    return Tiling(depth, width, GROUP, 1, 4, 1)


def tapes_for(values: Sequence[Value]) -> dict[tuple[Value, ...], View]:
    """A tape for each recurrence that these differentiate, by that recurrence's inputs."""
    tapes = {}
    for value in values:
        if value.op in FORWARD_OF:
            batch, steps, hidden = value.inputs[0].shape
            tapes[value.inputs[1:]] = View.dense((steps, TAPE_PLANES, batch, hidden))
    return tapes


def scan_into(
    op: str, inputs: Sequence[View], tape: View | None, out: View, target: Target
) -> list[Launch]:
    """`inputs` are the operator's, and dense. On the way back, the states' gradient takes the
    place of the gates.

    The scan is one launch, unless a sequence would take more turns than a loop may have.
    """
    matrix = inputs[1].transpose((1, 0)) if op in FORWARD_OF else inputs[1]
    (batch, steps, _), (depth, width) = out.shape, matrix.shape
    hidden, tiles = min(depth, width), tiling(batch, depth, width, target)
    copies = []
    if not matrix.is_dense or (tiles.in_quads and not matrix.is_aligned()):
        chain, matrix = Chain(matrix, matrix.shape), View.dense(matrix.shape)
        copies = [map_into(chain, matrix)]
    inputs, groups = [inputs[0], matrix, *inputs[2:]], divide_up(batch, tiles.rows)
    stride = max(1, MOST_LOOP_TURNS // tiles.turns) if target.runs_shaders else steps
    paused = View.dense((batch, hidden, 2)) if stride < steps else None
    spill = View.dense((groups, tiles.scratch)) if tiles.spills else None
    places = [*inputs, *[None] * (5 - len(inputs)), out, tape, paused, spill]
    read_tape, written_tape = (tape, None) if op in FORWARD_OF else (None, tape)
    constants = {
        "MODE": OPERATORS[op].code,
        "HIDDEN": hidden,
        "RESETS": int(len(inputs) == 5),
        "TAPED": int(tape is not None),
        "ROWS": tiles.rows,
        "COLUMNS": tiles.columns,
        "SLICES": tiles.slices,
        "HELD": int(tiles.held),
        "IN_QUADS": int(tiles.in_quads),
    }
    return copies + [
        Launch(
            "scan",
            grid(groups),
            [batch, steps, first, end, *(view or 0 for view in places)],
            [view for view in (*inputs, read_tape, paused if first else None) if view],
            [view for view in (out, written_tape, paused, spill) if view],
            constants=constants,
            variant="spilled" if spill else "wide" if tiles.group > GROUP else "",
            note=f"{op}, {spelt((batch, end - first, hidden))}",
            work=batch * (end - first) * depth * width,
        )
        for first in range(0, steps, stride)
        for end in [min(first + stride, steps)]
    ]
