"""The plan that trains a graph: pick a batch, forward, backward, decide, update."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kpcore.compiler.format import Plan
from kpcore.compiler.network.arena import Arena
from kpcore.compiler.network.control import CONTROL
from kpcore.compiler.network.kernels import ARENA, Launch, spread, summands
from kpcore.compiler.network.views import Block, View
from kpcore.compiler.sizes import divide_up
from kpcore.compiler.target import Target
from kpcore.graph.autodiff import gradients
from kpcore.graph.value import Shape, Value, apply, variable

FLOATS_EACH = 8
"""What one invocation of batch.comp copies."""

RowLosses = Callable[[Mapping[str, Value], Callable[..., Value]], Value]
"""From the variables by name, and a stand-in for `apply`, to a loss of shape (rows, 1)."""


@dataclass(frozen=True)
class TrainingPlan(Plan):
    """Fill "control", the vectors and the chunks. Then run what the phase asks for until it ends.

    That is "step" or "validate". A run in any other phase changes nothing.
    """

    vectors: Mapping[str, int]
    """The byte offsets in the arena of vectors that each hold a number for every parameter.

    They are "weights", the optimiser's "first" and "second" moments, the "best" weights, and the
    "backup", which are the last weights known to give a finite loss. Only the needed ones exist.
    """
    given: Mapping[str, int]
    """The byte offsets of the variables that are not trained, for the host to fill."""
    chunk_rows: int
    """Buffer "rows0" holds this many records, and so on. A record is a row of each field."""


def compile_training(
    row_losses: RowLosses,
    fields: Mapping[str, Shape],
    parameters: Mapping[str, Shape],
    target: Target,
    *,
    batch: int,
    capacity: int,
    adaptive: bool,
    validates: bool,
    clips: bool = True,
    given: Mapping[str, Shape] | None = None,
) -> TrainingPlan:
    """The validation records come first among the `capacity`. `adaptive` picks Adam over SGD.

    Without `clips` the setting "clip" does nothing, and a step is shorter by a dispatch or two.
    """
    arena, count = Arena(target), sum(map(math.prod, parameters.values()))
    names = ["weights", "first", *["second"] * adaptive, *["best"] * validates, "backup"]
    vectors = {name: arena.reserve((count,)) for name in names}
    # With the loss right after the gradient, one dispatch can finish the sums of both.
    slope, loss = _split(arena.reserve((count + 1,)), {"slope": (count,), "loss": (1, 1)}).values()
    norm = arena.reserve((1,))
    views = {name: arena.reserve(shape) for name, shape in (given or {}).items()}
    views |= {name: arena.reserve((batch, *shape)) for name, shape in fields.items()}
    views |= {"@live": arena.reserve((batch, 1)), "@key": arena.reserve((batch, 1))}
    views |= _split(vectors["weights"], parameters)
    values = {name: variable(name, view.shape) for name, view in views.items()}

    record = sum(map(math.prod, fields.values()))
    chunk_rows = max(1, min(capacity, target.buffer_bytes // (4 * record)))
    chunks = {
        f"rows{index}": (first, min(chunk_rows, capacity - first))
        for index, first in enumerate(range(0, capacity, chunk_rows))
    }

    def program(validating: int, work: list[Launch]) -> list[Launch]:
        picks: list[Launch] = []
        column = 0
        for name, shape in fields.items():
            width = math.prod(shape)
            for buffer, (first, rows) in chunks.items():
                # One launch also marks the rows that are not padding, and gives each a key.
                leads = not picks
                extras = [views["@live"], views["@key"]]
                header = [validating, batch, record, column, width, first, rows, int(leads)]
                picks.append(
                    Launch(
                        "batch",
                        spread(batch * divide_up(width, FLOATS_EACH)),
                        [*header, views[name], *extras],
                        [],
                        [views[name], *extras * leads],
                        buffers=("control", buffer),
                        note=f"{batch:,} rows of {name.lstrip('@')}",
                    )
                )
            column += width
        # Adding up the loss for itself lets `decide` run beside the gradient's last sum.
        losses = summands(work, loss)
        decide = Launch(
            "decide",
            (1, 1, 1),
            [validating, batch, losses, norm, losses.size, losses.strides[1]],
            [losses, norm],
            [],
            buffers=("control",),
            changes=("control",),
            note="the loss, the rate and whether to stop",
        )
        places = [vectors.get(name, 0) for name in ("weights", "first", "second", "best", "backup")]
        update = Launch(
            "update",
            spread(count),
            [count, int(adaptive), slope, *places],
            [slope],
            list(vectors.values()),
            buffers=("control",),
            note=f"{count:,} parameters",
        )
        return [*picks, *work, decide, update]

    total = (row_losses(values, _with_dropout(values["@key"])) * values["@live"]).sum()
    slopes = gradients(total, [values[name] for name in parameters])
    outputs = [(total, loss), *zip(slopes, _split(slope, parameters).values(), strict=True)]
    work = arena.lower(outputs, views)
    if clips:
        flat = variable("slope", (count,))
        work += arena.lower([((flat * flat).sum(), norm)], {"slope": slope})
    launches = {"step": program(0, work)}
    if validates:
        total = (row_losses(values, apply) * values["@live"]).sum()
        launches["validate"] = program(1, arena.lower([(total, loss)], views))
    programs = {name: arena.schedule(items) for name, items in launches.items()}
    buffers = {name: 4 * record * rows for name, (_, rows) in chunks.items()}
    return TrainingPlan(
        {ARENA: arena.bytes, "control": CONTROL.itemsize, **buffers},
        frozenset(buffers),
        programs,
        {name: 4 * view.offset for name, view in vectors.items()},
        {name: 4 * views[name].offset for name in given or ()},
        chunk_rows,
        contents=arena.contents,
    )


def _split(vector: View, shapes: Mapping[str, Shape]) -> dict[str, View]:
    views, offset = {}, vector.offset
    for name, shape in shapes.items():
        views[name] = View.dense(shape, Block(math.prod(shape), offset))
        offset += math.prod(shape)
    return views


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
