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
from kpcore.compiler.ports import TENSOR, Bounds
from kpcore.compiler.target import Target
from kpcore.errors import OutOfMemoryError
from kpcore.graph import checks, decoding
from kpcore.graph.value import Value, rebuilt, variable
from kpcore.nn.network import INPUT, Structure
from kpcore.onnx.operators.lowering import unknown
from kpcore.onnx.operators.program import Program
from kpcore.onnx.operators.tensor import Tensor
from kpcore.runtime.passes import WIDEST_FLOATS

BATCH_BUCKETS = (1, 16, 64, 256, 1024, 4096, 16384, 65536)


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


def tensors_of(structure: Structure) -> dict[str, Tensor]:
    """An imported model's. Those that may differ between models that share plans are variables."""
    assert isinstance(structure.source, Program)
    shapes = {name: data.shape for name, data in structure.statistics.items()}
    return structure.tensors() | unknown(structure.source, shapes)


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
    """The same graph, with each variable's name changed."""

    def rule(value: Value, _: object) -> Value | None:
        if value.op != "variable":
            return None
        named = {**value.attributes, "name": rename(value.attributes["name"])}
        return Value(value.op, value.shape, (), named)

    return dict(zip(outputs, rebuilt([*outputs.values()], rule), strict=True))
