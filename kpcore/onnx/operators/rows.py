"""The batch of an imported model: which axes hold it, and whether its rows are independent."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from kpcore.errors import InputError
from kpcore.graph.batching import reshaped, row_axes, stacked
from kpcore.graph.lengths import Constrained, assuming, free, names_in
from kpcore.graph.value import Shape, Value, ancestry, apply, variable
from kpcore.onnx.operators.forms import declared_shapes, general_form
from kpcore.onnx.operators.limits import require_size
from kpcore.onnx.operators.lowering import Lowered, is_computed, lower, unknown
from kpcore.onnx.operators.program import Program
from kpcore.onnx.operators.tensor import EXACT, Tensor, resized, worst

BATCH = free("batch")


@dataclass(frozen=True)
class Batch:
    """A program, with everything settled but the number of rows."""

    program: Program
    fixed: Mapping[str, Tensor]
    """The constants and the parameters."""
    shapes: Mapping[str, Shape]
    axes: Mapping[str, int]
    """The axis of each input that has rows."""

    def shapes_for(self, rows: int) -> dict[str, Shape]:
        grown = {name: resized(self.shapes[name], at, rows) for name, at in self.axes.items()}
        return {**self.shapes, **grown}

    def lowered(self, rows: int, given: Mapping[str, Tensor] | None = None) -> Lowered:
        inputs = unknown(self.program, self.shapes_for(rows))
        return lower(self.program.runnable, {**inputs, **self.fixed, **(given or {})})

    def row_shape(self, output: str) -> Shape | None:
        """The shape of one row of an output. None unless its rows are independent."""
        try:
            with assuming(None):
                result = self.lowered(BATCH).tensors.get(output)
        except InputError:
            return None
        if result is None or not is_computed(result):
            return ()
        axes = row_axes([result.value], BATCH)
        return resized(result.shape, axes[result.value]) if axes else None


def declared(program: Program, fixed: Mapping[str, Tensor]) -> Batch:
    """The batch of a program whose inputs have at most one free length each.

    If none has any, it is the first axis of the first, and an axis as long in each of the others.
    """
    shapes, axes = {}, dict[str, int]()
    for port in program.inputs:
        free = [axis for axis, n in enumerate(port.shape or ()) if isinstance(n, str)]
        if port in program.real_inputs:
            if port.shape is None or len(free) > 1:
                raise InputError(f"More than the batch may vary in its input {port.spelt()}.")
            axes |= {port.name: free[0]} if free else {}
        shapes[port.name] = tuple(1 if isinstance(n, str) else n for n in port.shape or ())
    if not axes:
        ranked = {port.name: shapes[port.name] for port in program.real_inputs if port.shape}
        rows = next((shape[0] for shape in ranked.values()), 0)
        axes = {name: shape.index(rows) for name, shape in ranked.items() if rows in shape}
    return Batch(program, fixed, shapes, axes)


def is_free(program: Program) -> bool:
    return any(isinstance(n, str) for port in program.real_inputs for n in port.shape or ())


def try_out(program: Program, fixed: Mapping[str, Tensor]) -> Lowered | None:
    """Lower it once, so that a fault shows at load. None if that depends on the lengths."""
    if any(port.shape is None for port in program.real_inputs):
        return None
    shapes = declared_shapes(program)
    try:
        lowered = general_form(program, fixed, shapes).lowered
    except Constrained:
        return None
    except InputError:
        # With several free lengths, it may only be that the file does not say which are equal.
        if len(names_in(*itertools.chain(*shapes.values()))) > 1:
            return None
        raise
    for name, tensor in lowered.tensors.items():
        require_size(tensor.shape, repr(name))
    return lowered


def inexact_flag(program: Program, lowered: Lowered, outputs: Iterable[str]) -> Value | None:
    """If float32 may not hold these outputs' integers: a number that is zero if it did."""
    results = [lowered.tensors[name] for name in outputs]
    flags = {flag for result in results for flag in result.inexact_flags}
    read = set(ancestry([*(result.value for result in results), *flags]))
    for name in program.exact_inputs:
        value = lowered.tensors[name].data
        if isinstance(value, Value) and value in read:
            flags.add(apply("greater", apply("abs", value), float(EXACT)))
    return worst(flags) if flags else None


@dataclass(frozen=True)
class RowForm:
    """The main output as a graph of one input, which fits any number of rows."""

    rows: Value
    output: Value
    packing: Mapping[str, tuple[int, Shape]]
    """If a row joins several inputs, or one that has rows on another axis: that, and its shape."""
    may_be_inexact: bool
    """Whether float32 may not hold its integers. The output of such a row is not finite."""


def row_form(program: Program, fixed: Mapping[str, Tensor], name: str) -> RowForm:
    """Raises an InputError that says why, if there is none."""
    batch, main = declared(program, fixed), program.main_output
    if not program.real_inputs or len(batch.axes) < len(program.real_inputs):
        raise InputError("It has an input without a batch, or none at all.")
    inputs = unknown(program, batch.shapes_for(1))
    single = not is_free(program) and batch.shapes == batch.shapes_for(1)
    shape = () if single else batch.row_shape(main)
    if shape is None:
        raise InputError("The rows of its batch affect each other, or their number is fixed.")
    lowered = batch.lowered(1, inputs)
    result = lowered.tensors.get(main)
    if result is None or not is_computed(result):
        cause = next((f": in the {step}, {why}" for step, why in lowered.tail.items()), "")
        raise InputError(f"The device does not compute its output{cause}.")
    if single:
        shape = result.shape[1:] if result.shape[:1] == (1,) else result.shape

    packing = {key: (axis, resized(batch.shapes[key], axis)) for key, axis in batch.axes.items()}
    widths = [math.prod(own) for _, own in packing.values()]
    (axis, first), *rest = packing.values()
    if rest or axis:
        rows = variable(name, (BATCH, sum(widths)))
        edges = itertools.pairwise(itertools.accumulate(widths, initial=0))
        parts = [apply("slice", rows, axis=1, start=start, stop=stop) for start, stop in edges]
    else:
        parts = [rows := variable(name, (BATCH, *first))]
    given = {inputs[key].data: part for key, part in zip(packing, parts, strict=True)}
    output, inexact = result.value, inexact_flag(program, lowered, [main])
    if inexact is not None:
        output /= apply("equal", inexact, 0.0).reshape(*(1,) * result.rank)
    output = stacked(output, {k: v for k, v in given.items() if isinstance(k, Value)})
    return RowForm(
        rows, reshaped(output, shape), packing if rest or axis else {}, inexact is not None
    )
