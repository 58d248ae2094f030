"""The plans that run an imported model on named inputs, at any lengths up to their bounds.

Each plan has the ports "in/NAME" and "out/NAME", padded to its sizes, and the program "run". The
blob "forms/NAME" says which shapes the model takes and gives. docs/formats.md lists its fields.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kpcore.bake.file import Baked, as_json
from kpcore.bake.plans import FAST, PORTABLE, add_plan, add_variants
from kpcore.bake.prediction import BATCH_BUCKETS, add_graph, renamed, tensors_of
from kpcore.compiler.buckets import FreeGraph
from kpcore.compiler.network.inference import compile_programs
from kpcore.compiler.ports import TENSOR, Bounds
from kpcore.errors import InputError, OutOfMemoryError
from kpcore.graph.lengths import Constrained, Lengths, assuming, name_of, names_in, spelt_condition
from kpcore.graph.value import Shape, Value, length_variables
from kpcore.nn.network import VALUE, Structure
from kpcore.nn.stage import can_carry
from kpcore.onnx.operators.forms import Form, declared_shapes, general_form, growing_names
from kpcore.onnx.operators.program import KEYS, Program
from kpcore.onnx.operators.rows import inexact_flag
from kpcore.onnx.operators.split import Split
from kpcore.onnx.operators.tensor import NeedsNumpy, Tensor
from kpcore.runtime.passes import WIDEST_FLOATS, Cost

SEQUENCE_BATCHES = (1, 8, 64)
"""The batch's buckets where there are other free lengths, each of which multiplies the plans."""
LENGTH = "length/"
"""Goes before a free length's name in a plan's sizes."""
_TARGET = replace(PORTABLE, busy_groups=FAST.busy_groups)
_KEEP_NUMBERS = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze")

Sizes = Mapping[str, int]


def add_run(
    baked: Baked,
    structure: Structure,
    name: str = "run",
    carry: Mapping[str, str] | None = None,
    sizes: Sequence[Sizes] = (),
) -> None:
    """`carry` names outputs, each with the input that it feeds in the next call.

    `sizes` has the room for each free length in each plan. Left out, it follows from the bounds.
    """
    assert isinstance(structure.source, Program)
    program, tensors = structure.source.keyed(), tensors_of(structure)
    # A state that is only handed back changes nothing.
    idle = {out for out, own in (carry or {}).items() if program.echoes.get(out) == own}
    carry = {out: own for out, own in (carry or {}).items() if out not in idle}
    described = []
    for index, form in enumerate(_forms(program, tensors, carry)):
        graph, plans = _graph(program, form, carry), f"{name} #{index}" if index else name
        bounds = {f"in/{key}": _bounds(program, form, key) for key in form.inputs}
        outputs = _with_ports(graph, graph.outputs, graph.inexact, {})
        add_graph(baked, plans, outputs)
        live = _add_plans(baked, plans, graph, bounds, sizes or _usual_sizes(graph))
        live |= length_variables(outputs.values())
        lengths = {port: value.attributes["length"] for port, value in live.items()}
        about = {"plans": plans, "bounds": bounds, "lengths": lengths}
        described.append(about | _described(program, form, graph, idle))
    baked.blobs[f"forms/{name}"] = as_json(described)


def _forms(
    program: Program, tensors: Mapping[str, Tensor], carry: Mapping[str, str]
) -> Iterator[Form]:
    """The one for all usual lengths, and then one for the lengths that it assumes are not 1."""
    yield (form := _widest_form(program, tensors, declared_shapes(program, carry.values())))
    if ones := {name: 1 for own in form.conditions if (name := name_of(own + 2))}:
        with contextlib.suppress(InputError):
            yield general_form(program, tensors, _fixed(form.inputs, ones))


def _widest_form(
    program: Program, tensors: Mapping[str, Tensor], shapes: Mapping[str, Shape]
) -> Form:
    """A length that cannot stay free is fixed: at its bound, or at 1 if it counts rows."""
    firsts = (port.shape[0] for port in program.real_inputs if port.shape)
    known = {**{n: 1 for n in firsts if isinstance(n, str)}, **program.max_lengths}
    try:
        return general_form(program, tensors, shapes)
    except Constrained as need:
        if not (fixed := {name: known[name] for name in need.names if name in known}):
            raise InputError(
                f"Some of the model's nodes need to know its {' and '.join(need.names)} in "
                "advance. Set that in max_lengths, and it will take exactly that length."
            ) from need
    return _widest_form(program, tensors, _fixed(shapes, fixed))


def _fixed(shapes: Mapping[str, Shape], lengths: Sizes) -> dict[str, Shape]:
    return {name: Lengths(lengths).shape(shape) for name, shape in shapes.items()}


