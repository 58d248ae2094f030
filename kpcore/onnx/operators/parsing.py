"""Reads a `Program` from a model file's JSON, and checks one that came from any file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from kpcore.onnx.operators.limits import DEEPEST_LOOP, MOST_NODES, require_count, require_size
from kpcore.onnx.operators.program import Body, Port, Program, Step, every_step
from kpcore.onnx.operators.table import parameters_of
from kpcore.onnx.operators.tensor import TYPES

_UNWRITABLE = ("inf", "-inf", "nan")


def program_from_json(data: Mapping[str, Any]) -> Program:
    steps = tuple(_step(node, 0) for node in data["nodes"])
    inputs, outputs = (tuple(map(_port, data[key])) for key in ("inputs", "outputs"))
    program = Program(inputs, steps, outputs, _names(data["scalars"]), _names(data["halves"]))
    return program.bounded(data.get("max_lengths", {}))


def check_program(program: Program, tensors: Iterable[str]) -> None:
    """Raise a ValueError unless the steps are known and follow from each other."""
    require_count(sum(1 for _ in every_step(program.steps)), "nodes", MOST_NODES)
    _check([*tensors, *(port.name for port in program.inputs)], program.steps, program.outputs)
    for port in program.inputs + program.outputs:
        require_size([n for n in port.shape or () if isinstance(n, int)], repr(port.name))


def _check(given: Iterable[str], steps: Iterable[Step], outputs: Sequence[Port]) -> None:
    counts = Counter(given)
    if twice := [name for name, count in counts.items() if count > 1]:
        raise ValueError(f"{twice[0]!r} is given twice")
    made = set(counts)
    for step in steps:
        if problem := next(step.problems(), None):
            raise ValueError(f"this kpcore does not have the {problem}")
        if missing := [name for name in step.needs if name not in made]:
            raise ValueError(f"{step} needs {missing[0]!r}, which nothing gives")
        if not any(step.outputs) or (step.op == "Identity" and not any(step.inputs)):
            raise ValueError(f"{step} lacks its input or its output")
        if again := made.intersection(step.outputs):
            raise ValueError(f"{min(again)!r} is given twice")
        if body := step.body:
            if len(step.inputs) != len(body.inputs) + len(body.captured):
                raise ValueError(f"{step} does not have one input for each of its body's")
            _check([*body.inputs, *body.captured], body.steps, body.outputs)
        elif "body" in parameters_of(step.op):
            raise ValueError(f"{step} lacks its body")
        made.update(filter(None, step.outputs))
    if missing := [port.name for port in outputs if port.name not in made]:
        raise ValueError(f"nothing gives the output {missing[0]!r}")
    if not outputs:
        raise ValueError("it has no outputs")


def _step(node: Mapping[str, Any], depth: int) -> Step:
    attributes = {key: _read(item) for key, item in dict(node["attributes"]).items()}
    if body := attributes.get("body"):
        require_count(depth + 1, "loops within each other", DEEPEST_LOOP)
        steps = tuple(_step(inner, depth + 1) for inner in body["nodes"])
        outputs = tuple(map(_port, body["outputs"]))
        attributes["body"] = Body(_names(body["inputs"]), _names(body["captured"]), steps, outputs)
    return Step(
        str(node["op"]),
        int(node["version"]),
        _names(node["inputs"]),
        _names(node["outputs"]),
        attributes,
        str(node["name"]),
        tuple((str(name), bool(truth)) for name, truth in node["when"]),
    )


def _names(items: Iterable[Any]) -> tuple[str, ...]:
    return tuple(map(str, items))


def _port(item: Mapping[str, Any]) -> Port:
    shape = None if item["shape"] is None else tuple(item["shape"])
    if not all(isinstance(n, str) or (type(n) is int and n >= 0) for n in shape or ()):
        raise ValueError(f"{item['name']} has the shape {shape}")
    if item["dtype"] not in [dtype.name for dtype in TYPES.values()]:
        raise ValueError(f"{item['name']} has the type {item['dtype']}")
    return Port(str(item["name"]), np.dtype(item["dtype"]), shape)


def _read(item: Any) -> Any:
    if isinstance(item, list):
        return tuple(map(_read, item))
    return float(item) if item in _UNWRITABLE else item
