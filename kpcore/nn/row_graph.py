"""`RowGraph`: a network as one input and one output, for any number of rows.

It is the form that predicts, trains and bakes. A network made of layers is born in it, and an
imported one is brought into it when that is first needed.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from kpcore import inputs
from kpcore.errors import InputError
from kpcore.graph.lengths import Constrained
from kpcore.graph.stored import Graph
from kpcore.graph.value import Array, Shape, Value, ancestry, constant, variable
from kpcore.nn import limits
from kpcore.onnx.operators.program import Program
from kpcore.onnx.operators.rows import BATCH, row_form
from kpcore.onnx.operators.tensor import Tensor
from kpcore.runtime.passes import Cost

INPUT = "x"
_CURE = "Keep the first axis for the batch, and write it as -1 in a reshape."
ONE_BATCH = f"The model mixes the rows of a batch, or fits only one size of batch. {_CURE}"


@dataclass(frozen=True, eq=False)
class RowGraph:
    graph: Graph
    constants: Mapping[str, Array]
    output_shape: Shape
    cost: Cost
    lookups: tuple[tuple[Graph, Mapping[str, Array], int], ...]
    """For each table that the input indexes: how the indices follow from it, and the rows."""
    packing: Mapping[str, tuple[int, Shape]] = field(default_factory=dict)
    """The named inputs that a row joins, if any: the axis of each one's rows, and their shape."""
    may_be_inexact: bool = False
    """Whether it leaves out checks on integers that `run` would make."""

    @classmethod
    def of(
        cls,
        graph: Graph,
        constants: Mapping[str, Array],
        parameters: Mapping[str, Shape],
        limited: bool = True,
    ) -> RowGraph:
        """Check that the graph holds together for any batch size. ONNX has limits of its own."""
        if limited:
            limits.require_sound(graph, constants)
        shape = graph.inputs[INPUT]
        known = {name: constant(data) for name, data in constants.items()}
        known |= {name: variable(name, own) for name, own in parameters.items()}
        x = variable(INPUT, (1, *shape))
        try:
            (many,) = graph.build(known | {INPUT: variable(INPUT, (BATCH, *shape))})
            (one,) = graph.build(known | {INPUT: x})
        except Constrained as error:
            raise InputError(ONE_BATCH) from error
        if one.shape[0] != 1 or many.shape != (BATCH, *one.shape[1:]):
            raise InputError(f"The model does not give one output for each row. {_CURE}")
        if limited:
            limits.require_modest(one, many)
        from_input = _holding_numbers_of(x, one)
        lookups = tuple(
            (*Graph.of([x], value.inputs[1:]), value.inputs[0].shape[0])
            for value in ancestry([one])
            if value.op == "gather"
            and value.inputs[1] in from_input
            and [v for v in ancestry(value.inputs[1:]) if v.op == "variable"] == [x]
        )
        return cls(graph, constants, one.shape[1:], Cost.of([one], [INPUT]), lookups)

    @classmethod
    def imported(
        cls,
        program: Program,
        tensors: Mapping[str, Tensor],
        named: Mapping[str, Array],
        parameters: Mapping[str, Shape],
    ) -> RowGraph:
        """`named` are constants that are variables among `tensors`, so they keep their names."""
        try:
            form = row_form(program, tensors, INPUT)
            graph, constants = Graph.of([form.rows], [form.output])
            made = cls.of(graph, {**constants, **named}, parameters, limited=False)
        except InputError as error:
            raise InputError(
                f"The model cannot be taken a row at a time, as training needs. {error} "
                "Its run() is not affected."
            ) from error
        return replace(made, packing=form.packing, may_be_inexact=form.may_be_inexact)

    def packed(self, given: Mapping[str, ArrayLike]) -> Array:
        """Named inputs as rows."""
        if not self.packing and len(given) == 1:
            return inputs.as_tensor(next(iter(given.values())), "The rows")
        if not given or set(given) != set(self.packing):
            wanted = ", ".join(map(repr, self.packing)) or "one"
            raise InputError(f"The inputs are {list(given)}, but the model takes {wanted}.")
        parts: list[Array] = []
        for name, (axis, shape) in self.packing.items():
            array = inputs.as_tensor(given[name], f"The values of {name}")
            part = np.moveaxis(array, axis, 0) if array.ndim > axis else array
            if part.shape[1:] != shape or (parts and len(part) != len(parts[0])):
                lengths = ", ".join(map(str, (*shape[:axis], "batch", *shape[axis:])))
                raise InputError(
                    f"{name} has shape {array.shape}, but the model takes ({lengths}), with one "
                    "batch size for all its inputs."
                )
            parts.append(part.reshape(len(part), -1))
        return np.hstack(parts)


def _holding_numbers_of(x: Value, output: Value) -> set[Value]:
    """What is computed from x's numbers, and not only chosen by them as a tree's next node is."""
    found = {x}
    for value in ancestry([output]):
        passed_on = {"greater": 0, "equal": 0, "is_nan": 0, "mask": 1, "gather": 1}.get(value.op)
        if found.intersection(value.inputs[:passed_on]):
            found.add(value)
    return found
