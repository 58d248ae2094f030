"""Turns an ONNX file into a network, or says all that stands in the way."""

from __future__ import annotations

import graphlib
import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, ValueInfoProto

from kpcore.errors import InputError, ModelFileError
from kpcore.graph.value import Array
from kpcore.modelfile import name_of, read_content
from kpcore.nn.network import Network
from kpcore.nn.storage import MEANINGS
from kpcore.onnx.assembly import assemble
from kpcore.onnx.classifiers import STRINGS, gives_probabilities, without_dictionaries
from kpcore.onnx.functions import DEFAULT_DOMAINS, expanded, opset_of
from kpcore.onnx.initializers import TensorReader, type_name
from kpcore.onnx.nibbles import without_nibbles
from kpcore.onnx.operators.limits import DEEPEST_LOOP, require_count
from kpcore.onnx.operators.parsing import check_program
from kpcore.onnx.operators.program import TYPE_ATTRIBUTES, Body, Port, Program, Step, behind
from kpcore.onnx.operators.table import (
    CONVERTERS,
    NEWEST_OPSET,
    OLDEST_OPSET,
    TABLES,
    domain_and_name,
)
from kpcore.onnx.operators.tabular import DOMAIN
from kpcore.onnx.operators.tensor import FLOAT, INDEX, TYPES, is_exact
from kpcore.onnx.operators.trees import MODES
from kpcore.onnx.upgrading import upgraded

_RESERVED = re.compile(
    r"x|[%@].*|constant\d+|(input|target)\.(mean|scale)|trainer\..*|__metadata__"
)
"""Names that a model file, or the graph of its rows, gives to tensors of its own."""
_LITERALS = {"value_float": FLOAT, "value_floats": FLOAT, "value_int": INDEX, "value_ints": INDEX}
READ_ATTRIBUTES = {
    "Constant": ("value", *_LITERALS),
    "ConstantOfShape": ("value",),
    "If": ("then_branch", "else_branch"),
    f"{DOMAIN}.ZipMap": (STRINGS, "classlabels_int64s"),
    f"{DOMAIN}.LinearClassifier": (STRINGS,),
    f"{DOMAIN}.SVMClassifier": (STRINGS,),
    f"{DOMAIN}.TreeEnsembleClassifier": (STRINGS, "nodes_hitrates"),
    f"{DOMAIN}.TreeEnsembleRegressor": ("nodes_hitrates",),
}
"""The attributes that become tensors and steps here, and so never reach a converter."""

_When = tuple[tuple[str, bool], ...]


def read(source: str | os.PathLike[str] | BinaryIO) -> Network:
    content, name = read_content(source, "model"), name_of(source)
    if content[8:10] == b'{"':
        raise ModelFileError(f"{name} is safetensors, not ONNX. kpcore.load opens a .kpmodel.")
    try:
        model = ModelProto.FromString(content)
    except DecodeError as error:
        raise _unreadable(name, "it is cut short, or is another kind of file") from error
    path = getattr(source, "name", None) if hasattr(source, "read") else source
    return translate(
        model, name, Path(path).parent if isinstance(path, str | os.PathLike) else None
    )


def translate(model: ModelProto, name: str, folder: Path | None) -> Network:
    """`folder` holds any external weights."""
    # The opsets come last in a file, so one that is cut between two fields lacks them.
    if not (model.HasField("graph") and model.opset_import):
        raise _unreadable(name, "it is cut short, or is another kind of file")
    try:
        model, labels = without_dictionaries(upgraded(model))
        model = without_nibbles(expanded(model), TensorReader(folder))
        reader = _Reader(model, TensorReader(folder))
        program = reader.program(model.graph)
        if not reader.problems:
            check_program(program, reader.tensors)
            network = assemble(program, reader.tensors, reader.initializers)
            # kpcore's own exports say what their outputs mean.
            said = {item.value for item in model.metadata_props if item.key == "meaning"}
            meaning = next(iter(said.intersection(MEANINGS)), "")
            if labels is not None and gives_probabilities(network):
                meaning = "probabilities"
            return replace(network, meaning=meaning, imported_labels=labels or ())
    except InputError as error:
        raise ModelFileError(f"{name} cannot be loaded. {error}") from error
    except (ValueError, TypeError, RecursionError) as error:
        raise _unreadable(name, str(error).rstrip(".")) from error
    raise ModelFileError(
        f"{name} uses what kpcore does not support: {'; '.join(reader.problems)}. "
        "docs/onnx-operators.md lists what it does."
    )


def _unreadable(name: str, cause: str) -> ModelFileError:
    return ModelFileError(f"{name} is not a sound ONNX model: {cause}. Export or fetch it again.")


