"""`Network`: a graph with its weights. It never changes, so threads can share one."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from kpcore import inputs
from kpcore.compiler.ports import TENSOR, Bounds
from kpcore.data.features import Features
from kpcore.data.table import Table, as_table, is_named
from kpcore.errors import InputError
from kpcore.graph.stored import Graph
from kpcore.graph.value import Array, Shape, Value, apply, constant, variable
from kpcore.graph.weights import FORMATS
from kpcore.nn import row_graph
from kpcore.nn.row_graph import RowGraph
from kpcore.onnx.operators.compressed import compressed
from kpcore.onnx.operators.lowering import stored, unknown
from kpcore.onnx.operators.program import Port, Program
from kpcore.onnx.operators.rows import is_free
from kpcore.onnx.operators.tensor import FLOAT, DType, Tensor
from kpcore.runtime.passes import Cost

INPUT, OUTPUT = row_graph.INPUT, "y"
MEAN, SCALE = "input.mean", "input.scale"
TARGET_MEAN, TARGET_SCALE = "target.mean", "target.scale"
STATISTICS = (MEAN, SCALE, TARGET_MEAN, TARGET_SCALE)
"""A scaled graph begins with (x - mean) * scale, and ends with y * scale + mean."""
VALUE = Bounds.within("value", inputs.MAX_FEATURE_VALUE)
COMPRESSED_TYPES = frozenset(np.dtype(own.type) for own in FORMATS.values())
Rows: TypeAlias = ArrayLike | Mapping[str, Any]


class LayerInfo(NamedTuple):
    name: str
    description: str
    shape: Shape
    """Of one row of its output."""


class Compressed(NamedTuple):
    """A large tensor of float16 weights, or of the codes, scales or zeros of quantised ones."""

    shape: Shape
    dtype: DType


@dataclass(frozen=True, eq=False)
class Structure:
    """What stays the same while a network trains."""

    source: Graph | Program
    """What its file holds: operators of the table, or ONNX's if it was imported."""
    constants: Mapping[str, Array]
    parameters: Mapping[str, Shape]
    layers: tuple[LayerInfo, ...]
    compressed: Mapping[str, Compressed] = field(default_factory=dict)
    """Like parameters, these are variables, and among a network's weights. But none is trained."""

    @classmethod
    def of(
        cls,
        graph: Graph,
        constants: Mapping[str, Array],
        parameters: Mapping[str, Shape],
        layers: tuple[LayerInfo, ...],
    ) -> Structure:
        """Check that the graph holds together for any batch size."""
        structure = cls(graph, constants, parameters, layers)
        _ = structure.rows
        return structure

    @cached_property
    def rows(self) -> RowGraph:
        """An imported model may have no such form. Then this raises an InputError."""
        if isinstance(self.source, Graph):
            return RowGraph.of(self.source, self.constants, self.parameters)
        named = self.statistics
        shapes = {name: data.shape for name, data in named.items()}
        tensors = self.tensors() | unknown(self.source, shapes)
        return RowGraph.imported(self.source, tensors, named, self.weight_shapes)

    @cached_property
    def predicts_rows(self) -> bool:
        """Whether `rows` exists, takes the one input as it is, and is as exact as `run`."""
        try:
            fixed = isinstance(self.source, Program) and not is_free(self.source)
            return not self.rows.packing and (fixed or not self.rows.may_be_inexact)
        except InputError:
            return False

    @property
    def inputs(self) -> tuple[Port, ...]:
        if isinstance(self.source, Program):
            return self.source.inputs
        return (Port(INPUT, FLOAT, ("batch", *self.input_shape)),)

    @property
    def real_inputs(self) -> tuple[Port, ...]:
        return self.source.real_inputs if isinstance(self.source, Program) else self.inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        if isinstance(self.source, Program):
            return self.source.outputs
        return (Port(OUTPUT, FLOAT, ("batch", *self.output_shape)),)

    @cached_property
    def input_shape(self) -> Shape:
        return self.graph.inputs[INPUT]

    @cached_property
    def lookups(self) -> tuple[tuple[Graph, Mapping[str, Array], int], ...]:
        return self.rows.lookups

    @property
    def graph(self) -> Graph:
        return self.rows.graph

    @property
    def output_shape(self) -> Shape:
        return self.rows.output_shape

    @property
    def cost(self) -> Cost:
        return self.rows.cost

    @property
    def products(self) -> int:
        return self.cost.products

    @property
    def widest(self) -> int:
        return self.cost.widest

    @property
    def statistics(self) -> dict[str, Array]:
        """Those of `STATISTICS` that it has."""
        return {name: self.constants[name] for name in STATISTICS if name in self.constants}

    @property
    def weight_shapes(self) -> dict[str, Shape]:
        """Of the parameters and the compressed tensors."""
        return {**self.parameters, **{name: own.shape for name, own in self.compressed.items()}}

    @property
    def variables(self) -> dict[str, Shape]:
        """The tensors that may differ between models that share their plans."""
        return self.weight_shapes | {name: data.shape for name, data in self.statistics.items()}

    @property
    def input_bounds(self) -> Bounds:
        direct = [count for graph, _, count in self.lookups if not graph.nodes]
        return Bounds.indices("index", min(direct)) if direct else VALUE

    def output_from_ports(
        self, ports: Mapping[str, Value], make: Callable[..., Value] = apply
    ) -> Value:
        """Like `output`, from the variables of a plan, where tensors' names have a prefix."""
        tensors = {name: ports[TENSOR + name] for name in self.variables}
        return self.output({INPUT: ports[INPUT], **tensors}, make)

    def tensors(self) -> dict[str, Tensor]:
        """An imported model's constants, and a variable for each of its weights."""
        assert isinstance(self.source, Program)
        found = stored(self.source, self.constants) | unknown(self.source, self.parameters)
        return found | {name: compressed(name, *own) for name, own in self.compressed.items()}

    def output(self, given: Mapping[str, Value], make: Callable[..., Value] = apply) -> Value:
        """From the input and the parameters."""
        constants = {name: constant(data) for name, data in self.rows.constants.items()}
        return self.graph.build(constants | dict(given), make)[0]

    def output_for(self, rows: int) -> Value:
        shapes = {INPUT: (rows, *self.input_shape), **self.weight_shapes}
        return self.output({name: variable(name, shape) for name, shape in shapes.items()})

    def checked_rows(self, data: Rows) -> Array:
        """Their numbers keep their type."""
        named = self.rows.packed(data) if isinstance(data, Mapping) else data
        rows = inputs.as_finite(named, "The rows")
        if rows.shape[1:] != self.input_shape and self.rows.packing:
            names = ", ".join(map(repr, self.rows.packing))
            raise InputError(f"The rows are one array, but the model takes a dict of {names}.")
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

    def with_statistics(self, statistics: Mapping[str, Array]) -> Structure:
        """Itself, if it has these values already."""
        if all(np.array_equal(self.constants[name], data) for name, data in statistics.items()):
            return self
        return replace(self, constants={**self.constants, **statistics})


