"""How a network is laid out in a `.kpmodel` file."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kpcore.data.features import Features
from kpcore.graph.stored import Graph
from kpcore.graph.value import Array
from kpcore.modelfile import ModelFile, reading
from kpcore.nn.network import (
    COMPRESSED_TYPES,
    INPUT,
    STATISTICS,
    Compressed,
    LayerInfo,
    Network,
    Structure,
)
from kpcore.onnx.operators.parsing import check_program, program_from_json
from kpcore.onnx.operators.program import DIALECT, Program
from kpcore.onnx.operators.rows import try_out
from kpcore.onnx.operators.tensor import HALF, TYPES

KIND = "network"
MEANINGS = ("", "logits", "binary_logits", "probabilities", "numbers")


def to_file(network: Network, labels: Sequence[str] = ()) -> ModelFile:
    structure = network.structure
    model: dict[str, object] = {
        "kind": KIND,
        "parameters": list(structure.parameters),
        "layers": [layer._asdict() for layer in structure.layers],
        "labels": list(labels),
    }
    if structure.compressed:
        model["compressed"] = list(structure.compressed)
    if network.samples is not None:
        model["samples"] = network.samples
    if network.meaning:
        model["meaning"] = network.meaning
    if not network.features.is_plain:
        model["features"] = network.features.to_json()
    return ModelFile(structure.source.to_json(), model, {**structure.constants, **network.weights})


def from_file(file: ModelFile, name: str) -> Network:
    with reading(name):
        layers = tuple(
            LayerInfo(str(item["name"]), str(item["description"]), tuple(item["shape"]))
            for item in file.model["layers"]
        )
        network = (_imported if "dialect" in file.graph else _made_of_layers)(file, layers)
        samples, meaning = file.model.get("samples"), file.model.get("meaning", "")
        if meaning not in MEANINGS or not (
            samples is None or (type(samples) is int and samples >= 0)
        ):
            raise ValueError("its training is described wrongly")
        if "features" in file.model:
            shape = network.structure.input_shape
            features = Features.from_json(file.model["features"], math.prod(shape))
            if features.names and len(shape) != 1:
                raise ValueError("it has named features, but its input is not flat")
            network = replace(network, features=features)
        return replace(network, samples=samples, meaning=meaning)


def _made_of_layers(file: ModelFile, layers: tuple[LayerInfo, ...]) -> Network:
    if "compressed" in file.model:
        raise ValueError("only an imported model can have compressed tensors")
    graph = Graph.from_json(file.graph)
    used = {source for node in graph.nodes for source in node.inputs}
    tensors = {key: _sound(key, data) for key, data in file.tensors.items() if key in used}
    weights = {key: tensors.pop(key) for key in file.model["parameters"]}
    shapes = {key: tensor.shape for key, tensor in weights.items()}
    return Network(Structure.of(graph, tensors, shapes, layers), weights)


def _imported(file: ModelFile, layers: tuple[LayerInfo, ...]) -> Network:
    if file.graph["dialect"] != DIALECT:
        raise ValueError(f"its graph is in the dialect {file.graph['dialect']!r:.40}")
    program = program_from_json(file.graph)
    used = {name for step in program.steps for name in step.needs}
    used |= {port.name for port in program.outputs}
    tensors = {key: tensor for key, tensor in file.tensors.items() if key in used}
    check_program(program, tensors)
    if any(tensor.dtype not in TYPES.values() for tensor in tensors.values()):
        raise ValueError("a tensor is of an unknown type")
    weights = {key: _sound(key, tensors.pop(key)) for key in file.model["parameters"]}
    shapes = {key: tensor.shape for key, tensor in weights.items()}
    listed = file.model.get("compressed", ())
    packed = {key: _sound_codes(key, tensors.pop(key), program) for key in listed}
    compressed = {key: Compressed(data.shape, data.dtype) for key, data in packed.items()}
    structure = Structure(program, tensors, shapes, layers, compressed)
    try_out(program, structure.tensors())
    return Network(structure, weights | packed)


def _sound(name: str, tensor: Array) -> Array:
    if tensor.dtype != np.float32 or not (tensor.size and np.isfinite(tensor).all()):
        raise ValueError(f"{name} is not a finite float32 tensor")
    if name == INPUT:
        raise ValueError(f"a tensor has the input's name, {name}")
    return tensor


def _sound_codes(name: str, tensor: Array, program: Program) -> Array:
    fits = tensor.dtype in COMPRESSED_TYPES and (tensor.dtype == HALF) == (name in program.halves)
    if not (fits and tensor.ndim and tensor.size) or name in (INPUT, *STATISTICS, *program.scalars):
        raise ValueError(f"{name} cannot be a compressed tensor")
    if tensor.dtype.kind == "f" and not np.isfinite(tensor).all():
        raise ValueError(f"{name} is not finite")
    return tensor
