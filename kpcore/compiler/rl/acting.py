"""The plan that decides for a batch of agents."""

from __future__ import annotations

import numpy as np

from kpcore.compiler.network.kernels import ARENA
from kpcore.compiler.rl.design import Design
from kpcore.compiler.rl.layout import Layout, PolicyPlan
from kpcore.compiler.target import Target
from kpcore.graph.value import apply


def compile_acting(design: Design, rows: int, target: Target) -> PolicyPlan:
    """Write the policy and a "request", run "act", and read "actions" and "records".

    A request is a key that differs for each decision, 1 to sample or 0 for the likeliest actions,
    and up to `rows` observations.
    """
    layout = Layout(target)
    tensors = layout.vector("weights", design.parameters)
    tensors |= layout.vector("statistics", design.statistics)
    request = {"key": (1, 1), "explore": (1, 1), "observations": (rows, design.inputs)}
    key, explore, observations = layout.vector("request", request).values()
    uniform = apply("noise", key, np.arange(rows * design.uniforms).reshape(rows, -1))
    actions, records = design.decide(tensors, observations, uniform, explore)
    layout.tensor("actions", *actions.shape)
    layout.tensor("records", *records.shape)
    arena, views = layout.arena, layout.views
    launches = arena.lower([(actions, views["actions"]), (records, views["records"])], views)
    programs = {"act": arena.schedule(launches)}
    return PolicyPlan(
        {ARENA: arena.bytes}, frozenset(), programs, layout.places, contents=arena.contents
    )
