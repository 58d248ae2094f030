"""`Network`: a graph with its weights. It never changes, so threads can share one."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kpcore import inputs
from kpcore.errors import InputError
from kpcore.graph.stored import Graph, Node
from kpcore.graph.value import Array, Shape, Value, ancestry, apply, constant, variable

INPUT = "x"
MEAN, SCALE = "input.mean", "input.scale"
ANY_BATCH = 7919
"""Stands for the batch size while shapes are worked out. No layer is likely to be this wide."""


class LayerInfo(NamedTuple):
    name: str
    description: str
    shape: Shape
    """Of one row of its output."""


@dataclass(frozen=True, eq=False)
class Structure:
    """What stays the same while a network trains."""

    graph: Graph
    constants: Mapping[str, Array]
    parameters: Mapping[str, Shape]
    layers: tuple[LayerInfo, ...]
    input_shape: Shape
    output_shape: Shape
    products: int
    """Multiply-adds for one row."""
    widest: int
    """The most floats that one row has at any point."""
    lookups: tuple[tuple[Graph, Mapping[str, Array], int], ...]
    """For each table that the input indexes: how the indices follow from it, and the rows."""

    @classmethod
    def of(
        cls,
        graph: Graph,
        constants: Mapping[str, Array],
        parameters: Mapping[str, Shape],
        layers: tuple[LayerInfo, ...],
    ) -> Structure:
        """Check that the graph holds together for any batch size."""
        shape = graph.inputs[INPUT]
        known = {name: constant(data) for name, data in constants.items()}
        known |= {name: variable(name, own) for name, own in parameters.items()}
        (many,) = graph.build(known | {INPUT: variable(INPUT, (ANY_BATCH, *shape))})
        x = variable(INPUT, (1, *shape))
        cure = "Keep the first axis for the batch, and write it as -1 in a reshape."
        try:
            (one,) = graph.build(known | {INPUT: x})
        except InputError as error:
            raise InputError(f"The model fits only one size of batch. {cure}") from error
        if one.shape[0] != 1 or many.shape != (ANY_BATCH, *one.shape[1:]):
            raise InputError(f"The model does not give one output for each row. {cure}")
        values = ancestry([one])
        products = sum(
            value.size * value.inputs[1].size // value.shape[1]
            for value in values
            if value.op in ("matmul", "conv2d")
        )
        widest = max(value.size for value in values if value.inputs or value is x)
        lookups = tuple(
            (*Graph.of([x], value.inputs[1:]), value.inputs[0].shape[0])
            for value in values
            if value.op == "gather"
            and [v for v in ancestry(value.inputs[1:]) if v.op == "variable"] == [x]
        )
        return cls(
            graph, constants, parameters, layers, shape, one.shape[1:], products, widest, lookups
        )

    def output(self, given: Mapping[str, Value], make: Callable[..., Value] = apply) -> Value:
        """From the input and the parameters."""
        constants = {name: constant(data) for name, data in self.constants.items()}
        return self.graph.build(constants | dict(given), make)[0]

    def output_for(self, rows: int) -> Value:
        shapes = {INPUT: (rows, *self.input_shape), **self.parameters}
        return self.output({name: variable(name, shape) for name, shape in shapes.items()})

    def checked_rows(self, data: ArrayLike) -> Array:
        rows = inputs.as_tensor(data, "The rows")
        if rows.shape[1:] != self.input_shape:
            first = f"layer {self.layers[0].name}" if self.layers else "the model"
            raise InputError(
                f"The rows have shape {rows.shape}, but {first} takes {batched(self.input_shape)}. "
                "Reshape them; even a single row needs the batch axis."
            )
        for graph, constants, count in self.lookups:
            (indices,) = graph.run({INPUT: rows, **constants})
            require_indices(indices.reshape(len(rows), -1), count, "index", "The embedding")
        return rows

    def normalized(self, rows: Array) -> Structure:
        """With the rows' mean and spread taken out: by channel for images, else by feature."""
        if self.lookups:
            raise InputError("The input holds an embedding's indices. Use normalize=False.")
        axes = (0, 2, 3) if rows.ndim == 4 else (0,)
        mean = rows.mean(axes, np.float64, keepdims=True)
        spread = rows.std(axes, np.float64, keepdims=True)
        # A feature that never varied keeps its units, rather than blowing up when it first does.
        scale = 1 / np.where(spread > 1e-7 * np.abs(mean) + 1e-30, spread, 1)
        nodes = [
            Node("subtract", (INPUT, MEAN), "%centered"),
            Node("multiply", ("%centered", SCALE), "%scaled"),
        ]
        for node in self.graph.nodes:
            sources = tuple("%scaled" if name == INPUT else name for name in node.inputs)
            nodes.append(replace(node, inputs=sources))
        statistics = {MEAN: mean.astype(np.float32), SCALE: scale.astype(np.float32)}
        graph = replace(self.graph, nodes=tuple(nodes))
        return replace(self, graph=graph, constants={**self.constants, **statistics})


@dataclass(frozen=True, eq=False)
class Network:
    structure: Structure
    weights: Mapping[str, Array]

    def flattened(self, shapes: Mapping[str, Shape]) -> Array:
        return np.concatenate([self.weights[name].ravel() for name in shapes])

    def updated(self, shapes: Mapping[str, Shape], vector: Array) -> Network:
        """The reverse of `flattened`."""
        weights, start = dict(self.weights), 0
        for name, shape in shapes.items():
            weights[name] = vector[start : start + math.prod(shape)].reshape(shape)
            start += math.prod(shape)
        return Network(self.structure, weights)


def batched(shape: Shape) -> str:
    return f"({', '.join(['batch', *map(str, shape)])})"


def require_indices(rows: Array, count: int, noun: str, owner: str) -> None:
    odd = np.argwhere((rows < 0) | (rows >= count) | (rows != np.floor(rows)))
    if len(odd):
        raise InputError(
            f"Row {odd[0][0]} has {noun} {rows[tuple(odd[0])]:g}. {owner} has {count} entries, "
            f"so use whole numbers from 0 to {count - 1}."
        )
