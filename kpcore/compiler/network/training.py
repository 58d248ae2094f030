"""The plan that trains a graph: pick a batch, forward, backward, decide, update."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Concatenate, ParamSpec

import numpy as np

from kpcore.compiler.format import Plan
from kpcore.compiler.network import control
from kpcore.compiler.network.arena import Arena
from kpcore.compiler.network.kernels import ARENA, Launch, spread
from kpcore.compiler.network.reductions import summands
from kpcore.compiler.network.updates import with_updates
from kpcore.compiler.network.views import View
from kpcore.compiler.ports import TENSOR, Bounds, Place, Port, Role
from kpcore.compiler.sizes import divide_up
from kpcore.compiler.target import Target
from kpcore.errors import OutOfMemoryError
from kpcore.graph import checks
from kpcore.graph.autodiff import gradients
from kpcore.graph.value import Shape, Value, apply, variable

P = ParamSpec("P")
FLOATS_EACH = 8
"""What one invocation of batch.comp copies."""
STEP, CLIPPED_STEP, VALIDATE, CHECK = "step", "clipped_step", "validate", "check"
RowLosses = Callable[[Mapping[str, Value], Callable[..., Value]], Value]
"""From the variables by port, and a stand-in for `apply`, to a loss of shape (rows, 1)."""


@dataclass(frozen=True)
class Objective:
    """What a training plan minimises."""

    row_losses: RowLosses
    fields: Mapping[str, tuple[Shape, Bounds | None]]
    """The parts of a record, such as a row and its target. Each becomes an input port."""
    parameters: Mapping[str, Shape]
    """The model's tensors that are trained."""
    fixed: Mapping[str, Shape] = field(default_factory=dict)
    """Those that are not."""
    settings: Mapping[str, Shape] = field(default_factory=dict)


def _sparing_memory_if_need_be(
    compile: Callable[Concatenate[Objective, Target, P], Plan],
) -> Callable[Concatenate[Objective, Target, P], Plan]:
    """Each convolution's copy of its images lasts until the way back, so the copies add up."""

    @functools.wraps(compile)
    def either(objective: Objective, target: Target, /, *more: P.args, **named: P.kwargs) -> Plan:
        with contextlib.suppress(OutOfMemoryError):
            return compile(objective, target, *more, **named)
        return compile(objective, replace(target, spares_memory=True), *more, **named)

    return either


@_sparing_memory_if_need_be
def compile_training(
    objective: Objective,
    target: Target,
    *,
    batch: int,
    capacity: int,
    adaptive: bool,
    programs: Collection[str],
) -> Plan:
    """Write the tensors, the settings and the records. Then run what the port "phase" asks for.

    That is "step" or "validate". A run in any other phase changes nothing. "clipped_step" also
    obeys "clip_norm", at the cost of a dispatch or two. "check" counts the weights that are not
    finite. The plan has "step", and those of the others that `programs` names.

    `capacity` counts the validation records too. `adaptive` picks Adam over SGD.
    """
    target = replace(target, trains=True)
    arena, count = Arena(target), sum(map(math.prod, objective.parameters.values()))
    # Each holds a number for every parameter. "first" and "second" are the optimiser's moments,
    # and "backup" has the last weights that gave a finite loss.
    vectors = ["weights", "first", *["second"] * adaptive, *["best"] * (VALIDATE in programs)]
    for name in (*vectors, "backup"):
        arena.port(name, Role.STATE, (count,))
    _add_tensors(arena, objective)
    # With the loss right after the gradient, one dispatch can finish the sums of both.
    slope, loss = arena.reserve((count + 1,)).split({"slope": (count,), "loss": (1, 1)}).values()
    norm = arena.reserve((1,))
    records = {
        name: _records_port(name, shape, bounds, capacity, target)
        for name, (shape, bounds) in objective.fields.items()
    }
    views = arena.views | {n: arena.reserve((batch, *p.shape[1:])) for n, p in records.items()}
    views |= {"@live": arena.reserve((batch, 1)), "@key": arena.reserve((batch, 1))}
    values = {name: variable(name, view.shape) for name, view in views.items()}

    def around(work: list[Launch], validating: int) -> list[Launch]:
        # Adding up the loss for itself lets `decide` run beside the gradient's last sum.
        decide = _decide(validating, batch, summands(work, loss), norm)
        work, updates = with_updates(work, views, slope, adaptive)
        return [*_picks(validating, records, views), *work, decide, *updates]

    total = (objective.row_losses(values, _with_dropout(values["@key"])) * values["@live"]).sum()
    slopes = gradients(total, [values[TENSOR + name] for name in objective.parameters])
    places = slope.split(objective.parameters).values()
    work = arena.lower([(total, loss), *zip(slopes, places, strict=True)], views)
    flat, measuring = variable("slope", (count,)), list[Launch]()
    if CLIPPED_STEP in programs:
        measuring = arena.lower([((flat * flat).sum(), norm)], {"slope": slope})
    launches = {STEP: around(work + measuring, 0)}
    if VALIDATE in programs:
        total = (objective.row_losses(values, apply) * values["@live"]).sum()
        launches[VALIDATE] = around(arena.lower([(total, loss)], views), 1)
    if CHECK in programs:
        arena.port("non_finite", Role.OUTPUT, (1,))
        launches[CHECK] = arena.assign({"non_finite": checks.non_finite(values["weights"]).sum()})

    ordered = {name: arena.order(own) for name, own in launches.items()}
    if measuring:
        ordered[CLIPPED_STEP] = ordered[STEP]
        ordered[STEP] = [launch for launch in ordered[STEP] if launch not in measuring]
    chunks = {
        place.buffer: place.rows * port.row_bytes
        for port in records.values()
        for place in port.places
    }
    return Plan(
        {ARENA: arena.bytes, "control": control.CONTROL.itemsize, **chunks},
        frozenset(chunks),
        {name: tuple(launch.dispatch() for launch in own) for name, own in ordered.items()},
        arena.ports | control.PORTS | records,
        arena.contents,
        {"batch": batch},
    )


