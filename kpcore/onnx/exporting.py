"""Finds the program of each kind of model."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol, runtime_checkable

from kpcore.data.features import Features
from kpcore.errors import InputError
from kpcore.graph.stored import Graph
from kpcore.graph.value import Array
from kpcore.linear.estimator import LogisticRegression
from kpcore.nn.model import Model
from kpcore.nn.network import INPUT, OUTPUT
from kpcore.onnx.compression import with_onnx_nodes
from kpcore.onnx.operators.program import Port, Program, Step
from kpcore.onnx.operators.tensor import FLOAT
from kpcore.onnx.translation import OPSET, from_graph, from_logistic, with_limits
from kpcore.onnx.writing import written


@runtime_checkable
class Acting(Protocol):
    """A policy. It is written with the names of godot_rl_agents, and its mask with Unity's."""

    @property
    def observations(self) -> Mapping[str, object]: ...

    @property
    def actions(self) -> Mapping[str, object]: ...

    def _play_graph(self) -> tuple[Graph, dict[str, Array]]:
        """From "x", and any "memory" and "mask", to the likeliest actions and any next memory."""


def exported(model: object, input_name: str | None, output_name: str | None) -> bytes:
    for name in (input_name, output_name):
        if name is not None and not (isinstance(name, str) and name):
            raise InputError(f"A name is {name!r:.80}; use a string that is not empty.")
    if isinstance(model, LogisticRegression):
        trained = model._fitted()
        made = from_logistic(trained, input_name or INPUT, output_name or "probabilities")
        facts = {"classes": json.dumps(trained.classes.tolist())}
        return written(*with_limits(*made, trained.features), facts | _named(trained.features))
    if isinstance(model, Acting):
        return _policy(model, input_name or "obs", output_name or "output")
    if not isinstance(model, Model):
        raise InputError(f"model is {model!r:.80}; give a network, a policy or a logistic model.")
    network = with_onnx_nodes(model._network)
    source, tensors = network.structure.source, {**network.structure.constants, **network.weights}
    facts = {"labels": json.dumps(model.labels)} if model.labels else {}
    if isinstance(source, Graph):
        names = [input_name or INPUT], [output_name or OUTPUT]
        source, tensors = from_graph(source, tensors, *names)
    elif input_name or output_name:
        raise InputError("An imported model keeps its own names. Leave the names out.")
    source, tensors = with_limits(source, tensors, network.features)
    facts |= _named(network.features) | ({"meaning": network.meaning} if network.meaning else {})
    return written(source, tensors, facts)


def _policy(policy: Acting, input_name: str, output_name: str) -> bytes:
    graph, tensors = policy._play_graph()
    names = {"x": input_name, "memory": "state_ins", "mask": "action_masks"}
    outputs = [output_name, "state_outs"][: len(graph.outputs)]
    program, tensors = from_graph(graph, tensors, [names[name] for name in graph.inputs], outputs)
    facts = {
        key: json.dumps({n: own if isinstance(own, int) else str(own) for n, own in space.items()})
        for key, space in (("observations", policy.observations), ("actions", policy.actions))
    }
    return written(program if "memory" in graph.inputs else _with_state(program), tensors, facts)


def _named(features: Features) -> dict[str, str]:
    """ONNX takes numbers alone, so the file says how they follow from the columns."""
    if not features.names:
        return {}
    return {"features": json.dumps({"names": features.names, "fills": features.fills})}


def _with_state(program: Program) -> Program:
    """godot_rl_agents gives every policy a state, whether it uses one or not."""
    given, returned = (Port(name, FLOAT, ("batch",)) for name in ("state_ins", "state_outs"))
    echo = Step("Identity", OPSET, (given.name,), (returned.name,))
    return replace(
        program,
        inputs=(*program.inputs, given),
        steps=(*program.steps, echo),
        outputs=(*program.outputs, returned),
    )
