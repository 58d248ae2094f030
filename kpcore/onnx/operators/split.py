"""`Split`: a program cut into the device's graph, what numpy does next, and any rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kpcore.graph.lengths import Lengths
from kpcore.graph.value import Array, Shape, Value, variables_in
from kpcore.onnx.operators.forms import Form
from kpcore.onnx.operators.lowering import FOLLOWS, evaluated
from kpcore.onnx.operators.program import Port, Program, Step, behind
from kpcore.onnx.operators.tensor import DType, Tensor, known, worst

_SIZED_BY_DATA = ("NonZero", "Compress", "Range", "Unique", "NonMaxSuppression")
_WORTH_A_DEVICE = ("Conv", "ConvTranspose", "MatMul", "Gemm")


@dataclass(frozen=True, eq=False)
class Split:
    values: Mapping[str, Value]
    """What the device computes."""
    inexact: Value | None
    """If float32 may not hold its integers: one number, which is zero if it did."""
    sent: tuple[str, ...]
    """The inputs that it reads."""
    types: Mapping[str, DType]
    repeats: Sequence[tuple[str, str, Shape | None]]
    """What only repeats an input, or a parameter of that shape, and so stays on the host."""
    constants: Mapping[str, Tensor]
    tail: Mapping[Step, str]
    """What numpy does with the device's results, and why."""
    rest: Sequence[Step]
    """What goes back to the device once numpy has settled its shapes."""
    gives: Sequence[str]
    """The tensors that `finish` gives: outputs, and what the rest needs."""

    @classmethod
    def of(cls, program: Program, form: Form) -> Split:
        tail, rest = _cut(program, form.lowered.tail)
        made = {name for step in rest for name in step.outputs}
        wanted = [*(port.name for port in program.outputs), *(n for s in rest for n in s.needs)]
        tensors, steps = form.lowered.tensors, {n for s in program.runnable for n in s.outputs}
        # The rest finds the model's own tensors for itself.
        outside = {*steps, *(port.name for port in (*program.inputs, *program.outputs))}
        gives = [name for name in dict.fromkeys(wanted) if name in outside and name not in made]
        needs = [*gives, *(name for step in tail for name in step.needs)]
        needed = {name: tensors[name] for name in needs if name in tensors}
        values, repeats, flags = {}, [], set[Value]()
        given = {port.name for port in program.inputs}
        for name, tensor in needed.items():
            if not isinstance(value := tensor.data, Value):
                continue
            if value.attributes.keys() == {"name"} and not tensor.inexact_flags:
                source = value.attributes["name"]
                repeats.append((name, source, None if source in given else tensor.shape))
            else:
                values[name] = value
                flags |= tensor.inexact_flags
        inexact = worst(flags) if flags else None
        read = variables_in([*values.values(), *filter(None, [inexact])])
        sent = tuple(name for name in form.inputs if name in read)
        types = {name: tensor.dtype for name, tensor in needed.items()}
        constants = {n: x for n, x in needed.items() if not isinstance(x.data, Value)}
        return cls(values, inexact, sent, types, repeats, constants, tail, rest, gives)

    def finish(
        self,
        results: Mapping[str, Array],
        inputs: Mapping[str, Array],
        weights: Mapping[str, Array],
        lengths: Lengths,
    ) -> dict[str, Array]:
        """What it gives, each an array of its own, from the device's results."""
        found = {name: _typed(array, self.types[name]) for name, array in results.items()}
        for name, source, shape in self.repeats:
            array = inputs[source] if shape is None else weights[source].reshape(shape)
            found[name] = _typed(array.copy(), self.types[name])
        if not (self.tail or self.constants):
            return found
        given = {name: _with_lengths(item, lengths) for name, item in self.constants.items()}
        tensors = evaluated(self.tail, given | {n: known(array) for n, array in found.items()})
        with np.errstate(all="ignore"):
            wanted = (name for name in self.gives if name in tensors)
            return {name: np.array(tensors[name].setting, tensors[name].dtype) for name in wanted}

    def program_for_rest(self, program: Program, arrays: Mapping[str, Array]) -> Program:
        """`arrays` are what `finish` gave. Only their types are taken to stay."""
        needs = {name for step in self.rest for name in step.needs}
        inputs = (Port(name, x.dtype, None) for name, x in arrays.items() if name in needs)
        outputs = tuple(port for port in program.outputs if port.name not in arrays)
        return Program(tuple(inputs), tuple(self.rest), outputs, program.scalars, program.halves)


def _cut(program: Program, tail: Mapping[Step, str]) -> tuple[Mapping[Step, str], list[Step]]:
    """numpy goes as far as the last step whose shape depends on data, if heavy work follows."""
    stuck = {
        step
        for step, reason in tail.items()
        if reason != FOLLOWS or (step.op in _SIZED_BY_DATA and program.varying & {*step.reads})
    }
    first = set(behind((name for step in stuck for name in step.outputs), list(tail)))
    rest = {step for step in tail if step not in first}
    if any(step.when for step in program.steps) or not any(s.op in _WORTH_A_DEVICE for s in rest):
        return tail, []
    # The rest repeats the arithmetic on shapes, so that its lengths can be free.
    wanted = set[str]()
    for step in reversed(program.runnable):
        is_fixed = step not in stuck and program.varying.isdisjoint(step.outputs)
        if step in rest or (is_fixed and wanted.intersection(step.outputs)):
            rest.add(step)
            wanted.update(step.needs)
    kept = {step: reason for step, reason in tail.items() if step in first}
    return kept, [step for step in program.runnable if step in rest]


def _with_lengths(tensor: Tensor, lengths: Lengths) -> Tensor:
    if not tensor.has_lengths:
        return tensor
    return known(np.reshape(lengths.shape(tensor.setting.flat), tensor.shape), tensor.dtype)


def _typed(array: Array, dtype: DType) -> Array:
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        return array.astype(dtype)
