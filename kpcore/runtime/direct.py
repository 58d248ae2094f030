"""Computes a graph straight from the operators' references. On the CPU this beats any plan."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from kpcore.graph.lengths import Lengths, has_free
from kpcore.graph.value import OPERATORS, Array, Value, ancestry
from kpcore.runtime.widening import without_widening

WIDE = 32


class Direct:
    """It does not check shapes, so a graph that fits any number of rows takes any number."""

    def __init__(self, outputs: Sequence[Value]) -> None:
        outputs = without_widening(outputs)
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
        reusing = _reusing(order, outputs)
        for value in (value for value in order if value.inputs):
            done = {item for item in value.inputs if item.inputs and last[item] is value}
            spent += [places[item] for item in done.difference(outputs)]
            if not spent:
                spent.append(len(self._start))
                self._start.append(None)
            places[value] = spent.pop()
            function, *operands = _call(value, [places[item] for item in value.inputs])
            function = _in_place(function, len(value.inputs)) if value in reusing else function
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


def _reusing(order: Sequence[Value], outputs: Sequence[Value]) -> set[Value]:
    """The biases and activations after a product, which can overwrite what only they read.

    For many rows, finding fresh memory takes as long as the arithmetic.
    """
    uses = Counter([*outputs, *(source for value in order for source in value.inputs)])
    found: set[Value] = set()
    for value in order:
        if value.inputs and isinstance(OPERATORS[value.op].reference, np.ufunc):
            first, *others = value.inputs
            is_own = uses[first] == 1 and (first.op == "matmul" or first in found)
            are_biases = all(o.shape == first.shape[-1:] and not o.inputs for o in others)
            if is_own and are_biases and first.shape[-1] >= WIDE:
                found.add(value)
    return found


def _in_place(function: Callable[..., Array], operands: int) -> Callable[..., Array]:
    if operands == 1:
        return lambda a: function(a, out=a)
    return lambda a, b: function(a, b, out=a)


def _call(value: Value, places: list[int]) -> tuple[Callable[..., Array], int | None, int | None]:
    """A function and the places of its one or two arguments. With neither, it takes all places."""
    function = OPERATORS[value.op].reference
    if has_free(*value.attributes.values()):

        def with_lengths(known: list[Any]) -> Array:
            attributes = known[-1].attributes(value.attributes)
            return function(*[known[place] for place in places], **attributes)

        return with_lengths, None, None
    if "function" in value.attributes:
        function = value.attributes["function"]
    elif value.op == "matmul" and len(value.shape) == 2:
        function = np.ndarray.dot  # It takes half as long to call.
    elif value.attributes:
        function = partial(function, **value.attributes)
    if len(places) > 2:
        return lambda known: function(*[known[place] for place in places]), None, None
    return function, places[0], places[1] if len(places) == 2 else None
