"""Turns a region into one dispatch of rows.comp, and one more to finish its sums over the rows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from kpcore.compiler.network.kernels import GROUP, Launch
from kpcore.compiler.network.reductions import sum_into
from kpcore.compiler.network.regions import Kind, Member, Phase
from kpcore.compiler.network.row_products import Mixed, Plain
from kpcore.compiler.network.row_program import Instruction, Operand, RowProgram, Tile
from kpcore.compiler.network.views import Block, View
from kpcore.compiler.sizes import clamp, divide_up, round_up
from kpcore.compiler.target import MOST_GROUPS, Target
from kpcore.graph.value import OPERATORS, Value

TILE_ROWS = (32, 16, 8)
TALL_TILE_ROWS = (64, 56, 48, 40)
LARGE_BATCH = 8192
"""From this many rows, workgroups hide each other's waits. Matrices then come straight from the
cache, turned beforehand if need be, and the input is loaded again for its layer's gradient. Both
leave shared memory for taller tiles."""
MOST_INSTRUCTIONS = 256
MOST_ROWS_EACH = 8
MOST_TILES_EACH = 16
MOST_WEIGHTS = 1 << 17
SPARE_FLOATS = 6144
"""Partial sums may take this much for each busy group, or as much as the values that no longer
need storing."""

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

    def program(self, target: Target) -> RowProgram | None:
        """None if it does not fit. With mixed precision, float32 is better than giving up."""
        found = self._program(target)
        if found is None and target.matrix_side:
            return self._program(replace(target, matrix_side=0))
        return found

    def _program(self, target: Target) -> RowProgram | None:
        if len(self._instructions) > MOST_INSTRUCTIONS or self._weights > MOST_WEIGHTS:
            return None
        may_stage = self._rows < LARGE_BATCH and not target.matrix_side
        for stages_matrices in (True, False) if may_stage else (False,):
            shortest = None
            for tile in self._tiles(target):
                program = self._build(tile, target, stages_matrices)
                if 16 * program.quads <= target.fused_bytes and program.is_usable:
                    shortest = program
                    # Shorter tiles spread a small batch over more of the device.
                    if self._rows >= 0.9 * tile.rows * target.compute_units:
                        break
            if shortest:
                return shortest
        return None

    def _tiles(self, target: Target) -> list[Tile]:
        widest = max(item.width for item in self._instructions)
        # Taller tiles would leave the mixed kernel too few registers for two workgroups at once.
        is_tall = self._rows >= LARGE_BATCH and not target.matrix_side
        fewest = max(target.matrix_side, self._rows / MOST_GROUPS / MOST_TILES_EACH)
        may_widen = target.most_invocations > GROUP and not is_tall
        group = 2 * GROUP if may_widen else GROUP
        tiles = [Tile(n, group) for n in TALL_TILE_ROWS * is_tall + TILE_ROWS if n >= fewest]
        return [tile for tile in tiles if tile.rows <= MOST_ROWS_EACH * tile.lanes(widest)]

    def _build(self, tile: Tile, target: Target, stages_matrices: bool) -> RowProgram:
        if target.matrix_side:
            return Mixed(self._instructions, tile, target)
        return Plain(self._instructions, tile, stages_matrices)

    def launches(self, places: Mapping[Value, View], target: Target) -> list[Launch]:
        """A sum that has a place goes straight there."""
        runs, program = self._lay_out_sums(places), self.program(target)
        assert program
        tiles = divide_up(self._rows, program.tile.rows)
        line = round_up(max((start + out.size for start, out in runs), default=0), 4)
        saved = self._rows * sum(item.width for item in self._instructions) // 2
        spare = max(SPARE_FLOATS * target.busy_groups, saved)
        # Shared memory lets only about half as many of these run at once as of other workgroups.
        most = clamp(spare // line, 1, target.busy_groups // 2) if line else MOST_GROUPS
        groups = divide_up(tiles, min(divide_up(tiles, most), MOST_TILES_EACH))
        partials = View.dense((groups, max(line, 1)))
        operands = [operand for item in self._instructions for operand in item.operands]
        operands += [view for launch in program.before for view in launch.writes]
        stored = [item.result for item in self._instructions if isinstance(item.result, View)]
        products = sum(item.kind in (Kind.PRODUCT, Kind.OUTER) for item in self._instructions)
        launches = [
            *program.before,
            Launch(
                program.kernel,
                (groups, 1, 1),
                [self._rows, partials, line, groups],
                [operand for operand in operands if isinstance(operand, View)],
                [partials, *stored],
                constants=program.constants(repeats=groups < tiles),
                variant=program.variant,
                calls=program.calls,
                note=f"{len(self._instructions)} operators, {products} of them products",
                work=2 * self._rows * self._weights,
            ),
        ]
        for start, out in runs:
            launches += sum_into(partials.slice(1, start, start + out.size), out, target)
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
        if kind is Kind.OUTER and self._rows >= LARGE_BATCH and sources[0] not in self._made:
            self._loaded.pop(sources[0], None)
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