def _add_tensors(arena: Arena, objective: Objective) -> None:
    for name, view in arena.views["weights"].split(objective.parameters).items():
        arena.port(TENSOR + name, Role.PARAMETER, view.shape, view, changes=True)
    if "best" in arena.views:
        for name, view in arena.views["best"].split(objective.parameters).items():
            arena.port(f"best/{name}", Role.STATE, view.shape, view)
    for name, shape in objective.fixed.items():
        arena.port(TENSOR + name, Role.PARAMETER, shape)
    for name, shape in objective.settings.items():
        arena.port(name, Role.SETTING, shape)


def _records_port(
    name: str, shape: Shape, bounds: Bounds | None, capacity: int, target: Target
) -> Port:
    most = max(1, target.buffer_bytes // (4 * math.prod(shape)))
    places = tuple(
        Place(f"{name}{index}", 0, min(most, capacity - first))
        for index, first in enumerate(range(0, capacity, most))
    )
    return Port(Role.INPUT, (capacity, *shape), places, length="capacity", bounds=bounds)


def _picks(validating: int, records: Mapping[str, Port], views: Mapping[str, View]) -> list[Launch]:
    picks: list[Launch] = []
    for name, port in records.items():
        batch, width, first = views[name].shape[0], math.prod(port.shape[1:]), 0
        for buffer, _, rows in port.places:
            # One launch also marks the rows that are not padding, and gives each a key.
            leads, extras = not picks, [views["@live"], views["@key"]]
            picks.append(
                Launch(
                    "batch",
                    spread(batch * divide_up(width, FLOATS_EACH)),
                    [validating, batch, width, first, rows, int(leads), views[name], *extras],
                    [],
                    [views[name], *extras * leads],
                    buffers=("control", buffer),
                    note=f"{batch:,} rows of {name}",
                )
            )
            first += rows
    return picks


def _decide(validating: int, batch: int, losses: View, norm: View) -> Launch:
    return Launch(
        "decide",
        (1, 1, 1),
        [validating, batch, losses, norm, losses.size, losses.strides[1]],
        [losses, norm],
        [],
        buffers=("control",),
        changes=("control",),
        note="the loss, the rate and whether to stop",
    )


def _with_dropout(key: Value) -> Callable[..., Value]:
    """`apply`, but with dropout at work. `key` has a random number for each row."""
    drawn = 0

    def make(op: str, /, *inputs: Value, **attributes: Any) -> Value:
        nonlocal drawn
        if op != "dropout":
            return apply(op, *inputs, **attributes)
        (x,), rate = inputs, float(attributes["rate"])
        width = x.size // key.size
        # No two units of a network share a position, so no two masks are alike.
        noise = apply("noise", key, np.arange(drawn, drawn + width))
        drawn += width
        mask: Value = (1.0 - apply("greater", rate, noise)) * (1 / (1 - rate))
        return x * mask.reshape(*x.shape)

    return make
