"""Plans that predict: one for each of a few numbers of rows, and a graph for plain GDScript."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kpcore.bake.file import Baked, as_json
from kpcore.bake.plans import add_variants, graph_json
from kpcore.compiler.format import Plan
from kpcore.compiler.network.inference import Programs, compile_programs
from kpcore.compiler.ports import TENSOR, Bounds, Port, Role
from kpcore.compiler.target import Target
from kpcore.errors import InputError, OutOfMemoryError
from kpcore.graph import checks, decoding
from kpcore.graph.batching import row_axes
from kpcore.graph.value import Value, ancestry, apply, variable
from kpcore.nn.network import INPUT, VALUE, Structure
from kpcore.onnx.operators.lowering import unknown
from kpcore.onnx.operators.program import KEYS, Program
from kpcore.onnx.operators.program import Port as ModelPort
from kpcore.onnx.operators.rows import checked_outputs, device_outputs
from kpcore.onnx.operators.tensor import DType, Tensor

BATCH_BUCKETS = (1, 16, 64, 256, 1024, 4096, 16384, 65536)
WIDEST_FLOATS = 1 << 22
"""Bounds the largest tensor of a pass."""


def add_predict(baked: Baked, structure: Structure) -> None:
    """The programs of `row_programs`, for a model that takes and gives one tensor."""

    def output(rows: int) -> Value:
        shapes = {TENSOR + name: shape for name, shape in structure.variables.items()}
        shapes[INPUT] = (rows, *structure.input_shape)
        return structure.output_from_ports({n: variable(n, shape) for n, shape in shapes.items()})

    def compile_for(rows: int, target: Target) -> Plan:
        x, bounds = variable(INPUT, (rows, *structure.input_shape)), structure.input_bounds
        return compile_programs(row_programs(x, output(rows), bounds), target, {INPUT: bounds})

    add_buckets(baked, "predict", compile_for, structure.widest)
    if isinstance(structure.source, Program):
        add_graph(baked, "predict", {"y": output(1)})


def row_programs(x: Value, y: Value, bounds: Bounds) -> Programs:
    """ "predict" writes "y", and "faults" for rows that are unusable. The rest decode "y"."""
    faults = checks.by_row(checks.outside(x, *bounds[1:])) + checks.by_row(checks.non_finite(y))
    outputs = variable("y", y.shape).reshape(y.shape[0], 1, -1)
    return {"predict": {"y": y, "faults": faults}, **decoding.programs(outputs)}


def add_run(baked: Baked, structure: Structure) -> None:
    """Every output "out/NAME" of an imported model, from its inputs "in/NAME".

    An input without a batch, beside others that have one, is a setting. If the model draws random
    numbers, it takes "keys", a random number for each row. If float32 may not hold its integers, it
    also writes "inexact", which is zero if it did.
    """
    source = structure.source
    assert isinstance(source, Program)
    program, tensors = source.keyed(), tensors_of(structure)
    names = {port.name: f"in/{port.name}" for port in source.real_inputs} | {KEYS: "keys"}
    shared = [names[port.name] for port in source.real_inputs if not _has_batch(port)]
    splits = _has_rows_first(program, tensors)

    def outputs(rows: int) -> dict[str, Value]:
        found, inexact = checked_outputs(program, tensors, rows)
        ports = {f"out/{name}": value for name, value in found.items()}
        if inexact is not None:
            ports["inexact"] = apply("expand", inexact, shape=(rows,))
        return renamed(ports, lambda name: names.get(name, TENSOR + name))

    def compile_for(rows: int, target: Target) -> Plan:
        inputs = {names[port.name]: _bounds_of(port.dtype) for port in program.real_inputs}
        plan = compile_programs({"run": outputs(rows)}, target, inputs)
        # What nothing is computed from needs no room on the device.
        ports = {f"in/{port.name}": Port(Role.INPUT, (1,), ()) for port in source.inputs}
        for name in (port.name for port in program.outputs if port.name in program.echoes):
            ports[f"out/{name}"] = Port(Role.OUTPUT, (1,), (), repeats=f"in/{program.echoes[name]}")
        ports |= plan.ports
        ports |= {name: replace(ports[name], role=Role.SETTING) for name in shared if splits}
        return replace(plan, ports=ports, sizes={"splits": int(splits)})

    values = ancestry(outputs(1).values())
    widest = max((v.size for v in values if v.inputs or v in values[-1:]), default=1)
    add_buckets(baked, "run", compile_for, widest if splits else 1 << 31)
    add_graph(baked, "run", outputs(1))


def tensors_of(structure: Structure) -> dict[str, Tensor]:
    """An imported model's. Those that may differ between models that share plans are variables."""
    assert isinstance(structure.source, Program)
    shapes = {name: data.shape for name, data in structure.statistics.items()}
    return structure.tensors() | unknown(structure.source, shapes)


def _bounds_of(dtype: DType) -> Bounds:
    """What an imported model's input of this type may hold."""
    if dtype.kind == "f":
        return VALUE
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return Bounds("value", max(low, VALUE.low), min(high, VALUE.high), whole=True)


def add_buckets(
    baked: Baked,
    name: str,
    compile_for: Callable[[int, Target], Plan],
    widest: int,
    buckets: Sequence[int] = BATCH_BUCKETS,
) -> None:
    for rows in (rows for rows in buckets if rows == 1 or rows * widest <= WIDEST_FLOATS):
        try:
            add_variants(baked, name, partial(_with_rows, compile_for, rows), rows=rows)
        except OutOfMemoryError:
            if rows == 1:
                raise
            return


def _with_rows(compile_for: Callable[[int, Target], Plan], rows: int, target: Target) -> Plan:
    plan = compile_for(rows, target)
    return replace(plan, sizes={**plan.sizes, "rows": rows})


def add_graph(baked: Baked, name: str, outputs: Mapping[str, Value]) -> None:
    """Plain GDScript knows the table's operators, and not ONNX's."""
    graph = graph_json(
        outputs, lambda data: {"blob": baked.add_blob(np.asarray(data, "<f4").tobytes())}
    )
    baked.blobs[f"graph/{name}"] = as_json(graph)


def renamed(outputs: Mapping[str, Value], rename: Callable[[str], str]) -> dict[str, Value]:
    copies: dict[Value, Value] = {}
    for value in ancestry(outputs.values()):
        if value.op == "variable":
            copies[value] = variable(rename(value.attributes["name"]), value.shape)
        else:
            inputs = tuple(copies[source] for source in value.inputs)
            copies[value] = Value(value.op, value.shape, inputs, value.attributes)
    return {name: copies[value] for name, value in outputs.items()}


def _has_batch(port: ModelPort) -> bool:
    return bool(port.shape and isinstance(port.shape[0], str))


def _has_rows_first(program: Program, tensors: Mapping[str, Tensor]) -> bool:
    """Whether a batch can be padded or cut up: rows are independent, and lead in every tensor."""
    free = [p for p in program.real_inputs if any(isinstance(n, str) for n in p.shape or ())]
    if not (free and all(map(_has_batch, free))):
        return False
    counts = 3, 7
    try:
        few, many = (list(device_outputs(program, tensors, count).values()) for count in counts)
    except InputError:
        return False
    return row_axes(few, many, counts) == [0] * len(few)
