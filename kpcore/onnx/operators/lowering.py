"""Runs a program's converters for given shapes, and notes what is left to numpy."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.lengths import Constrained, has_free
from kpcore.graph.value import Array, Shape, Value, ancestry, variable
from kpcore.graph.weights import is_given
from kpcore.onnx.operators.limits import MOST_OPERATORS, require_count
from kpcore.onnx.operators.program import Port, Program, Step
from kpcore.onnx.operators.table import CONTEXT, CONVERTERS, parameters_of
from kpcore.onnx.operators.tensor import FLOAT, HALF, NeedsNumpy, Tensor, known, rounded

LARGEST_SETTING = 64
"""The elements of an input that may decide shapes, at the price of a plan for each value."""
FOLLOWS = "it follows a node that runs in numpy"


@dataclass
class Lowered:
    tensors: dict[str, Tensor]
    tail: dict[Step, str] = field(default_factory=dict)
    """The steps that numpy must do after the device, in order, and why."""
    settings: set[str] = field(default_factory=set)
    """Variables whose numbers would have kept a step out of the tail."""


def stored(program: Program, arrays: Mapping[str, Array]) -> dict[str, Tensor]:
    """A file's tensors, as they were before it was written."""
    scalars, halves = set(program.scalars), set(program.halves)
    return {
        name: known(data.reshape(()) if name in scalars else data, HALF if name in halves else None)
        for name, data in arrays.items()
    }


def unknown(program: Program, shapes: Mapping[str, Shape]) -> dict[str, Tensor]:
    """Variables for these inputs and parameters. An empty one is known by its shape alone."""
    types = dict.fromkeys(program.halves, HALF) | {port.name: port.dtype for port in program.inputs}
    return {
        name: Tensor(variable(name, shape), types.get(name, FLOAT))
        if all(shape)
        else known(np.zeros(shape), types.get(name, FLOAT))
        for name, shape in shapes.items()
    }


def is_computed(tensor: Tensor) -> bool:
    """Whether the device has to work it out."""
    return isinstance(tensor.data, Value) and not is_given(tensor.data)


def computed(
    steps: Collection[Step], given: Mapping[str, Tensor], outputs: Iterable[Port]
) -> dict[str, Array]:
    """The outputs of one call, by numpy alone. Everything given must be known."""
    tensors = evaluated(steps, given)
    with np.errstate(all="ignore"):
        return {name: np.array(tensors[name].setting, dtype) for name, dtype, _ in outputs}


def evaluated(steps: Collection[Step], given: Mapping[str, Tensor]) -> dict[str, Tensor]:
    tensors = dict(given)
    for step in steps:
        tensors.update(converted(step, tensors, final=True))
    return tensors


def lower(steps: Collection[Step], given: Mapping[str, Tensor]) -> Lowered:
    """It raises Constrained if a step needs to know a free length.

    But where numpy has a part anyway, it takes that step too, and the length stays free.
    """
    lowered, later, values = Lowered(dict(given)), set[str](), set[Value]()
    constraints, has_numpy_part = list[Constrained](), False
    for step in steps:
        try:
            if later.intersection(step.needs):
                has_numpy_part |= step.op in ("NonZero", "Compress")
                raise NeedsNumpy(FOLLOWS)
            lowered.tensors.update(made := _on_device(step, lowered))
            count_operators(made.values(), values)
        except (Constrained, NeedsNumpy) as need:
            if isinstance(need, NeedsNumpy):
                has_numpy_part |= str(need) != FOLLOWS
                lowered.tail[step] = str(need)
            elif need.solutions:
                raise
            else:
                constraints.append(need)
                lowered.tail[step] = "it needs to know its lengths"
            later.update(step.outputs)
    if constraints and not has_numpy_part:
        raise constraints[0]
    return lowered


def _on_device(step: Step, lowered: Lowered) -> dict[str, Tensor]:
    try:
        return converted(step, lowered.tensors, final=False)
    except NeedsNumpy as need:
        _require_data(step, need, lowered.tensors)
        sources = ancestry([] if need.setting is None else [need.setting])
        variables = [v for v in sources if v.op == "variable" and "length" not in v.attributes]
        if all(len(v.shape) <= 1 and v.size <= LARGEST_SETTING for v in variables):
            lowered.settings.update(value.attributes["name"] for value in variables)
        raise


def _require_data(step: Step, need: NeedsNumpy, tensors: Mapping[str, Tensor]) -> None:
    """If numpy is needed only because lengths are free, it is those that must be fixed."""
    read = [tensors[name] for name in step.reads if name in tensors]
    values = [need.setting] if need.setting else [x.data for x in read if isinstance(x.data, Value)]
    variables = [value for value in ancestry(values) if value.op == "variable"]
    lengths = [value.attributes.get("length") for value in variables]
    lengths += [n for item in read if item.has_lengths for n in item.setting.flat]
    if None not in lengths and has_free(*lengths):
        raise Constrained(*filter(None, lengths))


def count_operators(tensors: Iterable[Tensor], values: set[Value]) -> None:
    """Add what the tensors depend on to `values`, which may not grow without end."""
    waiting = [item.data for item in tensors if isinstance(item.data, Value)]
    while waiting:
        if (value := waiting.pop()) not in values:
            values.add(value)
            waiting += value.inputs
    require_count(len(values), "operators once its nodes are written out", MOST_OPERATORS)


def converted(step: Step, tensors: Mapping[str, Tensor], final: bool) -> dict[str, Tensor]:
    count = max(index + 1 for index, name in enumerate(step.outputs) if name)
    context = zip(CONTEXT, (step.version, count, final), strict=True)
    extra = {name: value for name, value in context if name in parameters_of(step.op)}
    inputs = [tensors.get(name) for name in step.inputs]
    while inputs and not step.inputs[len(inputs) - 1]:
        inputs.pop()
    try:
        if not all(bool(tensors[name].setting.item()) == truth for name, truth in step.when):
            return {}
        with np.errstate(all="ignore"):
            made = CONVERTERS[step.op](*inputs, **step.attributes, **extra)
            results = [made] if isinstance(made, Tensor) else made
            given = [item for item in inputs if item is not None]
            return {name: rounded(results[i], given) for i, name in enumerate(step.outputs) if name}
    except Constrained:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        # A converter trusts the specification, so a node that breaks it can fail in any way.
        shapes = ", ".join(str(item.shape) for item in inputs if item is not None)
        cause = error if isinstance(error, InputError) else f"They do not fit it ({error})."
        raise InputError(f"The {step} is given shapes {shapes}. {cause}") from error
