"""The plan that computes a graph's outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kpcore.compiler.format import Plan
from kpcore.compiler.network.arena import Arena
from kpcore.compiler.network.kernels import ARENA
from kpcore.compiler.target import Target
from kpcore.graph.value import Value, ancestry


@dataclass(frozen=True)
class InferencePlan(Plan):
    """Write the variables into the arena, run "predict", and read the outputs from it."""

    variables: Mapping[str, int]
    """The byte offset of each variable that the outputs depend on."""
    outputs: tuple[int, ...]


def compile_inference(outputs: Sequence[Value], target: Target) -> InferencePlan:
    arena = Arena(target)
    shapes = {v.attributes["name"]: v.shape for v in ancestry(outputs) if v.op == "variable"}
    variables = {name: arena.reserve(shape) for name, shape in shapes.items()}
    places = [arena.reserve(value.shape) for value in outputs]
    program = arena.schedule(arena.lower(list(zip(outputs, places, strict=True)), variables))
    return InferencePlan(
        {ARENA: arena.bytes},
        frozenset(),
        {"predict": program},
        {name: 4 * view.offset for name, view in variables.items()},
        tuple(4 * view.offset for view in places),
        contents=arena.contents,
    )
