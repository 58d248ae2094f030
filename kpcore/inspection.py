"""`kpcore inspect`: what a model file holds, and the plan that would run it."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from kpcore import onnx
from kpcore.compiler.buckets import FreeGraph
from kpcore.compiler.format import Plan
from kpcore.compiler.network.inference import compile_inference
from kpcore.compiler.rl.acting import compile_acting
from kpcore.compiler.target import Target
from kpcore.errors import InputError
from kpcore.graph.lengths import Constrained, Lengths, names_in
from kpcore.graph.value import Shape
from kpcore.linear import LogisticRegression
from kpcore.linear.predictor import logits
from kpcore.loading import load
from kpcore.nn.network import MEAN, Structure, batched, layer_of
from kpcore.onnx.operators.forms import Form, declared_shapes, general_form
from kpcore.onnx.operators.program import Program
from kpcore.onnx.operators.split import Split
from kpcore.onnx.operators.tensor import EXACT, Tensor
from kpcore.rl import Policy

ROWS = 64


def describe(path: Path) -> str:
    model = (onnx.load if path.suffix.lower() == ".onnx" else load)(path, device="cpu")
    # Any model should be shown, whatever the size of buffer that a device would need for it.
    target = Target(buffer_bytes=1 << 40)
    plan: Plan
    if isinstance(model, LogisticRegression):
        features, classes = model.n_features_in_, model.classes_.tolist()
        lines = [
            f"Logistic regression: {features} features, classes {classes}",
            f"{model.coef_.size + model.intercept_.size:,} parameters",
        ]
        plan = compile_inference([logits(ROWS, *model.coef_.shape)], target)
    elif isinstance(model, Policy):
        design = model._state.design
        memory = f"memory {design.memory}, " if design.memory else ""
        count = model._state.weights.size
        lines = [
            f"Policy: hidden layers {design.hidden}, {memory}{count:,} parameters",
            *(f"  sees {name}: {size}" for name, size in model.observations.items()),
            *(f"  does {name}: {action}" for name, action in model.actions.items()),
        ]
        plan = compile_acting(design, ROWS, target)
    elif isinstance(model._network.structure.source, Program):
        return "\n".join(_imported(model._network.structure, target))
    else:
        structure = model._network.structure
        lines = list(_layers(structure))
        plan = compile_inference([structure.output_for(ROWS)], target)
    return "\n".join([*lines, "", *_dispatches(plan)])


def _layers(structure: Structure) -> Iterator[str]:
    normalised = ", normalised" if MEAN in structure.constants else ""
    given, result = batched(structure.input_shape), batched(structure.output_shape)
    yield f"Network: {given}{normalised} -> {result}"
    yield from _layer_table(structure, batched)
    yield f"{_count(structure):,} parameters, {structure.products:,} multiply-adds a row"


def _imported(structure: Structure, target: Target) -> Iterator[str]:
    program, tensors = structure.source, structure.tensors()
    assert isinstance(program, Program)
    yield "Network from ONNX" + ", normalised" * (MEAN in structure.constants)
    for port in program.inputs:
        yield f"  takes {port.spelt()}" + ", which is optional" * (port not in program.real_inputs)
    yield from (f"  gives {port.spelt()}" for port in program.outputs)
    yield from _layer_table(structure, lambda shape: " x ".join(map(str, shape)), "Row")
    yield f"{_count(structure):,} parameters"
    if compressed := structure.compressed.values():
        size = sum(math.prod(shape) * dtype.itemsize for shape, dtype in compressed)
        yield f"{size:,} bytes of compressed weights"
    try:
        form = _usual_form(keyed := program.keyed(), tensors)
        split = Split.of(keyed, form)
        graph = FreeGraph(form.inputs, split.values, split.inexact, {}, program.max_lengths)
        padded = graph.padded(graph.sizes(1 if graph.names else ROWS, (), ROWS))
    except InputError as error:
        yield f"No plan for these guesses at its shapes: {error}"
        return
    yield ""
    yield "In numpy:" if split.tail else "In numpy: nothing"
    yield from (f"  {step}, because {reason}" for step, reason in split.tail.items())
    if split.rest:
        yield f"  The {len(split.rest):,} nodes after those go back to the device."
    if settings := sorted(form.lowered.settings & set(form.inputs)):
        names = ", ".join(settings)
        yield f"  Nodes that wait only for {names} do go to the GPU: each value of it gets a plan."
    integers = [p for p in program.inputs if p.name in split.sent and p.dtype.kind in "iu"]
    if split.inexact or any(port.dtype.itemsize > 2 for port in integers):
        yield f"  A call in which an integer overflows or passes {EXACT:,} is done again in numpy."
    if split.values:
        shapes = ", ".join(f"{name} {padded.inputs[name]}" for name in split.sent)
        yield ""
        yield from _dispatches(
            compile_inference([*padded.outputs.values()], target, tensors), shapes
        )


def _usual_form(program: Program, tensors: Mapping[str, Tensor]) -> Form:
    shapes = declared_shapes(program)
    try:
        return general_form(program, tensors, shapes)
    except Constrained:
        lengths = Lengths(dict.fromkeys(names_in(*itertools.chain(*shapes.values())), ROWS))
        return general_form(program, tensors, {n: lengths.shape(own) for n, own in shapes.items()})


def _layer_table(
    structure: Structure, spelt: Callable[[Shape], str], heading: str = "Output"
) -> Iterator[str]:
    sizes = Counter[str]()
    for name, shape in structure.parameters.items():
        sizes[layer_of(name)] += math.prod(shape)
    rows = [("Layer", heading, "Parameters", "Settings")]
    for name, description, shape in structure.layers:
        rows.append((name, spelt(shape), f"{sizes.pop(name, 0):,}", description))
    rows += [(name, "", f"{size:,}", "") for name, size in sizes.items()]
    return _table(rows)


def _count(structure: Structure) -> int:
    return sum(map(math.prod, structure.parameters.values()))


def _dispatches(plan: Plan, given: str = f"{ROWS} rows") -> Iterator[str]:
    yield f"Plan for {given}: {sum(plan.buffers.values()):,} bytes"
    rows = [("Kernel", "Workgroups", "Work")]
    for dispatch in plan.programs.get("predict") or plan.programs["act"]:
        kernel = f"{dispatch.kernel} {dispatch.variant}"
        rows.append((kernel, str(math.prod(dispatch.groups)), dispatch.note))
    yield from _table(rows)


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()
