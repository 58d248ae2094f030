"""How a policy is laid out in a `.kpmodel` file."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kpcore.compiler.rl.design import Design, parameter_count
from kpcore.compiler.rl.encoders import BODY, Body
from kpcore.compiler.rl.heads import MAX_AGENT_VALUE
from kpcore.errors import InputError
from kpcore.graph.stored import Graph
from kpcore.graph.value import Array, variable
from kpcore.modelfile import ModelFile, reading
from kpcore.nn import storage
from kpcore.nn.checks import as_list, as_shape, as_whole
from kpcore.nn.network import Network
from kpcore.onnx.operators.limits import require_size
from kpcore.rl.spaces import Spaces
from kpcore.rl.state import State

KIND = "policy"
WIDEST_SPREAD = 50
NOTES = ("masked", "scene")
"""Keys of the description that are handed on as they are."""


def design_for(spaces: Spaces, hidden: object, memory: object, body: Body | None) -> Design:
    widths = () if as_list(hidden) == [] else as_shape("hidden", hidden)
    design = Design(spaces.parts, spaces.heads, widths, as_whole("memory", memory), body)
    if design.vector_body and math.prod(design.vector_body.input_shape) != design.vector:
        shapes = [image.shape for image in design.images] + [(design.vector,)] * bool(design.vector)
        raise InputError(
            f"The body takes rows of shape {design.vector_body.input_shape}. Give it the shape of "
            f"an image, or of the other observations with each choice one-hot: one of {shapes}."
        )
    require_size([parameter_count(design)], "The policy's list of weights")
    return design


def body_of(network: Network) -> Body:
    rows = network.structure.rows
    if rows.lookups or not network.features.is_plain:
        raise InputError(
            "A body is given standardised numbers, so it cannot begin with an embedding or have "
            "named features. Declare a category as a choice among the observations instead."
        )
    used = {name for node in rows.graph.nodes for name in node.inputs}
    shapes = {name: data.shape for name, data in network.weights.items() if name in used}
    return Body(rows.graph, rows.constants, shapes, math.prod(rows.output_shape))


def play_graph(state: State, masked: bool = False) -> tuple[Graph, dict[str, Array]]:
    """From "x", and any memory and mask, to the likeliest actions and any next memory.

    It comes with all its tensors. The mask is an input only if `masked`, and is 1 where allowed.
    """
    design, tensors = state.design, state.tensors
    widths = {"x": design.inputs, "memory": design.memory, "mask": design.choices * masked}
    given = {name: variable(name, (1, width)) for name, width in widths.items() if width}
    values = {name: variable(name, data.shape) for name, data in tensors.items()}
    mask = {"forbidden": 1.0 - given["mask"]} if "mask" in given else {}
    ports = design.decide(values, given | mask)
    outputs = [ports[name] for name in ("actions", "next_memory") if name in ports]
    graph, constants = Graph.of(list(given.values()), outputs)
    return graph, constants | tensors


def to_file(spaces: Spaces, state: State, notes: Mapping[str, Any]) -> ModelFile:
    design, (graph, tensors) = state.design, play_graph(state)
    model = {
        "kind": KIND,
        **spaces.to_json(),
        "hidden": design.hidden,
        "parameters": list(design.parameters),
        "statistics": list(design.statistics),
        **notes,
    }
    if design.memory:
        model["memory"] = design.memory
    if body := design.body:
        model["body"] = {"graph": body.graph.to_json(), "parameters": list(body.shapes)}
        tensors |= {BODY + name: data for name, data in body.constants.items()}
    return ModelFile(graph.to_json(), model, tensors)


def from_file(file: ModelFile, name: str) -> tuple[Spaces, State, dict[str, Any]]:
    with reading(name):
        spaces, about = Spaces.from_json(file.model), file.model
        body = _stored_body(about["body"], file.tensors, name) if "body" in about else None
        design = design_for(spaces, about["hidden"], about.get("memory", 0), body)
        parameters = design.parameters
        for key, shape in design.tensors.items():
            tensor = file.tensors[key]
            if tensor.shape != shape or tensor.dtype != np.float32 or not np.isfinite(tensor).all():
                raise ValueError(f"{key} is not a finite float32 tensor of shape {shape}")
            if key.endswith((".count", ".variance", ".scale")) and key not in parameters:
                if (tensor < 0).any():
                    raise ValueError(f"{key} is negative")
            # Beyond these, an action could come out as NaN.
            elif key in parameters and (
                tensor.max() > (WIDEST_SPREAD if key == "spread" else MAX_AGENT_VALUE)
                or tensor.min() < -MAX_AGENT_VALUE
            ):
                raise ValueError(f"{key} holds a number far too large")
        notes = {key: about[key] for key in NOTES if key in about}
        return spaces, State.of(design, file.tensors), notes


def _stored_body(about: Mapping[str, Any], tensors: Mapping[str, Array], name: str) -> Body:
    own = {key.removeprefix(BODY): data for key, data in tensors.items() if key.startswith(BODY)}
    file = ModelFile(about["graph"], {"parameters": about["parameters"], "layers": []}, own)
    return body_of(storage.from_file(file, name))
