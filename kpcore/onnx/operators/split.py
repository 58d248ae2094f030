"""`Split`: a program cut into the device's graph and what numpy does with its results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kpcore.graph.value import Array, Shape, Value, ancestry, apply
from kpcore.onnx.operators.lowering import computed, lower, unknown
from kpcore.onnx.operators.program import Port, Step
from kpcore.onnx.operators.rows import Batch
from kpcore.onnx.operators.tensor import DType, Tensor, known, resized, worst


@dataclass(frozen=True, eq=False)
class Split:
    rows: int
    values: list[Value]
    """What the device computes, rows first. With `may_be_inexact`, the last flags that."""
    may_be_inexact: bool
    sent: tuple[str, ...]
    """The inputs that it reads, also rows first."""
    results: Sequence[tuple[str, DType, int]]
    """The name and type of each of `values`, and the axis where its rows belong."""
    repeats: Sequence[tuple[str, DType, str, Shape | None]]
    """What only repeats an input, or a parameter of that shape, and so stays on the host."""
    constants: Mapping[str, Tensor]
    tail: Mapping[Step, str]
    outputs: Sequence[Port]

    @classmethod
    def of(cls, batch: Batch, rows: int, axes: Mapping[str, int]) -> Split:
        """`axes` says where the rows of each result are."""
        program, shapes = batch.program, batch.shapes_for(rows)
        turned = {name: (rows, *resized(shapes[name], at)) for name, at in batch.axes.items()}
        given = unknown(program, shapes | turned)
        given |= {name: given[name].move(0, at) for name, at in batch.axes.items()}
        given |= batch.fixed
        lowered = lower(program.runnable, given)
        sources = {item.data: name for name, item in given.items() if isinstance(item.data, Value)}
        needed = lowered.needed(port.name for port in program.outputs)
        values, results, repeats, inexact_flags = [], [], [], set[Value]()
        for name, tensor in needed.items():
            if not isinstance(tensor.data, Value):
                continue
            if tensor.data in sources and not tensor.inexact_flags:
                source = sources[tensor.data]
                shape = None if source in shapes else tensor.shape
                repeats.append((name, tensor.dtype, source, shape))
                continue
            axis = axes.get(name, 0)
            values.append(tensor.move(axis, 0).value if axis else tensor.value)
            results.append((name, tensor.dtype, axis))
            inexact_flags |= tensor.inexact_flags
        if inexact_flags:
            values.append(apply("expand", worst(inexact_flags), shape=(rows,)))
        read = {value.attributes["name"] for value in ancestry(values) if value.op == "variable"}
        sent = tuple(name for name in shapes if name in read)
        constants = {name: tensor for name, tensor in needed.items() if tensor.known}
        rest = constants, lowered.tail, program.outputs
        return cls(rows, values, bool(inexact_flags), sent, results, repeats, *rest)

    def finish(
        self, results: Sequence[Array], inputs: Mapping[str, Array], weights: Mapping[str, Array]
    ) -> dict[str, Array]:
        """The outputs, each an array of its own, from the device's results."""
        found = {
            name: _typed(np.moveaxis(array, 0, axis) if axis else array, dtype)
            for (name, dtype, axis), array in zip(self.results, results, strict=True)
        }
        for name, dtype, source, shape in self.repeats:
            array = inputs[source] if shape is None else weights[source].reshape(shape)
            found[name] = _typed(array.copy(), dtype)
        if self.tail or self.constants:
            given = {**self.constants, **{name: known(array) for name, array in found.items()}}
            return computed(self.tail, given, self.outputs)
        return {name: _typed(found[name], dtype) for name, dtype, _ in self.outputs}


def _typed(array: Array, dtype: DType) -> Array:
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        return array.astype(dtype)
