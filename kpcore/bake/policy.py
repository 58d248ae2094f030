"""Plans for a policy: acting, reinforcing and imitating. They serve every policy of its design."""

from __future__ import annotations

import numpy as np

from kpcore.bake import source
from kpcore.bake.file import Baked
from kpcore.bake.plans import add_plan, fields_of
from kpcore.compiler.network.control import CONTROL, HISTORY, Phase
from kpcore.compiler.network.kernels import ARENA
from kpcore.compiler.rl.acting import compile_acting
from kpcore.compiler.rl.estimates import TERMINATED
from kpcore.compiler.rl.layout import size_of
from kpcore.compiler.rl.learning import TUNING, compile_imitating, compile_reinforcing
from kpcore.compiler.target import Target
from kpcore.errors import InputError
from kpcore.rl.policy import Policy
from kpcore.rl.settings import Settings

RUNGS = (16, 64, 256, 1024)
SIZES = ("rollout", "batch_size", "examples")
"""The settings that the plans that learn are compiled for. The others are written to them."""


def add_acting(baked: Baked, model: bytes) -> None:
    policy = _open(baked, model)
    design, spaces = policy._state.design, policy._spaces
    for rows in RUNGS:
        plan = compile_acting(design, rows, Target())
        add_plan(baked, f"act {rows}", plan, {"buffer": ARENA, "rows": rows, **plan.places})
    baked.facts |= {
        "rows": RUNGS,
        "inputs": design.inputs,
        "record_width": design.record_width,
        "vectors": {
            "weights": [(name, 4 * size_of({"": s})) for name, s in design.parameters.items()],
            "statistics": [(name, 4 * size_of({"": s})) for name, s in design.statistics.items()],
        },
        **{name: getattr(spaces, name).tolist() for name in ("low", "high", "whole", "idle")},
    }


def add_learning(baked: Baked, model: bytes) -> None:
    design = _open(baked, model)._state.design
    settings = Settings(**{name: int(baked.request[name]) for name in SIZES})
    for name, sizes, compile_plan in (
        ("reinforce", settings.reinforcing, compile_reinforcing),
        ("imitate", settings.imitating, compile_imitating),
    ):
        plan = compile_plan(design, sizes, Target())
        facts = {key: getattr(sizes, key) for key in ("rows", "batch", "followed", "capacity")}
        add_plan(baked, name, plan, {"buffer": ARENA, "places": plan.places, **facts})
    fixed = np.asarray(settings.control(0)["settings"])
    baked.facts |= {
        "control": fields_of(CONTROL),
        "control_bytes": CONTROL.itemsize,
        "fixed": dict(zip(fixed.dtype.names or (), fixed.item(), strict=True)),
        "tuning": [(name, getattr(settings, name)) for name in TUNING],
        "history": HISTORY,
        "history_pitch": CONTROL["history"].itemsize // HISTORY,
        "phases": [phase.name.lower() for phase in Phase],
        "terminated": TERMINATED,
    }


def _open(baked: Baked, model: bytes) -> Policy:
    policy = source.keep(baked, model)
    if not isinstance(policy, Policy):
        raise InputError(f"The model is a {type(policy).__name__}, not a policy.")
    return policy