class _Reader:
    def __init__(self, model: ModelProto, weights: TensorReader) -> None:
        self.problems: dict[str, None] = {}
        self.tensors: dict[str, Array] = {}
        self.initializers: set[str] = set()
        self._opset, self._weights = opset_of(model), weights
        self._opsets = {item.domain: item.version for item in model.opset_import}
        self._steps: list[Step] = []
        self._serials = itertools.count(1)
        self._depth = 0

    def program(self, graph: GraphProto) -> Program:
        given = {item.name for item in graph.initializer}
        inputs = tuple(self._port(item) for item in graph.input if item.name not in given)
        outputs = tuple(map(self._port, graph.output))
        names = {name: f"{name}_" for name in _constants_of(graph) if _RESERVED.fullmatch(name)}
        self._add_graph(graph, names, ())
        for port in outputs:
            if port.name in names:
                self._steps.append(Step("Identity", 1, (names[port.name],), (port.name,)))
        return Program(inputs, tuple(_ordered(self._steps)), outputs)

    def _port(self, info: ValueInfoProto, needs_type: bool = True) -> Port:
        kind, declared = info.type.WhichOneof("value"), info.type.tensor_type
        if kind is None or (kind == "tensor_type" and not declared.elem_type):
            if not needs_type:
                return Port(_text(info.name), FLOAT, None)
            self.problems[f"{_text(info.name)!r} without a declared type"] = None
        elif kind != "tensor_type":
            self.problems[f"type {kind.removesuffix('_type')}"] = None
        elif declared.elem_type not in TYPES:
            self.problems[f"type {type_name(declared.elem_type)}"] = None
        shape = tuple(
            length.dim_value
            if length.HasField("dim_value") and length.dim_value >= 0
            else _text(length.dim_param) or (f"{_text(info.name)}_{axis}" if axis else "batch")
            for axis, length in enumerate(declared.shape.dim)
        )
        dtype = TYPES.get(declared.elem_type, FLOAT)
        return Port(_text(info.name), dtype, shape if declared.HasField("shape") else None)

    def _add_graph(self, graph: GraphProto, names: Mapping[str, str], when: _When) -> None:
        if graph.sparse_initializer:
            self.problems["type sparse_tensor"] = None
        for tensor in graph.initializer:
            name = names.get(tensor.name, _text(tensor.name))
            self._add_tensor(name, tensor)
            self.initializers.add(name)
        for node in graph.node:
            self._add_node(node, names, when)

    def _add_tensor(self, name: str, tensor: onnx.TensorProto) -> None:
        if name in self.tensors:
            raise ValueError(f"{name!r} is given twice")
        if tensor.data_type in TYPES:
            self.tensors[name] = self._weights.read(tensor, name)
        else:
            self.problems[f"type {type_name(tensor.data_type)}"] = None

    def _add_node(self, node: NodeProto, names: Mapping[str, str], when: _When) -> None:
        inputs, outputs = (
            [names.get(name, _text(name)) for name in side] for side in (node.input, node.output)
        )
        op, attributes = _text(node.op_type), dict[str, Any]()
        if node.domain not in DEFAULT_DOMAINS:
            op = f"{_text(node.domain)}.{op}"
            if op not in CONVERTERS:
                self.problems[f"operator {op}"] = None
                return
        found = {_text(item.name): item for item in node.attribute}
        if op == "Constant":
            if len(outputs) != 1 or len(found) != 1:
                raise ValueError("a Constant node does not have one value and one output")
            self._add_constant(outputs[0], node.attribute[0])
            return
        if op == "ConstantOfShape" and "value" in found:
            inputs.append(f"%value{next(self._serials)}")
            self._add_tensor(inputs[-1], found.pop("value").t)
        if op == "If" and len(inputs) == 1 and found.keys() == set(READ_ATTRIBUTES[op]):
            for key, truth in zip(READ_ATTRIBUTES[op], (True, False), strict=True):
                inputs += self._add_branch(found.pop(key).g, names, (*when, (inputs[0], truth)))
        if "body" in found and found["body"].HasField("g"):
            attributes["body"] = body = self._body(found.pop("body").g, names)
            inputs += [""] * (2 - len(inputs) if op == "Loop" else 0) + list(body.captured)
        if node.domain == DOMAIN:
            found.pop("nodes_hitrates", None)  # Only a hint for speed.
            tables = {
                key: self._add_table(found.pop(key)) for key in list(found) if _is_table(found[key])
            }
            attributes[TABLES] = tuple(key for key, name in tables.items() if name)
            inputs += filter(None, tables.values())
        for key, item in found.items():
            attributes[key] = _value(item)
            if key in TYPE_ATTRIBUTES and item.i and item.i not in TYPES:
                self.problems[f"type {type_name(item.i)}"] = None
        sides = tuple(inputs), tuple(outputs)
        step = Step(op, self._version(op), *sides, attributes, _text(node.name), when)
        self.problems.update(dict.fromkeys(step.problems()))
        if op == "Dropout" and any(inputs[2:]) and np.any(self.tensors.get(inputs[2], True)):
            self.problems["Dropout in training mode"] = None
        self._steps.append(step)

    def _add_table(self, attribute: AttributeProto) -> str:
        """The name of the tensor that it becomes, or none if it is empty."""
        if attribute.floats:
            table = np.array(attribute.floats, FLOAT)
        elif attribute.ints:
            table = np.array(attribute.ints, INDEX)
            if attribute.name.startswith(("nodes_", "class_", "target_")) and is_exact(table):
                table = table.astype(np.int32)
        elif attribute.strings:
            codes = {mode.encode(): code for code, mode in enumerate(MODES)}
            table = np.array([codes.get(mode, -1) for mode in attribute.strings], np.int8)
        else:
            return ""
        self.tensors[name := f"%table{next(self._serials)}"] = table
        return name

    def _add_constant(self, name: str, attribute: AttributeProto) -> None:
        if attribute.name == "value":
            self._add_tensor(name, attribute.t)
        elif attribute.name in _LITERALS:
            self.tensors[name] = np.array(_value(attribute), _LITERALS[attribute.name])
        else:
            self.problems[f"attribute {attribute.name} of Constant"] = None

    def _add_branch(self, graph: GraphProto, outer: Mapping[str, str], when: _When) -> list[str]:
        """Lay it out in the main graph, under names of its own, and give those of its results."""
        names = self._scope(graph, outer, "branch")
        self._add_graph(graph, names, when)
        return [names.get(item.name, item.name) for item in graph.output]

    def _body(self, graph: GraphProto, outer: Mapping[str, str]) -> Body:
        """Its constants join the model's tensors, and it captures them like any outer value."""
        require_count(self._depth + 1, "loops within each other", DEEPEST_LOOP)
        names, around = self._scope(graph, outer, "body"), self._steps
        self._steps, self._depth = [], self._depth + 1
        self._add_graph(graph, names, ())
        steps, self._steps, self._depth = _ordered(self._steps), around, self._depth - 1
        given = {item.name for item in graph.initializer}
        inputs = tuple(names.get(item.name, "") for item in graph.input if item.name not in given)
        ports = (self._port(item, needs_type=False) for item in graph.output)
        outputs = tuple(port._replace(name=names.get(port.name, port.name)) for port in ports)
        results = [port.name for port in outputs]
        kept = behind(results, steps)
        own = {*inputs, *(name for step in kept for name in step.outputs)}
        read = dict.fromkeys([*(name for step in kept for name in step.needs), *results])
        return Body(inputs, tuple(name for name in read if name not in own), kept, outputs)

    def _scope(self, graph: GraphProto, outer: Mapping[str, str], kind: str) -> dict[str, str]:
        """The names in a subgraph. Its own get a prefix, since another may use them too."""
        own = [*_constants_of(graph), *(item.name for item in graph.input)]
        own += (name for node in graph.node for name in node.output)
        prefix = f"%{kind}{next(self._serials)}/"
        return {**outer, **{name: prefix + name for name in own if name}}

    def _version(self, op: str) -> int:
        """An opset outside the range will do for an operator that is the same within it."""
        domain, _ = domain_and_name(op)
        if domain or (op in CONVERTERS and not onnx.defs.has(op)):
            return int(self._opsets.get(domain, 1)) if domain else 1
        try:
            version = onnx.defs.get_schema(op, self._opset).since_version
            nearest = min(max(self._opset, OLDEST_OPSET), NEWEST_OPSET)
            same = version == onnx.defs.get_schema(op, nearest).since_version
        except onnx.defs.SchemaError:
            self.problems[f"operator {op}"] = None
            return 0
        if not same or self._opset > max(onnx.defs.onnx_opset_version(), NEWEST_OPSET):
            known = f"kpcore reads {OLDEST_OPSET} to {NEWEST_OPSET}"
            self.problems[f"opset {self._opset} ({known})"] = None
        return version


