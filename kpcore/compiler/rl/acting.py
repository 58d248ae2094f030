"""The plan that decides for a batch of agents."""

from __future__ import annotations

import numpy as np

from kpcore.compiler.format import Plan
from kpcore.compiler.network.inference import compile_programs
from kpcore.compiler.ports import TENSOR, Bounds
from kpcore.compiler.rl.design import Design
from kpcore.compiler.rl.heads import MAX_AGENT_VALUE
from kpcore.compiler.target import Target
from kpcore.graph import checks
from kpcore.graph.value import OPERATORS, Array, Value, apply, variable

OBSERVATION = Bounds.within("observation", MAX_AGENT_VALUE)


def programs(design: Design, rows: int) -> dict[str, dict[str, Value]]:
    """What each program writes to each port, from the policy and the design's `row_inputs`.

    "act" gives "actions", and where the design has them "probabilities" and "next_memory".
    "explore" gives "records" too. With images, "store" gives observations as a record has them.

    "temperature" is 0 for the likeliest actions, and must be 1 for records. The draws follow from
    "key", which the host changes for each decision, and from "pass", which counts the passes over
    a large batch.
    """
    tensors = {name: variable(TENSOR + name, shape) for name, shape in design.tensors.items()}
    given = {name: variable(name, (rows, width)) for name, width in design.row_inputs.items()}
    key = apply("noise", variable("key", (1,)), variable("pass", (1,)))
    given["uniform"] = apply("noise", key, _positions(design, rows))
    ports = design.decide(tensors, given, variable("temperature", (1,)))
    found = {"act": {name: ports[name] for name in ports if name != "records"}, "explore": ports}
    return found | ({"store": {"stored": design.stored(given["x"])}} if design.images else {})


def compile_acting(design: Design, rows: int, target: Target) -> Plan:
    """Each of the `programs` also marks the rows with an unusable observation, in "faults"."""
    x = variable("x", (rows, design.inputs))
    faults = {"faults": checks.by_row(checks.outside(x, *OBSERVATION[1:]))}
    checked = {name: ports | faults for name, ports in programs(design, rows).items()}
    return compile_programs(checked, target, dict.fromkeys(design.row_inputs) | {"x": OBSERVATION})


def draws(design: Design, key: Array, rows: int) -> Array:
    """The random numbers that the plan's first pass draws, worked out in numpy."""
    noise = OPERATORS["noise"].reference
    return noise(noise(key, np.zeros(1)), _positions(design, rows))


def _positions(design: Design, rows: int) -> Array:
    return np.arange(rows * design.uniforms, dtype=np.float32).reshape(rows, -1)
