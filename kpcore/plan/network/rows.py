"""Turns a region into one dispatch of rows.comp, and one more to finish its sums over the rows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

from kpcore.graph.value import OPERATORS, Value
from kpcore.plan.network import kernels
from kpcore.plan.network import row_program as codes
from kpcore.plan.network.kernels import GROUP, Launch
from kpcore.plan.network.regions import Kind, Member, Phase
from kpcore.plan.network.row_program import WORDS, Instruction, Operand, Program
from kpcore.plan.network.views import Block, View
from kpcore.plan.sizes import clamp, divide_up, round_up
from kpcore.plan.target import MOST_GROUPS, Target

VARIANTS = (32, 64, 128)
"""The instructions that each build has room for."""
TILE_ROWS = (32, 16, 8)
MOST_ROWS_EACH = 8
MOST_TILES_EACH = 16
MOST_WEIGHTS = 1 << 17
SPARE_FLOATS = 1 << 19
"""Partial sums may take this much, or as much as the activations that no longer need storing."""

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
        self.results: dict[Value, View] = {}
        for value, member in phase.members.items():
            self._add(value, member)
            if value in wanted and not member.sums_rows:
                self.results[value] = View.dense(value.shape)
                self._emit(codes.COPY, value.shape[1], self._row(value)).result = self.results[
                    value
                ]
        self._program = Program(self._instructions)

    def tile_rows(self, target: Target) -> int:
        """Zero if the region does not fit."""
        widest = max(item.width for item in self._instructions)
        weights = sum(view.size for view in self._views(codes.PRODUCT))
        if len(self._instructions) > VARIANTS[-1] or weights > MOST_WEIGHTS:
            return 0
        if self._rows > MOST_GROUPS * MOST_TILES_EACH * TILE_ROWS[-1]:
            return 0
        fitting = [
            rows
            for rows in TILE_ROWS
            if 16 * rows * self._program.quads_a_row <= target.fused_bytes
            and rows <= MOST_ROWS_EACH * (GROUP // divide_up(widest, 4))
        ]
        # Smaller tiles spread a small batch over more of the device.
        filling = [rows for rows in fitting if 4 * self._rows >= rows * target.busy_groups]
        return (filling or fitting[::-1] or [0])[0]

    def launches(self, places: Mapping[Value, View], target: Target) -> list[Launch]:
        """A sum that has a place goes straight there."""
        runs = self._lay_out_sums(places)
        line = round_up(max((start + out.size for start, out in runs), default=0), 4)
        tile_rows = self.tile_rows(target)
        tiles = divide_up(self._rows, tile_rows)
        groups = tiles
        if line:
            spared = self._rows * sum(
                item.width for item in self._instructions if item.code != codes.COPY
            )
            groups = min(target.busy_groups, max(SPARE_FLOATS, spared // 4) // line)
        groups = divide_up(
            tiles, clamp(divide_up(tiles, clamp(groups, 1, MOST_GROUPS)), 1, MOST_TILES_EACH)
        )
        partials = View.dense((groups, max(line, 1)))
        variant = min(size for size in VARIANTS if size >= len(self._instructions))
        constants: dict[str, int | View] = {
            "ROWS": tile_rows,
            "SHARED": max(1, tile_rows * self._program.quads_a_row),
        }
        for index, words in enumerate(self._program.words(tile_rows)):
            constants |= {f"{name}_{index}": word for name, word in zip(WORDS, words, strict=True)}
        stored = [item.result for item in self._instructions if isinstance(item.result, View)]
        launches = [
            Launch(
                "rows",
                (groups, 1, 1),
                [self._rows, partials, line],
                self._views(),
                [partials, *stored],
                constants=constants,
                variant=str(variant),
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

    def _views(self, code: int | None = None) -> list[View]:
        chosen = [item for item in self._instructions if code in (None, item.code)]
        return [view for item in chosen for view in item.operands if isinstance(view, View)]

    def _add(self, value: Value, member: Member) -> None:
        width, code = value.shape[1], OPERATORS[value.op].code
        if member.kind is Kind.ALIAS:
            self._made[value] = self._row(member.sources[0], width)
        elif member.kind is Kind.MAP:
            operands = [self._row(source, width) for source in member.sources]
            self._made[value] = self._emit(code, width, *operands)
        else:
            operands = [*map(self._in_slot, member.sources)]
            operands += [self._outside(member.matrix, True)] if member.matrix else []
            code = {
                Kind.PRODUCT: codes.PRODUCT,
                Kind.ROW_REDUCTION: codes.ROW_SUM + code,
                Kind.OUTER: codes.OUTER,
                Kind.COLUMN_SUM: codes.COLUMN_SUM,
            }[member.kind]
            (self._sums if member.sums_rows else self._made)[value] = self._emit(
                code, width, *operands
            )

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
            self._loaded[value] = self._emit(codes.COPY, width, operand)
        return self._loaded[value]

    def _emit(self, code: int, width: int, *operands: Operand) -> Instruction:
        self._instructions.append(Instruction(code, width, operands))
        return self._instructions[-1]
