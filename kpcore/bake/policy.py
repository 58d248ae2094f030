"""Plans for a policy: acting, reinforcing and imitating. They serve every policy of its design."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from kpcore.bake import source
from kpcore.bake.file import Baked, as_json
from kpcore.bake.plans import add_variants, graph_json
from kpcore.compiler.format import Plan
from kpcore.compiler.rl.acting import compile_acting, programs
from kpcore.compiler.rl.design import Design
from kpcore.compiler.target import Target
from kpcore.errors import InputError
from kpcore.rl.policy import Policy
from kpcore.rl.settings import Settings

BATCH_BUCKETS = (16, 64, 256, 1024)
MOST_OBSERVED = 1 << 21
"""A crowd whose observations have more numbers than this decides in several passes."""
SIZES = ("rollout", "batch_size", "examples")
"""The settings that the plans that learn are compiled for. The others are written to them."""


def add_acting(baked: Baked, model: bytes) -> None:
    design = _open(baked, model)
    for rows in BATCH_BUCKETS:
        if rows == BATCH_BUCKETS[0] or rows * design.inputs <= MOST_OBSERVED:
            add_variants(baked, "act", partial(_acting, design, rows), rows=rows)
    graph = graph_json(
        programs(design, 1)["act"], lambda data: {"blob": baked.add_blob(data.tobytes())}
    )
    baked.blobs["graph/act"] = as_json(graph)


def add_learning(baked: Baked, model: bytes) -> None:
    design, settings = _open(baked, model), settings_for(baked.request)
    for name in ("reinforce", "imitate"):
        add_variants(baked, name, partial(settings.compile, design, name == "imitate"))


def settings_for(request: Mapping[str, str]) -> Settings:
    return Settings(**{name: int(request[name]) for name in SIZES})


def _acting(design: Design, rows: int, target: Target) -> Plan:
    return replace(compile_acting(design, rows, target), sizes={"rows": rows})


def _open(baked: Baked, model: bytes) -> Design:
    policy = source.keep(baked, model)
    if not isinstance(policy, Policy):
        raise InputError(f"The model is a {type(policy).__name__}, not a policy.")
    return policy._state.design
