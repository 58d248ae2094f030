"""Chains of elementwise operators, and their encoding for shaders/network/chain_program.glsl."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kpcore.compiler.network.views import View, collapse
from kpcore.compiler.network.weights import Weights
from kpcore.graph.value import MOST_AXES, OPERATORS, Shape

MOST_OPERANDS = 6
MOST_STEPS = 16
SHORT_STEPS = 4
FIRST_STEP = 1 + MOST_OPERANDS
"""Register 0 holds the kernel's own result. Then come the operands, and then each step's."""
LITERAL = 1
UNARY = 255
"""Stands for the second register of a step that takes only one."""
CHEAP_STEPS = 3
ROW_REDUCTIONS = {"sum": 30, "max": 31}
"""The codes of steps that only rowwise.glsl can take."""
CONSTANTS = (
    *("OPERANDS", "RESULT", "IN_QUADS", "DENSE", "ALIGNED"),
    *(f"{kind}{index}" for kind in ("STEP", "LITERAL") for index in range(MOST_STEPS)),
    *(f"LENGTH{axis}" for axis in range(MOST_AXES)),
    *(f"STRIDE{index}_{axis}" for index in range(MOST_OPERANDS) for axis in range(MOST_AXES)),
    *("KEPT", "RANK"),
)
"""In the order of their ids. Axes count from the innermost."""


@dataclass(frozen=True, eq=False)
class Product:
    """A product that is not dispatched yet, so that it can take a chain as its epilogue."""

    code: int
    left: View
    right: View
    sizes: tuple[int, int, int, int]
    """The layers of the stack, and each one's rows, columns and depth."""
    geometry: Shape = ()
    weights: Weights | None = None
    """If one operand is not in the arena. That operand is its view."""
    rows_from: Chain | None = None
    """A chain along rows that makes `left`. A kernel may repeat it instead of reading that."""
    siblings: int = 1
    """The products of `left` that share the device, as attention's three projections do."""


@dataclass(frozen=True, eq=False)
class Step:
    code: int
    arguments: tuple[Term, ...]


Term: TypeAlias = Step | View | Product | float


class Chain:
    """A term flattened into registers. All its views have `shape`.

    `kept` is a part of the term, and a dense view in which to store that part too.
    """

    def __init__(self, term: Term, shape: Shape, kept: tuple[Term, View] | None = None) -> None:
        self.shape, self._kept = shape, kept
        self.operands: list[View] = []
        self.products: list[Product] = []
        self._steps: list[tuple[int, int]] = []
        self._registers: dict[Term, int] = {}
        self._result = self._visit(term)

    def fits(self, products: int = 0) -> bool:
        has_starts = len(self.operands) + bool(self._kept) <= MOST_OPERANDS
        return has_starts and len(self._steps) <= MOST_STEPS and len(self.products) <= products

    @property
    def is_cheap(self) -> bool:
        """Whether it reads no more than its stored result would, and computes little."""
        operations = sum(code != LITERAL for code, _ in self._steps)
        return not self.products and len(self.operands) <= 1 and operations <= CHEAP_STEPS

    @property
    def takes_quads(self) -> bool:
        """Whether each four elements in a row lie along one axis of every operand."""
        return (1, *collapse(self.shape, self.operands)[0])[-1] % 4 == 0

    @property
    def variant(self) -> str:
        return "short" if len(self._steps) <= SHORT_STEPS else ""

    @property
    def has_steps(self) -> bool:
        return bool(self._steps)

    def constants(self, in_quads: bool, results_are_aligned: bool) -> dict[str, int]:
        """Its operands must have their places."""
        lengths, strides = collapse(self.shape, self.operands)
        aligned = [
            own[-1:] == (1,) and view.is_aligned(*own[:-1])
            for view, own in zip(self.operands, strides, strict=True)
        ]
        whole = _bits([*self._by_slot(aligned, View.is_aligned), results_are_aligned]) * in_quads
        dense = _bits([view.is_dense for view in self.operands])
        numbers = [len(self.operands), self._result, int(in_quads), dense, whole]
        numbers += _filled([code for code, _ in self._steps], MOST_STEPS)
        numbers += _filled([literal for _, literal in self._steps], MOST_STEPS)
        for own in (lengths[1:], *strides):
            numbers += _filled(own[::-1], MOST_AXES)
        kept = self._registers[self._kept[0]] + 1 if self._kept else 0
        numbers = [*_filled(numbers, CONSTANTS.index("KEPT")), kept, len(lengths)]
        return dict(zip(CONSTANTS, numbers, strict=True))

    @property
    def starts(self) -> list[int]:
        return self._by_slot([view.offset for view in self.operands], lambda view: view.offset)

    def _by_slot(self, numbers: Sequence[int], of_kept: Callable[[View], int]) -> list[int]:
        """A number for each operand's slot. The last slot is for what is kept, if anything is."""
        found = _filled(numbers, MOST_OPERANDS)
        return [*found[:-1], of_kept(self._kept[1])] if self._kept else found

    def describe(self) -> str:
        names = _map_names()
        return " ".join(names[code & 255] for code, _ in self._steps if code != LITERAL) or "copy"

    def _visit(self, term: Term) -> int:
        if term not in self._registers:
            self._registers[term] = self._place(term)
        return self._registers[term]

    def _place(self, term: Term) -> int:
        if isinstance(term, Product):
            self.products.append(term)
            return 0
        if isinstance(term, View):
            self.operands.append(term)
            return len(self.operands)
        if isinstance(term, Step):
            registers = [self._visit(argument) for argument in term.arguments]
            second = registers[1] if len(registers) > 1 else UNARY
            self._steps.append((term.code | registers[0] << 8 | second << 16, 0))
        else:
            self._steps.append((LITERAL, int(np.float32(term).view(np.uint32))))
        return FIRST_STEP + len(self._steps) - 1


def with_views(term: Term, change: Callable[[View], Term]) -> Term:
    """The same term over changed views. Steps that were shared stay shared."""
    done: dict[Step, Step] = {}

    def visit(item: Term) -> Term:
        if not isinstance(item, Step):
            return change(item) if isinstance(item, View) else item
        if item not in done:
            done[item] = Step(item.code, tuple(map(visit, item.arguments)))
        return done[item]

    return visit(term)


def _bits(flags: Sequence[int]) -> int:
    return sum(flag << bit for bit, flag in enumerate(flags))


def _filled(numbers: Sequence[int], length: int) -> list[int]:
    return [*numbers, *[0] * (length - len(numbers))]


@functools.cache
def _map_names() -> dict[int, str]:
    names = {entry.code: name for name, entry in OPERATORS.items() if entry.kernel == "map"}
    return names | {code: name for name, code in ROW_REDUCTIONS.items()}
