"""Computes a graph straight from the operators' references. On the CPU this beats any plan."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from kpcore.graph.value import OPERATORS, Array, Value, ancestry


class Direct:
    """It does not check shapes, so a graph that fits any number of rows takes any number."""

    def __init__(self, outputs: Sequence[Value]) -> None:
        order = ancestry(outputs)
        places = {value: index for index, value in enumerate(order)}
        last = {source: value for value in order for source in value.inputs}
        self._start: list[Any] = [None] * len(order)
        self._variables: dict[str, list[int]] = {}
        self._biases = {places[value] for value in _biases(order, outputs)}
        self._steps: list[tuple[Callable[..., Array], list[int], int, list[int]]] = []
        self._outputs = [places[value] for value in outputs]
        for index, value in enumerate(order):
            if value.op == "variable":
                self._variables.setdefault(value.attributes["name"], []).append(index)
            elif value.op == "constant":
                self._start[index] = value.attributes["data"]
            else:
                sources = [places[item] for item in value.inputs]
                # Dropping an array after its last use keeps memory down.
                spent = [item for item in value.inputs if last[item] is value and item.inputs]
                drops = [places[item] for item in spent if item not in outputs]
                self._steps.append((_function(value), sources, index, drops))

    def set(self, tensors: Mapping[str, Array]) -> None:
        start = self._start.copy()
        for name, data in tensors.items():
            for index in self._variables.get(name, ()):
                start[index] = data[None] if index in self._biases else data
        self._start = start

    @np.errstate(all="ignore")
    def run(self, inputs: Mapping[str, Array]) -> list[Array]:
        """Any number of threads may call it. An output may share memory with an input."""
        known = self._start.copy()
        for name, data in inputs.items():
            for index in self._variables.get(name, ()):
                known[index] = data
        for function, sources, index, drops in self._steps:
            if len(sources) == 2:
                known[index] = function(known[sources[0]], known[sources[1]])
            elif len(sources) == 1:
                known[index] = function(known[sources[0]])
            else:
                known[index] = function(*[known[source] for source in sources])
            for source in drops:
                known[source] = None
        return [known[index] for index in self._outputs]


def _biases(order: Sequence[Value], outputs: Sequence[Value]) -> set[Value]:
    """Vectors that only meet matrices. As matrices of one row, numpy adds them twice as fast."""
    vectors = {value for value in order if len(value.shape) == 1}.difference(outputs)
    for value in order:
        if value.inputs and (OPERATORS[value.op].kernel != "map" or len(value.shape) != 2):
            vectors.difference_update(value.inputs)
    return vectors


def _function(value: Value) -> Callable[..., Array]:
    if value.op == "matmul" and len(value.shape) == 2:
        return np.ndarray.dot  # It takes half as long to call.
    reference = OPERATORS[value.op].reference
    return partial(reference, **value.attributes) if value.attributes else reference
