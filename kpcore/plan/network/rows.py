"""Turns a region into one dispatch of rows.comp, and one more to finish its sums over the rows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

from kpcore.graph.value import OPERATORS, Value
from kpcore.plan.network import kernels
from kpcore.plan.network.kernels import GROUP, Launch
from kpcore.plan.network.regions import Kind, Member, Phase
from kpcore.plan.network.row_program import Instruction, Operand, Program
from kpcore.plan.network.views import Block, View
from kpcore.plan.sizes import clamp, divide_up, round_up
from kpcore.plan.target import MOST_GROUPS, Target

TILE_ROWS = (32, 16, 8)
LARGE_BATCH = 8192
"""From this many rows, workgroups hide each other's waits. Matrices then come straight from the
cache, turned beforehand if need be, which leaves shared memory for taller tiles."""
MOST_INSTRUCTIONS = 256
MOST_ROWS_EACH = 8
MOST_TILES_EACH = 16
MOST_WEIGHTS = 1 << 17
SPARE_FLOATS = 1 << 19
"""Partial sums may take this much, or as much as the values that no longer need storing."""

Outside = Callable[[Value, bool], View | float]
"""Gives a value from before the region. The flag says that it is a product's matrix."""


class Region:
    """`wanted` are the values that it must store. `results` says where."""

    def __init__(self, phase: Phase, wanted: Collection[Value], outside: Outside) -> None:
        self._rows, self._outside = phase.rows, outside
        self._instructions: list[Instruction] = []
        self._made: dict[Value, Operand] = {}
        self._loaded: dict[Value, Instruction] = {}
        self._sums: dict[Value, Instruction] = {}
        self._weights = sum(
            member.matrix.size for member in phase.members.values() if member.matrix
        )
        self.results: dict[Value, View] = {}
        for value, member in phase.members.items():
            self._add(value, member)
            if value in wanted and not member.kind.sums_rows:
                copy = self._emit(Kind.ALIAS, value.shape[1], self._row(value))
                copy.result = self.results[value] = View.dense(value.shape)

    def tiling(self, target: Target) -> tuple[int, bool] | None:
        """The rows of a tile, and whether matrices go on the shelf. None if it does not fit."""
        if len(self._instructions) > MOST_INSTRUCTIONS or self._weights > MOST_WEIGHTS:
            return None
        lanes = GROUP // divide_up(max(item.width for item in self._instructions), 4)
        for shelves in (self._rows < LARGE_BATCH, False):
            fitting = [
                rows
                for rows in TILE_ROWS
                if self._rows / MOST_GROUPS / MOST_TILES_EACH <= rows <= MOST_ROWS_EACH * lanes
                and 16 * Program(self._instructions, rows, shelves).quads <= target.fused_bytes
            ]
            # Shorter tiles spread a small batch over more of the device.
            filling = [rows for rows in fitting if 4 * self._rows >= rows * target.busy_groups]
            if fitting:
                return (filling or fitting[::-1])[0], shelves
        return None

    def launches(self, places: Mapping[Value, View], target: Target) -> list[Launch]:
        """A sum that has a place goes straight there."""
        runs, tiling = self._lay_out_sums(places), self.tiling(target)
        assert tiling
        program, tiles = Program(self._instructions, *tiling), divide_up(self._rows, tiling[0])
        line = round_up(max((start + out.size for start, out in runs), default=0), 4)
        spare = max(SPARE_FLOATS, self._rows * sum(item.width for item in self._instructions) // 2)
        # Shared memory lets only about half as many of these run at once as of other workgroups.
        most = clamp(spare // line, 1, target.busy_groups // 2) if line else MOST_GROUPS
        groups = divide_up(tiles, min(divide_up(tiles, most), MOST_TILES_EACH))
        partials = View.dense((groups, max(line, 1)))
        operands = [operand for item in self._instructions for operand in item.operands]
        stored = [item.result for item in self._instructions if isinstance(item.result, View)]
        # A small batch leaves the device idle, so more invocations share each tile where they can.
        launches = [
            Launch(
                "rows",
                (groups, 1, 1),
                [self._rows, partials, line],
                [operand for operand in operands if isinstance(operand, View)],
                [partials, *stored],
                constants={"ROWS": tiling[0], "SHARED": program.quads, "REPEATS": groups < tiles},
                variant="wide" if tiling[0] == TILE_ROWS[-1] and target.subgroup_size else "",
                calls=program.calls,
            )
        ]
        for start, out in runs:
            launches += kernels.sum_into(partials.slice(1, start, start + out.size), out, target)
        return launches

    def _lay_out_sums(self, places: Mapping[Value, View]) -> list[tuple[int, View]]:
        """Each run's start in a line of the partials, and where its sum goes.

        Sums whose places adjoin, as a network's gradients do, form one run.
        """
        runs: list[tuple[int, View]] = []
        end = 0
        for value in sorted(self._sums, key=lambda v: places[v].offset if v in places else -1):
            block = Block(value.size, places[value].offset if value in places else None)
            self.results[value] = View.dense(value.shape, block)
            start, last = runs[-1] if runs else (0, None)
            if last and last.block.offset is not None and last.offset + last.size == block.offset:
                size = last.size + value.size
                runs[-1] = start, View.dense((size,), Block(size, last.offset))
            else:
                end = round_up(end, 4)
                runs.append((end, self.results[value]))
            self._sums[value].result, end = end, end + value.size
        return runs

    def _add(self, value: Value, member: Member) -> None:
        width, (kind, sources, matrix) = value.shape[1], member
        if kind is Kind.ALIAS:
            self._made[value] = self._row(sources[0], width)
            return
        operands = [self._row(s, width) if kind is Kind.MAP else self._in_slot(s) for s in sources]
        made = self._emit(kind, width, *operands, *[self._outside(matrix, True)] if matrix else [])
        made.code = OPERATORS[value.op].code
        (self._sums if kind.sums_rows else self._made)[value] = made

    def _row(self, value: Value, width: int = 0) -> Operand:
        operand = self._made[value] if value in self._made else self._outside(value, False)
        if isinstance(operand, View):
            return operand.expand((self._rows, width or value.shape[1]))
        return operand

    def _in_slot(self, value: Value) -> Instruction:
        operand, width = self._row(value), value.shape[1]
        if isinstance(operand, Instruction) and operand.width == width:
            return operand
        if value not in self._loaded:
            self._loaded[value] = self._emit(Kind.ALIAS, width, operand)
        return self._loaded[value]

    def _emit(self, kind: Kind, width: int, *operands: Operand) -> Instruction:
        self._instructions.append(Instruction(kind, width, operands))
        return self._instructions[-1]
