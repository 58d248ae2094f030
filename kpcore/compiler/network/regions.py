"""Finds the runs of a graph that work on a batch row by row, which rows.comp can take whole.

Values are sorted into phases. The odd ones are such regions, and the even ones hold the rest. Each
value goes in the first phase in which all that it needs is at hand.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from kpcore.graph.value import OPERATORS, Value, descendants
from kpcore.graph.weights import is_widened

WIDEST = 512
LARGEST_MATRIX = 104 * 104
"""Every workgroup reads all of each matrix, so larger ones are faster in tiles."""
KEEP_ORDER = ("stop_gradient", "dropout", "reshape", "expand")
"""Views that change nothing if they keep the shape. Each other one is a method of `View`."""


class Kind(Enum):
    ALIAS = auto()
    MAP = auto()
    PRODUCT = auto()
    ROW_REDUCTION = auto()
    OUTER = auto()
    COLUMN_SUM = auto()

    @property
    def sums_rows(self) -> bool:
        """If so, its result is whole only after the region."""
        return self in (Kind.OUTER, Kind.COLUMN_SUM)


class Member(NamedTuple):
    kind: Kind
    sources: tuple[Value, ...]
    """What it reads row by row."""
    matrix: Value | None = None

    @property
    def needs(self) -> tuple[Value, ...]:
        return (*self.sources, self.matrix) if self.matrix else self.sources


class Phase(NamedTuple):
    values: Sequence[Value]
    rows: int
    members: dict[Value, Member]
    """None, unless it is a region that is worth fusing."""


def phases(order: Sequence[Value]) -> list[Phase]:
    varying = descendants((value for value in order if value.op == "variable"), order)
    computed = [v for v in order if v in varying and v.inputs and not is_widened(v)]
    heights = Counter(v.shape[0] for v in computed if len(v.shape) == 2 and v.op != "transpose")
    rows = max((height for height in heights if height > 1), key=heights.__getitem__, default=0)
    members = {value: member for value in computed if (member := _member(value, rows))}

    numbers: dict[Value, int] = {}
    grouped: defaultdict[int, list[Value]] = defaultdict(list)

    def ready_at(source: Value, member: Member | None) -> int:
        flows = member and source is not member.matrix and source in members
        number = numbers[source]
        return number if flows and not members[source].kind.sums_rows else number + number % 2

    for value in order:
        member = members.get(value)
        sources = member.needs if member else value.inputs
        number = max((ready_at(source, member) for source in sources), default=0) | bool(member)
        numbers[value] = number
        # If the region is given up, this product will need its transpose after all.
        turned = value.inputs[:1] if member and member.kind is Kind.OUTER else ()
        grouped[number] += [*turned, value]

    found = []
    for _, values in sorted(grouped.items()):
        own = {value: members[value] for value in values if value in members}
        heavy = sum(m.kind not in (Kind.ALIAS, Kind.MAP, Kind.COLUMN_SUM) for m in own.values())
        found.append(Phase(values, rows, own if heavy > 1 else {}))
    return found


def _member(value: Value, rows: int) -> Member | None:
    def has_rows(item: Value) -> bool:
        return len(item.shape) == 2 and item.shape[0] == rows and item.shape[1] <= WIDEST

    kernel, first = OPERATORS[value.op].kernel, value.inputs[0]
    if value.op == "matmul" and len(value.shape) == 2:
        second = value.inputs[1]
        if first.op == "transpose" and first.attributes["axes"] == (1, 0):
            sources = (*first.inputs, second)
            if all(map(has_rows, sources)) and value.size <= LARGEST_MATRIX:
                return Member(Kind.OUTER, sources)
        elif has_rows(first) and has_rows(value) and second.size <= LARGEST_MATRIX:
            # A matrix must be whole, so it cannot also be what flows through the region.
            return None if first is second else Member(Kind.PRODUCT, (first,), second)
    elif kernel == "map" and has_rows(value):
        return Member(Kind.MAP, value.inputs)
    elif has_rows(first):
        if has_rows(value) and (value.op in KEEP_ORDER or kernel == "reduce"):
            narrows = value.shape[1] < first.shape[1]
            return Member(Kind.ROW_REDUCTION if narrows else Kind.ALIAS, (first,))
        if value.op == "sum" and value.shape == (1, first.shape[1]):
            return Member(Kind.COLUMN_SUM, (first,))
    return None
