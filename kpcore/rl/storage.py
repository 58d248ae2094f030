"""How a policy is laid out in a `.kpmodel` file."""

from __future__ import annotations

import math

import numpy as np

from kpcore.compiler.rl.design import Design
from kpcore.compiler.rl.heads import MAX_AGENT_VALUE
from kpcore.graph.stored import Graph
from kpcore.graph.value import variable
from kpcore.modelfile import ModelFile
from kpcore.nn.checks import as_shape
from kpcore.nn.storage import reading
from kpcore.onnx.operators.limits import require_size
from kpcore.rl.spaces import Spaces
from kpcore.rl.state import State

KIND = "policy"
WIDEST_SPREAD = 50


def design_for(spaces: Spaces, hidden: object) -> Design:
    design = Design(spaces.inputs, spaces.heads, as_shape("hidden", hidden))
    require_size([sum(map(math.prod, design.parameters.values()))], "The policy's list of weights")
    return design


def to_file(spaces: Spaces, state: State) -> ModelFile:
    design, tensors = state.design, state.tensors
    x, values = (
        variable("x", (1, design.inputs)),
        {n: variable(n, t.shape) for n, t in tensors.items()},
    )
    graph, constants = Graph.of([x], [design.likeliest_actions(values, x)])
    model = {
        "kind": KIND,
        **spaces.to_json(),
        "hidden": design.hidden,
        "parameters": list(design.parameters),
        "statistics": list(design.statistics),
    }
    return ModelFile(graph.to_json(), model, constants | tensors)


def from_file(file: ModelFile, name: str) -> tuple[Spaces, State]:
    with reading(name):
        spaces = Spaces.from_json(file.model)
        design = design_for(spaces, file.model["hidden"])
        for key, shape in design.tensors.items():
            tensor = file.tensors[key]
            if tensor.shape != shape or tensor.dtype != np.float32 or not np.isfinite(tensor).all():
                raise ValueError(f"{key} is not a finite float32 tensor of shape {shape}")
            if key.endswith((".count", ".variance", ".scale")) and (tensor < 0).any():
                raise ValueError(f"{key} is negative")
            # Beyond these, an action could come out as NaN.
            most = WIDEST_SPREAD if key == "spread" else MAX_AGENT_VALUE
            if key in design.parameters and (
                tensor.max() > most or tensor.min() < -MAX_AGENT_VALUE
            ):
                raise ValueError(f"{key} holds a number far too large")
        return spaces, State.of(design, file.tensors)