def _graph(program: Program, form: Form, carry: Mapping[str, str]) -> FreeGraph:
    for step, reason in form.lowered.tail.items():
        raise InputError(f"The {step} runs only in numpy, because {reason}.")
    if carry and not can_carry(form, Split.of(program, form), carry):
        raise InputError("The carried outputs do not fit their inputs, or are not computed.")
    names = [port.name for port in program.outputs if port.name not in program.echoes]
    try:
        with assuming(None):
            outputs = {name: form.lowered.tensors[name].value for name in names}
    except NeedsNumpy as need:
        raise InputError(f"An output needs numpy, because {need}.") from need
    inexact = inexact_flag(program, form.lowered, names)
    return FreeGraph(form.inputs, outputs, inexact, carry, program.max_lengths)


def _add_plans(
    baked: Baked, name: str, graph: FreeGraph, bounds: Mapping[str, Bounds], sizes: Sequence[Sizes]
) -> dict[str, Value]:
    """Smaller ones first. It gives the live lengths that they read."""
    count, failures, live = len(baked.plans), [], dict[str, Value]()
    for own in sorted(sizes, key=lambda own: math.prod(own.values())):
        named: dict[str, Any] = {LENGTH + key: size for key, size in own.items()}
        try:
            padded = graph.padded(own)
            ports = _with_ports(graph, padded.outputs, padded.inexact, padded.state)
            compile_for = partial(compile_programs, {"run": ports}, inputs=bounds)
            if graph.names:
                add_plan(baked, name, compile_for(_TARGET), **named)
            else:
                add_variants(baked, name, compile_for, **named)
            live |= length_variables(ports.values())
        except (InputError, OutOfMemoryError) as error:
            # A size may be too short for a filter, or too long for a buffer.
            failures.append(error)
    if len(baked.plans) == count:
        raise failures[0]
    return live


def _usual_sizes(graph: FreeGraph) -> list[Sizes]:
    with assuming(None):
        widest = Cost.of([*graph.outputs.values()], graph.inputs).widest
    batches = [*(SEQUENCE_BATCHES if graph.names else BATCH_BUCKETS)] if graph.batch else [1]
    if most := graph.bounds.get(graph.batch):
        batches = [*(rows for rows in batches if rows < most), most]
    # A language model mostly takes one new token, beside a longer past.
    new = {*names_in(*next(iter(graph.inputs.values()), ()))} - {graph.batch}
    kinds = [set[str](), new] if new and new < {*graph.names} else [set[str]()]
    found: dict[tuple[int, ...], Sizes] = {}
    for rows, ones, bucket in itertools.product(batches, kinds, graph.buckets):
        sizes = graph.sizes(rows, ones, bucket)
        if rows in (1, most) or Lengths(sizes)[widest] <= WIDEST_FLOATS:
            found[tuple(sizes.values())] = sizes
    return list(found.values())


def _with_ports(
    graph: FreeGraph,
    outputs: Mapping[str, Value],
    inexact: Value | None,
    state: Mapping[str, Value],
) -> dict[str, Value]:
    """What the program "run" writes, from variables that are named as ports."""
    ports = {f"out/{name}": value for name, value in outputs.items()}
    ports |= {f"in/{name}": value for name, value in state.items()}
    ports |= {"inexact": inexact} if inexact else {}
    own = {name: f"in/{name}" for name in graph.inputs}
    own |= {name: name for name in length_variables(ports.values())}
    return renamed(ports, lambda name: own.get(name, TENSOR + name))


def _described(program: Program, form: Form, graph: FreeGraph, idle: set[str]) -> dict[str, Any]:
    returned = (port.name for port in program.outputs if port.name not in idle)
    rows = None if graph.carry else graph.rows
    return {
        "inputs": form.inputs,
        "dummies": [port.name for port in program.inputs if port.name not in form.inputs],
        "keys": KEYS if KEYS in form.inputs else "",
        "outputs": {name: value.shape for name, value in graph.outputs.items()},
        "repeats": {name: program.echoes[name] for name in returned if name in program.echoes},
        "conditions": {spelt_condition(own): own for own in form.conditions},
        "max_lengths": program.max_lengths,
        "carry": graph.carry,
        "empty": sorted(growing_names(program, graph.carry.values())),
        "growing": [(name, length) for length, name in graph.growing.items()],
        "batch": graph.batch,
        "rows": rows.name if rows else "",
        "input_rows": rows.input_axes if rows else {},
        "output_rows": rows.output_axes if rows else {},
    }


def _bounds(program: Program, form: Form, name: str) -> Bounds:
    """What an input may hold."""
    dtype = next(port.dtype for port in program.inputs if port.name == name)
    if dtype.kind == "f":
        return VALUE
    same = {name}
    for step in program.runnable:
        if step.op in _KEEP_NUMBERS and step.inputs[0] in same:
            same.add(step.outputs[0])
        elif step.op == "Gather" and step.inputs[1] in same and not step.when:
            count = form.lowered.tensors[step.inputs[0]].shape[step.attributes.get("axis", 0)]
            if isinstance(count, int):
                return Bounds("index", -count, count - 1, whole=True)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return Bounds("value", max(low, VALUE.low), min(high, VALUE.high), whole=True)