@dataclass(frozen=True, eq=False)
class Network:
    structure: Structure
    weights: Mapping[str, Array]
    features: Features = field(default_factory=Features)
    samples: int | None = None
    """The most that one training has had. It is None if the weights came from elsewhere."""
    meaning: str = ""
    """What training made of its outputs. docs/formats.md lists the values."""
    imported_labels: tuple[str, ...] = ()
    """The classes that its ONNX file names. A model's `labels` start as these."""

    def checked_rows(self, data: Rows | Table) -> Table | Array:
        """What a user gave, ready for `encoded`. To an imported model, a dict names its inputs."""
        structure, names = self.structure, self.features.names
        if not (isinstance(data, Table) or is_named(data)):
            rows = inputs.as_finite(data, "The rows") if names else None  # type: ignore[arg-type]
            return structure.checked_rows(data) if rows is None else self.features.numbers(rows)
        if names or (
            self.samples == 0 and len(structure.input_shape) == 1 and not structure.lookups
        ):
            return as_table(data)
        if hasattr(data, "columns"):
            return structure.checked_rows(self.features.numbers(as_table(data)))
        if isinstance(data, Mapping) and (len(data) == 1 or structure.rows.packing):
            return structure.checked_rows(data)
        raise InputError(
            "The rows have names, but the model was not trained on named columns. Give an array, "
            "or train a new model with a flat input on these rows."
        )

    def encoded(self, rows: Table | Array) -> Array:
        """Its graph's input."""
        numbers = self.features.numbers(rows)
        if isinstance(rows, Table) and not self.features.names:
            self.structure.checked_rows(numbers)
        return self.features.narrowed(numbers, (*self.structure.input_shape, 1)[0])

    def bounded(self, max_lengths: Mapping[str, int]) -> Network:
        source = self.structure.source
        assert isinstance(source, Program)
        return replace(self, structure=replace(self.structure, source=source.bounded(max_lengths)))

    def flattened(self, shapes: Mapping[str, Shape]) -> Array:
        return np.concatenate([self.weights[name].ravel() for name in shapes])

    def updated(self, shapes: Mapping[str, Shape], vector: Array) -> Network:
        """The reverse of `flattened`."""
        weights, start = dict(self.weights), 0
        for name, shape in shapes.items():
            weights[name] = vector[start : start + math.prod(shape)].reshape(shape)
            start += math.prod(shape)
        return replace(self, weights=weights)


def layer_of(parameter: str) -> str:
    """ "linear_1" for "linear_1.weight". A name with no dot is a layer of its own."""
    return parameter.rpartition(".")[0] or parameter


def batched(shape: Shape) -> str:
    return f"({', '.join(['batch', *map(str, shape)])})"


def require_indices(rows: Array, count: int, noun: str, owner: str) -> None:
    odd = np.argwhere((rows < 0) | (rows >= count) | (rows != np.floor(rows)))
    if len(odd):
        raise InputError(
            f"Row {odd[0][0]} has {noun} {rows[tuple(odd[0])]:g}. {owner} has {count} entries, "
            f"so use whole numbers from 0 to {count - 1}."
        )
