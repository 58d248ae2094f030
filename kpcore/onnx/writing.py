"""Writes a program as an ONNX model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper

from kpcore.errors import InputError
from kpcore.graph.value import Array
from kpcore.onnx.operators.parsing import check_program
from kpcore.onnx.operators.program import Body, Port, Program, Step, behind, every_step
from kpcore.onnx.operators.table import TABLES, domain_and_name
from kpcore.onnx.operators.tensor import BOOL, HALF, INDEX
from kpcore.onnx.operators.trees import MODES
from kpcore.onnx.upgrading import UPGRADED_OPSET
from kpcore.version import __version__

MOST_BYTES = (1 << 31) - (1 << 24)
"""A protocol buffer holds 2 GiB, and the nodes need some of that."""


def written(program: Program, tensors: Mapping[str, Array], facts: Mapping[str, str]) -> bytes:
    arrays = dict(tensors)
    arrays |= {name: arrays[name].reshape(()) for name in program.scalars}
    with np.errstate(over="ignore"):
        arrays |= {name: arrays[name].astype(HALF) for name in program.halves}
    if (size := sum(data.nbytes for data in arrays.values())) > MOST_BYTES:
        raise InputError(f"The model has {size:,} bytes of weights. One ONNX file holds 2 GiB.")
    try:
        check_program(program, arrays)
    except ValueError as error:
        raise InputError(f"The model cannot be written: {error}. Choose other names.") from error
    graph = _graph("kpcore", program.steps, (), arrays)
    graph.input.extend(map(_described, program.inputs))
    graph.output.extend(map(_described, program.outputs))
    used = {port.name for port in program.outputs}
    for step in program.steps:
        hidden = len(step.attributes.get(TABLES, ())) + _has_filling(step)
        used.update(step.needs[: -hidden or None])
    graph.initializer.extend(numpy_helper.from_array(arrays[n], n) for n in arrays if n in used)
    # No operator changed between the newest of their versions and the opset that they came in.
    versions = {"": UPGRADED_OPSET}
    for step in every_step(program.steps):
        domain, _ = domain_and_name(step.op)
        versions[domain] = max(versions.get(domain, 1), step.version)
    opsets = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
    model: ModelProto = helper.make_model(
        graph, opset_imports=opsets, producer_name="kpcore", producer_version=__version__
    )
    model.ir_version = max(helper.find_min_ir_version_for(opsets, ignore_unknown=True), 4)
    helper.set_model_props(model, dict(facts))
    return bytes(model.SerializeToString())


def _described(port: Port) -> ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(port.dtype)
    return helper.make_tensor_value_info(port.name, kind, port.shape)


def _has_filling(step: Step) -> bool:
    return step.op == "ConstantOfShape" and len(step.inputs) == 2


def _graph(
    name: str,
    steps: Sequence[Step],
    when: tuple[tuple[str, bool], ...],
    arrays: Mapping[str, Array],
) -> GraphProto:
    """The steps that run under exactly these conditions."""
    nodes = [_node(step, steps, arrays) for step in steps if step.when == when]
    return helper.make_graph(nodes, name, [], [])


def _node(step: Step, steps: Sequence[Step], arrays: Mapping[str, Array]) -> NodeProto:
    """This undoes what the reader does to ConstantOfShape, to If, to tables and to a body."""
    inputs = step.inputs
    attributes = {key: value for key, value in step.attributes.items() if value != ()}
    if _has_filling(step):
        inputs, attributes["value"] = inputs[:1], numpy_helper.from_array(arrays[inputs[1]])
    if step.op == "If":
        count, inputs = len(step.outputs), inputs[:1]
        for key, truth, first in (("then_branch", True, 1), ("else_branch", False, 1 + count)):
            results = step.inputs[first : first + count]
            own = behind(results, steps)
            branch = attributes[key] = _graph(key, own, (*step.when, (inputs[0], truth)), arrays)
            for index, result in enumerate(results):
                name = f"{step.outputs[index]}/{key}"
                branch.node.append(helper.make_node("Identity", [result], [name]))
                branch.output.append(helper.make_empty_tensor_value_info(name))
    if tables := attributes.pop(TABLES, ()):
        inputs, names = inputs[: -len(tables)], inputs[-len(tables) :]
        attributes |= {key: arrays[name].tolist() for key, name in zip(tables, names, strict=True)}
        if "nodes_modes" in tables:
            attributes["nodes_modes"] = np.array(list(MODES))[attributes["nodes_modes"]].tolist()
    if body := step.body:
        inputs, attributes["body"] = inputs[: len(body.inputs)], _body(step, body, arrays)
    domain, op = domain_and_name(step.op)
    return helper.make_node(
        op, inputs, step.outputs, step.name or None, domain=domain or None, **attributes
    )


def _body(node: Step, body: Body, arrays: Mapping[str, Array]) -> GraphProto:
    """In ONNX it reads outer values by their own names, and computes each of its outputs."""
    outer = dict(zip(body.captured, node.inputs[len(body.inputs) :], strict=True))
    steps = [
        replace(
            step,
            inputs=tuple(outer.get(name, name) for name in step.inputs),
            when=tuple((outer.get(name, name), truth) for name, truth in step.when),
        )
        for step in body.steps
    ]
    graph = _graph("body", steps, (), arrays)
    types = (INDEX, BOOL) if node.op == "Loop" else ()
    ports = (Port(name, dtype, ()) for name, dtype in zip(body.inputs, types, strict=False))
    graph.input.extend(map(_described, ports))
    graph.input.extend(map(helper.make_empty_tensor_value_info, body.inputs[len(types) :]))
    for index, port in enumerate(body.outputs):
        name = f"{''.join(node.outputs)}/body{index}"
        graph.node.append(helper.make_node("Identity", [outer.get(port.name, port.name)], [name]))
        if port.shape is None:
            graph.output.append(helper.make_empty_tensor_value_info(name))
        else:
            graph.output.append(_described(port._replace(name=name)))
    return graph
