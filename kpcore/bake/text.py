"""The plans behind `KomputeText`: "embed" and "generate", each if the model suits it."""

from __future__ import annotations

from kpcore.bake import network, running
from kpcore.bake.file import Baked, as_json
from kpcore.bake.plans import noting_problems
from kpcore.nn import text


def add_text(baked: Baked, model: bytes) -> None:
    structure = network.structure_of(baked, model)
    for task in text.TASKS:
        with noting_problems(baked, task):
            own, wrapped = text.for_task(structure, task)
            running.add_run(baked, own, task, wrapped.carry)
            baked.blobs[f"limits/{task}"] = as_json(wrapped.limits._asdict())
