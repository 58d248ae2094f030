"""How a network is laid out in a `.kpmodel` file."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from kpcore.graph.stored import Graph
from kpcore.modelfile import ModelFile, damaged
from kpcore.nn.network import INPUT, LayerInfo, Network, Structure

KIND = "network"


def to_file(network: Network, labels: Sequence[str] = ()) -> ModelFile:
    structure = network.structure
    model = {
        "kind": KIND,
        "parameters": list(structure.parameters),
        "layers": [layer._asdict() for layer in structure.layers],
        "labels": list(labels),
    }
    return ModelFile(structure.graph.to_json(), model, {**structure.constants, **network.weights})


def from_file(file: ModelFile, name: str) -> Network:
    with reading(name):
        graph = Graph.from_json(file.graph)
        used = {source for node in graph.nodes for source in node.inputs}
        tensors = {key: tensor for key, tensor in file.tensors.items() if key in used}
        for key, tensor in tensors.items():
            sound = tensor.dtype == np.float32 and tensor.size and np.isfinite(tensor).all()
            if not sound or key == INPUT:
                raise ValueError(f"{key} is not a finite float32 tensor")
        weights = {key: tensors.pop(key) for key in file.model["parameters"]}
        layers = tuple(
            LayerInfo(str(item["name"]), str(item["description"]), tuple(item["shape"]))
            for item in file.model["layers"]
        )
        shapes = {key: tensor.shape for key, tensor in weights.items()}
        return Network(Structure.of(graph, tensors, shapes, layers), weights)


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Whatever goes wrong in making sense of a file is that file's fault."""
    try:
        yield
    except KeyError as error:
        raise damaged(name, f"it lacks {error}") from error
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise damaged(name, str(error).rstrip(".")) from error
