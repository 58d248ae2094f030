"""Turns instructions into the calls of shaders/network/rows.glsl, with their slots and barriers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np

from kpcore.compiler.network.kernels import GROUP, Launch
from kpcore.compiler.network.regions import Kind
from kpcore.compiler.network.views import View
from kpcore.compiler.sizes import divide_up, first_gap

MOST_TOUCHED = 8 * GROUP
SPARE_BANKS = (2, 3, 4)

Function = IntEnum(
    "Function",
    "WAIT TOUCH FROM_SLOT FROM_ARENA FROM_LITERAL MOVE APPLY TO_SLOT TO_ARENA REDUCE_ROWS "
    "SUM_COLUMNS PRODUCT OUTER",
    start=0,
)


@dataclass(eq=False)
class Instruction:
    kind: Kind
    """An alias copies its operand."""
    width: int
    operands: Sequence[Operand]
    code: int = 0
    result: View | int | None = None
    """Where it goes in the arena, or for a sum over the rows, in a line of the partials."""

    @property
    def is_elementwise(self) -> bool:
        return self.kind in (Kind.ALIAS, Kind.MAP)


Operand: TypeAlias = Instruction | View | float
Call: TypeAlias = tuple[int | View, ...]


class Use(NamedTuple):
    start: int
    end: int
    writes: bool
    width: int = 0
    """The width of the tensor, if each invocation touches only its own elements of it. Two such
    uses of the same range need no barrier between them. It is 0 for any other access."""

    def clashes(self, other: Use) -> bool:
        private = self.width and self._replace(writes=other.writes) == other
        overlap = self.start < other.end and other.start < self.end
        return overlap and (self.writes or other.writes) and not private


class Tile(NamedTuple):
    rows: int
    group: int
    """The invocations that share it."""

    def lanes(self, width: int) -> int:
        """How many rows of this width they take at once."""
        return self.group // divide_up(width, 4)


class RowProgram(ABC):
    """A subclass adds one kernel's products. It has the first `reserved` quads to itself."""

    kernel: str
    variant = ""

    def __init__(self, instructions: Sequence[Instruction], tile: Tile, reserved: int) -> None:
        self.tile = tile
        self.calls: list[Call] = []
        self.before: list[Launch] = []
        """What must run before it."""
        self.quads = self._reserved = reserved
        """The shared memory that it needs."""
        self.kept = self._totals = 0
        self._pending: list[Use] = []
        self._slots: dict[Instruction, int] = {}
        self._banks: dict[Instruction, int] = {}
        self._instructions = instructions

    @property
    def is_usable(self) -> bool:
        return True

    def constants(self, repeats: bool) -> dict[str, int]:
        sizes = {"TOTALS": max(self._totals, 1), "KEPT": max(self.kept, 1)}
        return {"ROWS": self.tile.rows, "SHARED": self.quads, "REPEATS": repeats, **sizes}

    @abstractmethod
    def _multiply(self, item: Instruction, left: Instruction) -> None:
        """Leave the product in the registers."""

    @abstractmethod
    def _outer(self, item: Instruction, left: Instruction, right: Instruction) -> None: ...

    def _parts_of_a_column(self, width: int) -> int:
        """More than one takes a float of the reserved memory for each invocation."""
        return 1

    def _address(self, item: Instruction) -> int:
        return self._slots[item]

    def _size(self, item: Instruction) -> int:
        return self.tile.rows * pitch_of(item.width)

    def _write(self) -> None:
        instructions = self._instructions
        reads = dict(zip(instructions, _not_at_hand(instructions), strict=True))
        last = {source: item for item in instructions for source in reads[item]}
        shared = {s for item in instructions for s in reads[item] if not _is_alike(item, s)}
        self._touch()
        for item in instructions:
            self._compute(item, reads[item])
            for source in (source for source in reads[item] if last[source] is item):
                self._slots.pop(source, None)
                self._banks.pop(source, None)
            if item in last:
                self._put_aside(item, item in shared)
            if isinstance(item.result, View):
                self._call(Function.TO_ARENA, item.width, item.result)

    def _put_aside(self, item: Instruction, shared: bool) -> None:
        free = [bank for bank in SPARE_BANKS if bank not in self._banks.values()]
        if free and not shared:
            self._banks[item] = free[0]
            return self._call(Function.MOVE, free[0], item.width, 0)
        taken = [(start, self._size(other)) for other, start in self._slots.items()]
        self._slots[item] = start = first_gap(taken, self._size(item), self._reserved)
        self.quads = max(self.quads, start + self._size(item))
        self._order(self._use(item, writes=True, private=True))
        self._call(Function.TO_SLOT, item.width, self._address(item))

    def _compute(self, item: Instruction, reads: Sequence[Instruction]) -> None:
        if item.kind is Kind.PRODUCT:
            return self._multiply(item, *reads)
        self._order(*[self._use(s, private=_is_alike(item, s)) for s in reads if s in self._slots])
        if item.kind is Kind.ROW_REDUCTION:
            self._call(Function.REDUCE_ROWS, reads[0].width, self._address(reads[0]), item.code)
        elif item.kind is Kind.OUTER:
            self._outer(item, *reads)
        elif item.kind is Kind.COLUMN_SUM:
            parts = self._parts_of_a_column(item.width)
            place = self._address(reads[0]), self._totals, item.result or 0
            self._call(Function.SUM_COLUMNS, item.width, *place, parts)
            self._pending += [Use(0, self.tile.group // 4, writes=True)] * (parts > 1)
            self._totals += divide_up(item.width, self.tile.group)
        else:
            # The second goes first, since it may be the value that the first replaces.
            for side, operand in reversed(list(enumerate(item.operands))):
                self._load(side, item.width, operand, at_hand=operand not in reads)
            if item.kind is Kind.MAP:
                self._call(Function.APPLY, item.width, item.code)

    def _load(self, side: int, width: int, operand: Operand, at_hand: bool) -> None:
        if isinstance(operand, View):
            self._call(Function.FROM_ARENA, side, width, operand, *_pitch_and_width(operand))
        elif not isinstance(operand, Instruction):
            self._call(Function.FROM_LITERAL, side, width, int(np.float32(operand).view(np.uint32)))
        elif at_hand or operand in self._banks:
            if (bank := 0 if at_hand else self._banks[operand]) != side:
                self._call(Function.MOVE, side, width, bank)
        else:
            self._call(Function.FROM_SLOT, side, width, self._address(operand), operand.width)

    def _touch(self) -> None:
        later = [item for item in self._instructions[1:] if item.is_elementwise]
        for view in dict.fromkeys(
            v for item in later for v in item.operands if isinstance(v, View)
        ):
            pitch, width = _pitch_and_width(view)
            if self.tile.rows * pitch + width <= MOST_TOUCHED:
                self._call(Function.TOUCH, view, pitch, width)

    def _call(self, *call: int | View) -> None:
        self.calls.append(call)

    def _order(self, *uses: Use) -> None:
        if any(old.clashes(new) for old in self._pending for new in uses):
            self._call(Function.WAIT)
            self._pending.clear()
        self._pending += uses

    def _use(self, item: Instruction, writes: bool = False, private: bool = False) -> Use:
        start = self._slots[item]
        return Use(start, start + self._size(item), writes, item.width if private else 0)


def pitch_of(width: int) -> int:
    """The quads from one row of a float32 slot to the next."""
    return divide_up(width, 4) | 1


def _not_at_hand(instructions: Sequence[Instruction]) -> Iterator[list[Instruction]]:
    """For each instruction, the operands that are not the current value."""
    held = None
    for item in instructions:
        sources = [operand for operand in item.operands if isinstance(operand, Instruction)]
        yield [source for source in sources if not (source is held and _is_alike(item, source))]
        held = held if item.kind.sums_rows else item


def _is_alike(item: Instruction, source: Instruction) -> bool:
    """Whether each invocation needs just the elements that it made itself."""
    return item.is_elementwise and source.width == item.width


def _pitch_and_width(view: View) -> tuple[int, int]:
    return view.strides[0], view.shape[1] if view.strides[1] else 1
