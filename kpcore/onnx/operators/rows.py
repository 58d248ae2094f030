"""The batch of an imported model: which axes hold it, and whether its rows are independent."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.batching import reshaped, row_axes, stacked
from kpcore.graph.value import Shape, Value, ancestry, apply, variable
from kpcore.onnx.operators.limits import require_size
from kpcore.onnx.operators.lowering import Lowered, is_computed, lower, unknown
from kpcore.onnx.operators.program import Program
from kpcore.onnx.operators.tensor import EXACT, NeedsNumpy, Tensor, resized, worst

FEW_ROWS = 3
"""With one row, a Squeeze may take the batch away. With three it is plain which axis is which."""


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

    def result_axes(self, outputs: Sequence[str], rows: int) -> dict[str, int] | None:
        """The rows' axis in each result of the device, if up to `rows` rows are independent."""
        counts = FEW_ROWS, max(rows, FEW_ROWS + 1)
        try:
            few, many = (self.lowered(count).needed(outputs) for count in counts)
        except InputError:
            return None
        if list(few) != list(many) or any(few[name].known != many[name].known for name in few):
            return None
        constants = (name for name in few if few[name].known and few[name] is not many[name])
        if not all(np.array_equal(few[name].setting, many[name].setting) for name in constants):
            return None
        names = [name for name in few if is_computed(few[name])]
        axes = row_axes([few[n].value for n in names], [many[n].value for n in names], counts)
        return None if axes is None else dict(zip(names, axes, strict=True))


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


def guessed(program: Program, fixed: Mapping[str, Tensor], length: int) -> Batch:
    """With `length` for every free length, except the batch of a model that has others too."""
    shapes = {}
    for name, _, shape in program.inputs:
        several = sum(isinstance(n, str) for n in shape or ()) > 1
        shapes[name] = tuple(
            n if isinstance(n, int) else 1 if several and not axis else length
            for axis, n in enumerate(shape or ())
        )
    return Batch(program, fixed, shapes, {})


def batch_choices(program: Program, shapes: Mapping[str, Shape]) -> list[dict[str, int]]:
    """Sets of free axes of these inputs that could hold the batch, the likeliest first."""
    free = [
        (port.name, axis, length)
        for port in program.inputs
        for axis, length in enumerate(port.shape or ())
        if isinstance(length, str) and all(shapes.get(port.name, (0,)))
    ]
    # Exporters do not always give the batch the same name in each input.
    choices = [{name: axis for name, axis, _ in reversed(free)}]
    for symbol in dict.fromkeys(length for _, _, length in free):
        choices.append({name: axis for name, axis, length in reversed(free) if length == symbol})
    return [
        axes
        for index, axes in enumerate(choices)
        if axes not in choices[:index] and len({shapes[k][at] for k, at in axes.items()}) == 1
    ]


def is_free(program: Program) -> bool:
    return any(isinstance(n, str) for port in program.real_inputs for n in port.shape or ())


def try_out(program: Program, fixed: Mapping[str, Tensor]) -> Lowered | None:
    """Lower it once, so that a fault shows at load. None if the shapes cannot be guessed."""
    try:
        batch = declared(program, fixed)
    except InputError:
        return None

    def tried(rows: int) -> Lowered:
        lowered = (batch if is_free(program) else replace(batch, axes={})).lowered(rows)
        for name, tensor in lowered.tensors.items():
            require_size(tensor.shape, repr(name))
        return lowered

    # The free length may be a sequence's, and too short for a filter, so one failure proves little.
    for rows in (1, 64, 1024) if is_free(program) else ():
        with contextlib.suppress(InputError):
            return tried(rows)
    return tried(1)


def device_outputs(program: Program, fixed: Mapping[str, Tensor], rows: int) -> dict[str, Value]:
    """Each output that does not repeat an input. A model without a free length ignores `rows`."""
    return checked_outputs(program, fixed, rows)[0]


def checked_outputs(
    program: Program, fixed: Mapping[str, Tensor], rows: int
) -> tuple[dict[str, Value], Value | None]:
    """`device_outputs`, and if they can be inexact, one number that is zero unless they are."""
    batch = declared(program, fixed)
    lowered = (batch if is_free(program) else replace(batch, axes={})).lowered(rows)
    for step, reason in lowered.tail.items():
        raise InputError(f"The {step} runs only in numpy, because {reason}.")
    names = [port.name for port in program.outputs if port.name not in program.echoes]
    try:
        outputs = {name: lowered.tensors[name].value for name in names}
    except NeedsNumpy as need:
        raise InputError(f"An output needs numpy, because {need}.") from need
    return outputs, _inexact(program, lowered, names)


def _inexact(program: Program, lowered: Lowered, outputs: Iterable[str]) -> Value | None:
    """Looks at the work behind these outputs, and at the inputs of integers that they read."""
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
    axes = {} if single else batch.result_axes([main], 2 * FEW_ROWS + 1)
    if axes is None:
        raise InputError("The rows of its batch affect each other, or their number is fixed.")
    lowered = batch.lowered(1, inputs)
    result = lowered.tensors.get(main)
    if result is None or not is_computed(result):
        cause = next((f": in the {step}, {why}" for step, why in lowered.tail.items()), "")
        raise InputError(f"The device does not compute its output{cause}.")
    if single:
        shape = result.shape[1:] if result.shape[:1] == (1,) else result.shape
    else:
        shape = resized(batch.lowered(FEW_ROWS).tensors[main].shape, axes[main])

    packing = {key: (axis, resized(batch.shapes[key], axis)) for key, axis in batch.axes.items()}
    widths = [math.prod(own) for _, own in packing.values()]
    (axis, first), *rest = packing.values()
    if rest or axis:
        rows = variable(name, (FEW_ROWS, sum(widths)))
        edges = itertools.pairwise(itertools.accumulate(widths, initial=0))
        parts = [apply("slice", rows, axis=1, start=start, stop=stop) for start, stop in edges]
    else:
        parts = [rows := variable(name, (FEW_ROWS, *first))]
    given = {inputs[key].data: part for key, part in zip(packing, parts, strict=True)}
    output, inexact = result.value, _inexact(program, lowered, [main])
    if inexact is not None:
        output /= apply("equal", inexact, 0.0).reshape(*(1,) * result.rank)
    output = stacked(output, {k: v for k, v in given.items() if isinstance(k, Value)})
    return RowForm(
        rows, reshaped(output, shape), packing if rest or axis else {}, inexact is not None
    )
