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
from kpcore.graph.value import OPERATORS, Array, apply, variable

OBSERVATION = Bounds.within("observation", MAX_AGENT_VALUE)


def compile_acting(design: Design, rows: int, target: Target) -> Plan:
    """Write the policy and the observations "x", run "act", and read "actions" and "records".

    "explore" is 1 to sample, or 0 for the likeliest actions. The draws follow from "key", which the
    host changes for each decision, and from "pass", which counts the passes over a large batch.
    """
    tensors = {name: variable(TENSOR + name, shape) for name, shape in design.tensors.items()}
    x = variable("x", (rows, design.inputs))
    key = apply("noise", variable("key", (1,)), variable("pass", (1,)))
    actions, records = design.decide(
        tensors, x, apply("noise", key, _positions(design, rows)), variable("explore", (1,))
    )
    faults = checks.by_row(checks.outside(x, *OBSERVATION[1:]))
    ports = {"actions": actions, "records": records, "faults": faults}
    return compile_programs({"act": ports}, target, {"x": OBSERVATION})


def draws(design: Design, key: Array, rows: int) -> Array:
    """The random numbers that the plan's first pass draws, worked out in numpy."""
    noise = OPERATORS["noise"].reference
    return noise(noise(key, np.zeros(1)), _positions(design, rows))


def _positions(design: Design, rows: int) -> Array:
    return np.arange(rows * design.uniforms).reshape(rows, -1)
