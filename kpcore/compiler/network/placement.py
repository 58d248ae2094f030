"""Cuts a graph into stages that run one after another, each on one device."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from kpcore.graph.value import Value, ancestry, variable
from kpcore.graph.weights import is_widened

T = TypeVar("T")


@dataclass(frozen=True)
class Stage:
    outputs: tuple[Value, ...]
    names: tuple[str, ...]
    """The variable that each output becomes in later stages."""
    is_last: bool


class Cutter:
    """Hands out a graph's operators in order, as many at a time as fit."""

    def __init__(self, outputs: Sequence[Value]) -> None:
        self._outputs = outputs
        # A bare variable or constant among the outputs needs a stage to deliver it too.
        self._left = [value for value in ancestry(outputs) if _is_work(value) or value in outputs]

    @property
    def done(self) -> bool:
        return not self._left

    def take(self, prepare: Callable[[Stage], T | None]) -> tuple[Stage, T] | None:
        """A long stage and what `prepare` made of it, or None if it makes nothing of any."""
        count = len(self._left)
        made = prepare(stage := self._stage(count))
        if made is None:
            shorter = range(1, count)
            count = bisect.bisect(shorter, False, key=lambda n: prepare(self._stage(n)) is None)
            made = prepare(stage := self._stage(count)) if count else None
        del self._left[:count]
        return None if made is None else (stage, made)

    def _stage(self, count: int) -> Stage:
        copies: dict[Value, Value] = {}
        for value in self._left[:count]:
            for source in value.inputs:
                if source not in copies:
                    sent = _is_work(source)
                    copies[source] = variable(name_of(source), source.shape) if sent else source
            copies[value] = value.remade(copies)
        wanted = {*self._outputs, *(item for value in self._left[count:] for item in value.inputs)}
        given = [value for value in self._left[:count] if value in wanted]
        return Stage(
            tuple(copies[value] for value in given),
            tuple(map(name_of, given)),
            count == len(self._left),
        )


def _is_work(value: Value) -> bool:
    """Weights are widened in each stage that reads them, and never sent on."""
    return bool(value.inputs) and not is_widened(value)


def name_of(value: Value) -> str:
    return f"@{value.serial}"
