"""Families of plans that compute one graph, each for another number of rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kpcore.bake.file import Baked
from kpcore.bake.plans import add_plan
from kpcore.compiler.network.inference import compile_inference
from kpcore.compiler.network.kernels import ARENA
from kpcore.compiler.target import Target
from kpcore.errors import InputError, OutOfMemoryError
from kpcore.graph.batching import row_axes
from kpcore.graph.value import Value, ancestry
from kpcore.nn.network import Structure
from kpcore.onnx.operators.program import Program

RUNGS = (1, 16, 64, 256, 1024, 4096, 16384, 65536)
WIDEST_FLOATS = 1 << 22
"""Bounds the largest tensor of a pass."""

Facts = dict[str, Any]


def family(
    baked: Baked, name: str, structure: Structure, add: Callable[[Baked, str, Structure], Facts]
) -> Facts:
    """What `add` says of the plans that it added, or the `problem` that stopped it."""
    try:
        return add(baked, name, structure)
    except (InputError, OutOfMemoryError) as error:
        return {"problem": str(error)}


def add_rungs(
    baked: Baked,
    name: str,
    inputs: Sequence[str],
    outputs_for: Callable[[int], Mapping[str, Value]],
    widest: int,
) -> Facts:
    """It gives the rungs, and how many floats each input and output has in a row."""
    rungs = []
    for rows in (rows for rows in RUNGS if rows == 1 or rows * widest <= WIDEST_FLOATS):
        outputs = outputs_for(rows)
        try:
            plan = compile_inference(list(outputs.values()), Target())
        except OutOfMemoryError:
            if rows == 1:
                raise
            break
        places = dict(zip(outputs, plan.outputs, strict=True))
        facts = {"buffer": ARENA, "rows": rows, "variables": plan.variables, "outputs": places}
        add_plan(baked, f"{name} {rows}", plan, facts)
        rungs.append(rows)
    one = outputs_for(1)
    sizes = {v.attributes["name"]: v.size for v in ancestry(one.values()) if v.op == "variable"}
    return {
        "rows": rungs,
        "inputs": {key: sizes[key] for key in inputs if key in sizes},
        "outputs": {key: value.size for key, value in one.items()},
    }


def add_named(baked: Baked, name: str, structure: Structure) -> Facts:
    """Every output of an imported model, from its inputs by name."""
    assert isinstance(structure.source, Program)
    values = ancestry(structure.outputs_for(1).values())
    splits = _has_rows_first(structure)
    widest = max(value.size for value in values if value.inputs or value in values[-1:])
    names = [port.name for port in structure.real_inputs]
    return add_rungs(baked, name, names, structure.outputs_for, widest if splits else 1 << 31) | {
        "splits": splits,
        "types": {port.name: port.dtype.name for port in structure.outputs},
        "names": [port.name for port in structure.inputs],
        "echoes": structure.source.echoes,
    }


def _has_rows_first(structure: Structure) -> bool:
    """Whether a batch can be padded or cut up: rows are independent, and lead in every tensor."""
    shapes = [port.shape or () for port in structure.real_inputs]
    if not all(shape and isinstance(shape[0], str) for shape in shapes):
        return False
    counts = 3, 7
    try:
        few, many = (list(structure.outputs_for(count).values()) for count in counts)
    except InputError:
        return False
    return row_axes(few, many, counts) == [0] * len(few)
