"""Turns instructions into the calls of shaders/network/rows.comp, with their slots and barriers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np

from kpcore.plan.network.kernels import GROUP
from kpcore.plan.network.regions import Kind
from kpcore.plan.network.views import View
from kpcore.plan.sizes import divide_up, round_up

MOST_FETCHED = 8 * GROUP
"""The quads of the largest matrix that can go on the shelf."""
MOST_TOUCHED = 8 * GROUP

Function = IntEnum(
    "Function",
    "WAIT TOUCH FROM_SLOT FROM_ARENA FROM_LITERAL TO_SECOND APPLY TO_SLOT TO_ARENA FETCH SHELVE "
    "PRODUCT REDUCE_ROWS OUTER SUM_COLUMNS",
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


class _Use(NamedTuple):
    start: int
    end: int
    writes: bool
    width: int = 0
    """Uses of one range at one width meet only within an invocation. Zero meets all others."""

    def clashes(self, other: _Use) -> bool:
        private = self.width and (self.start, self.width) == (other.start, other.width)
        overlap = self.start < other.end and other.start < self.end
        return overlap and (self.writes or other.writes) and not private


class Program:
    """With `shelves`, small matrices pass through shared memory, which hides the wait for them."""

    def __init__(self, instructions: Sequence[Instruction], tile_rows: int, shelves: bool) -> None:
        self._rows = tile_rows
        self.calls: list[Call] = []
        self._pending: list[_Use] = []
        self._slots: dict[Instruction, int] = {}
        self._shelved: View | None = None
        matrices = [_matrix(item) for item in instructions if shelves and item.kind is Kind.PRODUCT]
        small = [view for view in matrices if _shelf_quads(view, padded=False) <= MOST_FETCHED]
        self._to_shelve = [view for i, view in enumerate(small) if small[i - 1 : i] != [view]]
        self._shelf_end = self.quads = max(map(_shelf_quads, small), default=0)
        """The shared memory that it needs."""

        reads = dict(zip(instructions, _slots_read(instructions), strict=True))
        last = {source: item for item in instructions for source in reads[item]}
        self._fetch_next()
        self._touch(instructions)
        live: list[Instruction] = []
        for item in instructions:
            self._compute(item, reads[item])
            live = [other for other in live if last[other] is not item]
            if item in last:
                self._slots[item] = self._gap(live, item)
                live.append(item)
                self._order(self._use(item, writes=True, private=True))
                self._call(Function.TO_SLOT, item.width, self._slots[item])
            if isinstance(item.result, View):
                self._call(Function.TO_ARENA, item.width, item.result)

    def _compute(self, item: Instruction, reads: Sequence[Instruction]) -> None:
        width, uses = item.width, [self._use(s, False, _is_alike(item, s)) for s in reads]
        if item.kind is Kind.PRODUCT:
            return self._multiply(item, reads[0], uses)
        self._order(*uses)
        slots = [self._slots[source] for source in reads]
        if item.kind is Kind.ROW_REDUCTION:
            self._call(Function.REDUCE_ROWS, reads[0].width, slots[0], item.code)
        elif item.kind is Kind.OUTER:
            self._call(Function.OUTER, width, reads[0].width, *slots, item.result or 0)
        elif item.kind is Kind.COLUMN_SUM:
            self._call(Function.SUM_COLUMNS, width, *slots, item.result or 0)
        else:
            # The second goes first, since it may be the value that the first replaces.
            for side, operand in reversed(list(enumerate(item.operands))):
                self._load(side, width, operand, in_slot=operand in reads)
            if item.kind is Kind.MAP:
                self._call(Function.APPLY, width, item.code)

    def _load(self, side: int, width: int, operand: Operand, in_slot: bool) -> None:
        if isinstance(operand, View):
            self._call(Function.FROM_ARENA, side, width, operand, *_pitch_and_width(operand))
        elif not isinstance(operand, Instruction):
            self._call(Function.FROM_LITERAL, side, width, int(np.float32(operand).view(np.uint32)))
        elif in_slot:
            self._call(Function.FROM_SLOT, side, width, self._slots[operand], operand.width)
        elif side:
            self._call(Function.TO_SECOND, width)

    def _multiply(self, item: Instruction, left: Instruction, uses: Sequence[_Use]) -> None:
        matrix = _matrix(item)
        if self._to_shelve[:1] == [matrix]:
            self._order(_Use(0, self._shelf_end, writes=True))
            self._call(Function.SHELVE, *matrix.shape, 0)
            self._shelved = self._to_shelve.pop(0)
            self._fetch_next()
        shelved, turned = matrix == self._shelved, matrix is not item.operands[1]
        self._order(*uses, *[_Use(0, self._shelf_end, writes=False)] * shelved)
        sizes = item.width, left.width, self._slots[left]
        self._call(
            Function.PRODUCT, *sizes, 0 if shelved else matrix, matrix.strides[0], turned, shelved
        )

    def _fetch_next(self) -> None:
        for matrix in self._to_shelve[:1]:
            self._call(Function.FETCH, *matrix.shape, matrix, matrix.strides[0])

    def _touch(self, instructions: Sequence[Instruction]) -> None:
        later = [item for item in instructions[1:] if item.is_elementwise]
        for view in dict.fromkeys(
            v for item in later for v in item.operands if isinstance(v, View)
        ):
            pitch, width = _pitch_and_width(view)
            if self._rows * pitch + width <= MOST_TOUCHED:
                self._call(Function.TOUCH, view, pitch, width)

    def _call(self, *call: int | View) -> None:
        self.calls.append(call)

    def _order(self, *uses: _Use) -> None:
        if any(old.clashes(new) for old in self._pending for new in uses):
            self._call(Function.WAIT)
            self._pending.clear()
        self._pending += uses

    def _use(self, item: Instruction, writes: bool, private: bool) -> _Use:
        start = self._slots[item]
        return _Use(start, start + self._size(item), writes, item.width if private else 0)

    def _gap(self, live: Sequence[Instruction], item: Instruction) -> int:
        start = self._shelf_end
        for taken in sorted(live, key=self._slots.__getitem__):
            if self._slots[taken] - start >= self._size(item):
                break
            start = self._slots[taken] + self._size(taken)
        self.quads = max(self.quads, start + self._size(item))
        return start

    def _size(self, item: Instruction) -> int:
        return self._rows * (divide_up(item.width, 4) | 1)


def _slots_read(instructions: Sequence[Instruction]) -> Iterator[list[Instruction]]:
    """For each instruction, the operands that are not still in the registers."""
    held = None
    for item in instructions:
        sources = [operand for operand in item.operands if isinstance(operand, Instruction)]
        yield [source for source in sources if not (source is held and _is_alike(item, source))]
        held = held if item.kind.sums_rows else item


def _is_alike(item: Instruction, source: Instruction) -> bool:
    """Whether each invocation needs just the elements that it made itself."""
    return item.is_elementwise and source.width == item.width


def _matrix(item: Instruction) -> View:
    """A product's second operand, the way round that it lies in memory."""
    view = item.operands[1]
    assert isinstance(view, View)
    return view if view.strides[1] == 1 or view.shape[1] == 1 else view.transpose((1, 0))


def _shelf_quads(matrix: View, padded: bool = True) -> int:
    return round_up(matrix.shape[0], 4) * (divide_up(matrix.shape[1], 4) | padded)


def _pitch_and_width(view: View) -> tuple[int, int]:
    return view.strides[0], view.shape[1] if view.strides[1] else 1
