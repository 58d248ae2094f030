"""Chains of elementwise operators, and their encoding for shaders/network/chain.glsl."""

from __future__ import annotations

import functools
from collections.abc import Callable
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
PUSH_WORDS = 32
HEADER_WORDS = {"map": 5, "reduce": 4, "product": 12, "rowwise": 4, "attention": 8}
"""The push constants that each kernel keeps for itself. The chain has the rest."""
ROW_REDUCTIONS = {"sum": 30, "max": 31}
"""The codes of steps that only rowwise.glsl can take."""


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


@dataclass(frozen=True, eq=False)
class Step:
    code: int
    arguments: tuple[Term, ...]


Term: TypeAlias = Step | View | Product | float


class Chain:
    """A term flattened into registers. All its views have `shape`."""

    def __init__(self, term: Term, shape: Shape) -> None:
        self.shape = shape
        self.operands: list[View] = []
        self.products: list[Product] = []
        self._steps: list[tuple[int, int]] = []
        self._registers: dict[Term, int] = {}
        self._result = self._visit(term)

    def fits(self, kernel: str) -> bool:
        rank = len(collapse(self.shape, self.operands)[0])
        words = HEADER_WORDS[kernel] + len(self.operands) * (rank + 1)
        words += sum(len(own.weights.factor_views) for own in self.products if own.weights)
        return (
            words <= PUSH_WORDS
            and len(self.operands) <= MOST_OPERANDS
            and len(self._steps) <= MOST_STEPS
            and len(self.products) <= (kernel == "product")
        )

    @property
    def variant(self) -> str:
        return "short" if len(self._steps) <= SHORT_STEPS else ""

    @property
    def has_steps(self) -> bool:
        return bool(self._steps)

    @property
    def constants(self) -> dict[str, int]:
        lengths = collapse(self.shape, self.operands)[0]
        found = {"RANK": len(lengths), "OPERANDS": len(self.operands), "RESULT": self._result}
        for index in range(MOST_STEPS):
            code, literal = self._steps[index] if index < len(self._steps) else (0, 0)
            found |= {f"STEP{index}": code, f"LITERAL{index}": literal}
        for axis in range(1, MOST_AXES):
            found[f"LENGTH{axis}"] = lengths[axis] if axis < len(lengths) else 1
        return found

    def describe(self) -> str:
        names = _map_names()
        return " ".join(names[code & 255] for code, _ in self._steps if code != LITERAL) or "copy"

    def words(self) -> list[int]:
        """Each operand's offset and strides."""
        strides = collapse(self.shape, self.operands)[1]
        words: list[int] = []
        for view, own in zip(self.operands, strides, strict=True):
            words += [view.offset, *own]
        return words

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


def with_views(term: Term, change: Callable[[View], View]) -> Term:
    """The same term over changed views. Steps that were shared stay shared."""
    done: dict[Step, Step] = {}

    def visit(item: Term) -> Term:
        if not isinstance(item, Step):
            return change(item) if isinstance(item, View) else item
        if item not in done:
            done[item] = Step(item.code, tuple(map(visit, item.arguments)))
        return done[item]

    return visit(term)


@functools.cache
def _map_names() -> dict[int, str]:
    names = {entry.code: name for name, entry in OPERATORS.items() if entry.kernel == "map"}
    return names | {code: name for name, code in ROW_REDUCTIONS.items()}
