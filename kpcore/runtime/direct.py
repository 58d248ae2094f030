"""Computes a graph straight from the operators' references. On the CPU this beats any plan."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from kpcore.graph.lengths import Lengths, has_free
from kpcore.graph.value import OPERATORS, Array, Value, ancestry
from kpcore.runtime.shortcuts import Clip, with_shortcuts
from kpcore.runtime.widening import without_widening

WIDE = 32
"""Narrower rows are not worth the longer call that writing in place takes."""
_FRESH = {"map", "product", "reduce", "gather", "concatenate"}
"""The kinds of operator whose results share memory with nothing."""


class Direct:
    """It does not check shapes, so a graph that fits any number of rows takes any number."""

    def __init__(self, outputs: Sequence[Value]) -> None:
        outputs = with_shortcuts(without_widening(outputs))
        order = ancestry(outputs)
        last = {source: value for value in order for source in value.inputs}
        leaves = [value for value in order if not value.inputs]
        places = {value: index for index, value in enumerate(leaves)}
        self._start: list[Any] = [value.attributes.get("data") for value in leaves]
        self._variables: dict[str, list[int]] = {}
        for value in (value for value in leaves if value.op == "variable"):
            self._variables.setdefault(value.attributes["name"], []).append(places[value])
        self._biases = {places[value] for value in _biases(order, outputs) if value in places}
        self._steps: list[tuple[Callable[..., Array], int | None, int | None, int]] = []
        # A result takes the place of one that is spent, which frees that one's memory.
        spent: list[int] = []
        overwritten = _overwritten(order, outputs)
        for value in (value for value in order if value.inputs):
            done = {item for item in value.inputs if item.inputs and last[item] is value}
            spent += [places[item] for item in done.difference(outputs)]
            if not spent:
                spent.append(len(self._start))
                self._start.append(None)
            places[value] = spent.pop()
            function, *operands = _call(value, [places[item] for item in value.inputs])
            if value in overwritten:
                function = _in_place(function, len(value.inputs), overwritten[value])
            self._steps.append((function, operands[0], operands[1], places[value]))
        self._outputs = [places[value] for value in outputs]

    def set(self, tensors: Mapping[str, Array]) -> None:
        start = self._start.copy()
        for name, data in tensors.items():
            for index in self._variables.get(name, ()):
                start[index] = data[None] if index in self._biases else data
        self._start = start

    @np.errstate(all="ignore")
    def run(self, inputs: Mapping[str, Array], lengths: Lengths | None = None) -> list[Array]:
        """Any number of threads may call it. An output may share memory with an input."""
        known: list[Any] = [*self._start, lengths]
        for name, data in inputs.items():
            for index in self._variables.get(name, ()):
                known[index] = data
        for function, first, second, index in self._steps:
            if first is None:
                known[index] = function(known)
            elif second is None:
                known[index] = function(known[first])
            else:
                known[index] = function(known[first], known[second])
        return [known[index] for index in self._outputs]


def _biases(order: Sequence[Value], outputs: Sequence[Value]) -> set[Value]:
    """Vectors that only meet matrices. As matrices of one row, numpy adds them twice as fast."""
    vectors = {value for value in order if len(value.shape) == 1}.difference(outputs)
    for value in order:
        if value.inputs and (OPERATORS[value.op].kernel != "map" or len(value.shape) != 2):
            vectors.difference_update(value.inputs)
    return vectors


def _overwritten(order: Sequence[Value], outputs: Sequence[Value]) -> dict[Value, int]:
    """The elementwise operators that can write over an operand, each with that one's position.

    For a large tensor, finding fresh memory takes as long as the arithmetic.
    """
    # A view shares its owner's memory, which is needed until the last reader of any of them.
    owners: dict[Value, Value] = {}
    last_reader: dict[Value, Value | None] = {}
    writable: set[Value] = set()
    for value in order:
        kind = OPERATORS[value.op].kernel if value.inputs else ""
        owners[value] = owners[value.inputs[0]] if kind == "view" else value
        last_reader |= {owners[source]: value for source in value.inputs}
        is_whole_view = value.op in ("reshape", "transpose") and value.inputs[0] in writable
        if value.shape and (kind in _FRESH or is_whole_view):
            writable.add(value)
    last_reader |= {owners[value]: None for value in outputs}
    return {
        value: position
        for value in filter(_takes_out, order)
        for position, source in reversed(list(enumerate(value.inputs)))
        if source in writable
        and last_reader[owners[source]] is value
        and source.shape == value.shape
    }


def _takes_out(value: Value) -> bool:
    if not value.inputs or OPERATORS[value.op].kernel != "map":
        return False
    function = value.attributes.get("function", OPERATORS[value.op].reference)
    is_wide = has_free(value.shape[1:]) or math.prod(value.shape[1:]) >= WIDE
    return is_wide and isinstance(function, np.ufunc | Clip)


def _in_place(function: Callable[..., Array], operands: int, position: int) -> Callable[..., Array]:
    if operands == 1:
        return lambda a: function(a, out=a)

    def binary(a: Array, b: Array) -> Array:
        try:
            return function(a, b, out=b if position else a)
        except ValueError:
            # The graph was made for one row, and only the other operand has more.
            return function(a, b)

    return binary


def _call(value: Value, places: list[int]) -> tuple[Callable[..., Array], int | None, int | None]:
    """A function and the places of its one or two arguments. With neither, it takes all places."""
    function = OPERATORS[value.op].reference
    if value.op == "reshape" and has_free(shape := value.attributes["shape"]):
        return lambda known: known[places[0]].reshape(known[-1].shape(shape)), None, None
    if has_free(*value.attributes.values()):

        def with_lengths(known: list[Any]) -> Array:
            attributes = known[-1].attributes(value.attributes)
            return function(*[known[place] for place in places], **attributes)

        return with_lengths, None, None
    if "function" in value.attributes:
        function = value.attributes["function"]
    elif value.op == "matmul" and len(value.shape) == 2:
        function = np.ndarray.dot  # It takes half as long to call.
    elif value.op in ("reshape", "transpose"):
        function = methodcaller(value.op, *value.attributes.values())
    elif value.attributes:
        function = partial(function, **value.attributes)
    if len(places) > 2:
        return lambda known: function(*[known[place] for place in places]), None, None
    return function, places[0], places[1] if len(places) == 2 else None