def _constants_of(graph: GraphProto) -> Iterator[str]:
    yield from (_text(tensor.name) for tensor in graph.initializer)
    nodes = (node for node in graph.node if node.op_type == "Constant")
    yield from (_text(name) for node in nodes for name in node.output)


def _is_table(attribute: AttributeProto) -> bool:
    numbers = attribute.type in (AttributeProto.FLOATS, AttributeProto.INTS)
    return numbers or attribute.name == "nodes_modes"


def _text(name: str | bytes) -> str:
    """protobuf hands over bytes for a string that is not UTF-8."""
    return name if isinstance(name, str) else name.decode()


def _value(attribute: AttributeProto) -> Any:
    def plain(item: Any) -> Any:
        if isinstance(item, list):
            return tuple(map(plain, item))
        if isinstance(item, int | float):
            return item
        return item.decode() if isinstance(item, bytes) else type(item).__name__

    return plain(onnx.helper.get_attribute_value(attribute))


def _ordered(steps: Sequence[Step]) -> list[Step]:
    """Each after those that it needs. Files are meant to be in that order, but not all are."""
    makers = {name: index for index, step in enumerate(steps) for name in step.outputs if name}
    needs = {
        index: [makers[name] for name in step.needs if name in makers]
        for index, step in enumerate(steps)
    }
    if all(earlier < index for index, own in needs.items() for earlier in own):
        return list(steps)
    try:
        return [steps[index] for index in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        loop = ", then ".join(str(steps[index]) for index in error.args[1][:8])
        raise ValueError(f"its graph has a cycle: {loop}") from error
