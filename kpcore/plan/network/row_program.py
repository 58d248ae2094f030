"""Encodes instructions for shaders/network/rows.comp, with their slots and barriers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np

from kpcore.plan.network.views import View
from kpcore.plan.sizes import divide_up

COPY, PRODUCT, ROW_SUM, ROW_MAX, OUTER, COLUMN_SUM = range(250, 256)
WORDS = ("CODE", "SIZES", "A", "B", "RESULT", "PITCHES")
"""CODE holds the code (8 bits), the places of A, B and the result (4 each), and then whether a
barrier comes first. SIZES holds the width and the depth, and PITCHES those of A and B (16 each)."""
LONGEST_PITCH = 0xFFFF


class Place(IntEnum):
    NOWHERE = 0
    OWN = 1
    LITERAL = 2
    SLOT = 3
    SLOT_COLUMN = 4
    ARENA = 5
    ARENA_COLUMN = 6
    TURNED = 7


@dataclass(eq=False)
class Instruction:
    code: int
    width: int
    operands: Sequence[Operand]
    result: View | int | None = None
    """Where it goes in the arena, or for a sum over the rows, in a line of the partials."""

    @property
    def is_elementwise(self) -> bool:
        return self.code <= COPY

    @property
    def sums_rows(self) -> bool:
        return self.code >= OUTER


Operand: TypeAlias = Instruction | View | float


class _Use(NamedTuple):
    start: int
    end: int
    writes: bool
    width: int
    """Uses of one range at one width meet only within an invocation. Zero meets all others."""


class Program:
    """Slots are laid out for one row. A tile's are that many times as far apart."""

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self._instructions = instructions
        self._places: list[list[Place]] = []
        self._slots: dict[Instruction, int] = {}
        self._barriers: list[bool] = []
        self.quads_a_row = 0
        own = None
        for item in instructions:
            self._places.append([_place(item, operand, own) for operand in item.operands])
            own = own if item.sums_rows else item
        self._lay_out()

    def words(self, tile_rows: int) -> list[list[int | View]]:
        found = []
        for item, places, waits in zip(
            self._instructions, self._places, self._barriers, strict=True
        ):
            code, pitches = item.code | waits << 20, 0
            operands: list[int | View] = [0, 0]
            for side, (operand, place) in enumerate(zip(item.operands, places, strict=True)):
                code |= place << 8 + 4 * side
                if isinstance(operand, Instruction):
                    operands[side] = self._slots.get(operand, 0) * tile_rows
                elif isinstance(operand, View):
                    operands[side] = operand
                    pitches |= operand.strides[place == Place.TURNED] << 16 * side
                else:
                    operands[side] = int(np.float32(operand).view(np.uint32))
            result = item.result or 0
            if item in self._slots:
                code, result = code | Place.SLOT << 16, self._slots[item] * tile_rows
            elif isinstance(result, View):
                code |= Place.ARENA << 16
            first = item.operands[0]
            depth = first.width if isinstance(first, Instruction) else 0
            found.append([code, item.width | depth << 16, *operands, result, pitches])
        return found

    def _lay_out(self) -> None:
        reads = [
            [
                operand
                for operand, place in zip(item.operands, places, strict=True)
                if isinstance(operand, Instruction) and place != Place.OWN
            ]
            for item, places in zip(self._instructions, self._places, strict=True)
        ]
        last = {source: index for index, sources in enumerate(reads) for source in sources}
        live: list[Instruction] = []
        pending: list[_Use] = []
        for index, (item, sources) in enumerate(zip(self._instructions, reads, strict=True)):
            alike = [s for s in sources if item.is_elementwise and s.width == item.width]
            uses = [self._use(source, False, source in alike) for source in sources]
            live = [other for other in live if last[other] >= index]
            if item in last:
                spent = [source for source in alike if last[source] == index]
                self._slots[item] = self._slots[spent[0]] if spent else self._gap(live, item)
                live.append(item)
                uses.append(self._use(item, True, True))
            waits = any(_clash(old, new) for old in pending for new in uses)
            self._barriers.append(waits)
            pending = uses if waits else pending + uses

    def _use(self, item: Instruction, writes: bool, alike: bool) -> _Use:
        start = self._slots[item]
        return _Use(start, start + _pitch(item), writes, item.width if alike else 0)

    def _gap(self, live: Sequence[Instruction], item: Instruction) -> int:
        start = 0
        for taken in sorted(live, key=self._slots.__getitem__):
            if self._slots[taken] - start >= _pitch(item):
                break
            start = self._slots[taken] + _pitch(taken)
        self.quads_a_row = max(self.quads_a_row, start + _pitch(item))
        return start


def _pitch(item: Instruction) -> int:
    return divide_up(item.width, 4) | 1


def _clash(old: _Use, new: _Use) -> bool:
    private = old.width and (old.start, old.width) == (new.start, new.width)
    return (
        (old.writes or new.writes) and old.start < new.end and new.start < old.end and not private
    )


def _place(item: Instruction, operand: Operand, own: Instruction | None) -> Place:
    if isinstance(operand, Instruction):
        if not item.is_elementwise:
            return Place.SLOT
        if operand.width != item.width:
            return Place.SLOT_COLUMN
        return Place.OWN if operand is own else Place.SLOT
    if not isinstance(operand, View):
        return Place.LITERAL
    if operand.strides[1] == 1 or operand.shape[1] == 1:
        return Place.ARENA
    return Place.TURNED if item.code == PRODUCT else Place.ARENA_COLUMN
