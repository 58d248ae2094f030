"""Compiles the plan that trains a logistic regression.

The host writes the settings, the rows and any starting weights. It runs "prepare" once, and then
"step" until the status is no longer RUNNING; further steps change nothing. The number of rows and
of classes is read from the settings, and missing features are zeros, so one plan serves any
problem up to the sizes that it was compiled for.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from kpcore.compiler.format import Dispatch, Plan
from kpcore.compiler.logistic.gradient import (
    SHARED_SCORES,
    GradientKernel,
    choose_gradient,
    fits_pairs,
)
from kpcore.compiler.logistic.layout import (
    CONTROL,
    CURRENT,
    EARLIER,
    GROUP,
    MODEL,
    MOST_MEMORY,
    PROGRESS,
    SHARES,
    STEPS,
    TRIAL,
    Layout,
    Status,
    output_count,
)
from kpcore.compiler.ports import TENSOR, Bounds, Place, Port, Role, record_ports
from kpcore.compiler.sizes import clamp, divide_up, power_of_two_above, round_up
from kpcore.compiler.target import MOST_LOOP_TURNS, Target
from kpcore.errors import DeviceError
from kpcore.inputs import MAX_FEATURE_VALUE

MOST_COLUMNS = 1 << 19
"""What one workgroup can loop over: about two million weights."""
FEATURE = Bounds.within("feature", MAX_FEATURE_VALUE)
_STATUSES = tuple(status.name.lower() for status in Status)
_SOLVER_STATE = ("pairs", "head", "stalls", "action", "factor", "padding")


@dataclass(frozen=True)
class Chunk:
    """A run of rows in a buffer of its own."""

    buffer: str
    first_row: int
    capacity: int

    @property
    def push(self) -> tuple[int, ...]:
        return self.capacity, self.first_row, 0


def compile_training(
    rows: int,
    features: int,
    classes: int,
    target: Target,
    *,
    solver: str,
    weighted: bool = False,
    dispatch_seconds: float = math.inf,
) -> Plan:
    """`dispatch_seconds` is how long one dispatch should take at most."""
    layout = _layout(features, output_count(classes), weighted, solver, target)
    products = min(dispatch_seconds, target.longest_dispatch) * target.products_per_second
    most_rows = clamp(
        int(products) // (4 * layout.columns), 1, target.buffer_bytes // layout.row_bytes
    )
    gradient = choose_gradient(layout, min(rows, most_rows), target)
    chunks = _split(rows, min(most_rows, gradient.most_rows))
    buffers = {
        "control": CONTROL.itemsize,
        "vectors": (STEPS + 2 * layout.memory if solver == "auto" else 3) * layout.vector_bytes,
        "partials": (1 + gradient.descends) * gradient.groups * layout.vector_bytes,
        **{chunk.buffer: round_up(chunk.capacity * layout.row_bytes, 16) for chunk in chunks},
    }
    if solver == "gd":
        prepare, step = _descent(layout, chunks, gradient, target)
    else:
        slots = _moment_slots(layout, chunks[0].capacity, target)
        buffers["moments"] = 16 * layout.stride * (SHARES + slots)
        prepare = _standardization(layout, chunks, slots, target)
        step = _lbfgs_step(layout, chunks, gradient, target)
    inputs = frozenset(chunk.buffer for chunk in chunks)
    programs = {"prepare": tuple(prepare), "step": tuple(step)}
    ports = _data_ports(layout, chunks) | _model_ports(layout, solver)
    ports |= record_ports(PROGRESS, "control", _SOLVER_STATE, {"status": _STATUSES})
    plan = Plan(buffers, inputs, programs, ports)
    _require_fit(plan, layout, target)
    return plan


def _data_ports(layout: Layout, chunks: tuple[Chunk, ...]) -> dict[str, Port]:
    def port(column: int, *row_shape: int, bounds: Bounds | None = None) -> Port:
        places = tuple(Place(c.buffer, 4 * c.capacity * column, c.capacity) for c in chunks)
        rows = sum(chunk.capacity for chunk in chunks)
        return Port(Role.INPUT, (rows, *row_shape), places, length="rows", bounds=bounds)

    ports = {"x": port(0, layout.stride, bounds=FEATURE), "targets": port(layout.stride)}
    return ports | ({"sample_weights": port(layout.stride + 1)} if layout.weighted else {})


def _model_ports(layout: Layout, solver: str) -> dict[str, Port]:
    """The model that it learns, and under "start/" the one that it goes on from."""
    outputs, pitch = layout.vector_shape

    def vector(prefix: str, slot: int, **details: Any) -> dict[str, Port]:
        start, details = slot * layout.vector_bytes, {"pitch": 4 * pitch, **details}
        weights = Port.at(Role.PARAMETER, (outputs, layout.stride), "vectors", start, **details)
        bias = Port.at(Role.PARAMETER, (outputs,), "vectors", start + 4 * (pitch - 4), **details)
        return {f"{prefix}weights": weights, f"{prefix}bias": bias}

    def moment(slot: int, column: int, **details: Any) -> Port:
        start = 16 * layout.stride * slot + 4 * column
        return Port.at(Role.PARAMETER, (layout.stride,), "moments", start, pitch=16, **details)

    ports = vector(TENSOR, MODEL, changes=True)
    if solver == "gd":
        return ports | vector("start/", TRIAL)
    for column, name in enumerate(("count", "mean", "variance")):
        ports[f"start/{name}"] = moment(EARLIER, column)
        if column:
            ports[TENSOR + name] = moment(CURRENT, column, changes=True)
    return ports | vector("start/", MODEL)


def _require_fit(plan: Plan, layout: Layout, target: Target) -> None:
    """Rows can always be split, but a model cannot."""
    if target.runs_shaders and (
        layout.outputs > SHARED_SCORES
        or layout.columns > MOST_COLUMNS
        or max(plan.buffers.values()) > target.buffer_bytes
    ):
        raise DeviceError(
            f"A model of {layout.outputs:,} outputs by {layout.stride:,} features is too large for "
            f"this device. Vulkan takes up to {SHARED_SCORES:,} classes and about "
            f"{4 * MOST_COLUMNS:,} weights, in buffers of {target.buffer_bytes:,} bytes. "
            'Use device="cpu".'
        )


def _layout(features: int, outputs: int, weighted: bool, solver: str, target: Target) -> Layout:
    stride = 2 if fits_pairs(features, outputs) else round_up(features, 4)
    memory = 0
    if solver == "auto":
        vectors = target.buffer_bytes // Layout(stride, outputs).vector_bytes
        memory = clamp((vectors - STEPS) // 2, 2, MOST_MEMORY)
    return Layout(stride, outputs, weighted, memory)


def _split(rows: int, most_rows: int) -> tuple[Chunk, ...]:
    size = divide_up(rows, divide_up(rows, most_rows))
    return tuple(
        Chunk(f"chunk{index}", first, min(size, rows - first))
        for index, first in enumerate(range(0, rows, size))
    )


def _passes(
    layout: Layout, chunks: tuple[Chunk, ...], gradient: GradientKernel, target: Target
) -> list[Dispatch]:
    return [
        layout.dispatch(
            gradient.name,
            f"control vectors +partials {chunk.buffer}",
            gradient.groups,
            push=chunk.push,
            lanes=gradient.lanes,
            tile=gradient.tile,
            subgroup_size=target.subgroup_size or 1,
        )
        for chunk in chunks
    ]


def _reduction(layout: Layout, slots: int) -> list[Dispatch]:
    if slots == 1:
        return []
    lanes = clamp(power_of_two_above(layout.columns) // 64, 1, 32)
    groups = divide_up(layout.columns, lanes)
    return [layout.dispatch("reduce", "+partials", groups, slots=slots, column_lanes=lanes)]


def _descent(
    layout: Layout, chunks: tuple[Chunk, ...], gradient: GradientKernel, target: Target
) -> tuple[list[Dispatch], list[Dispatch]]:
    """The "prepare" and "step" programs. Where descent fuses with the pass, a step takes two."""
    passes = _passes(layout, chunks, gradient, target)
    if len(chunks) > 1 or not gradient.descends:
        descend = layout.dispatch("descend", "+control +vectors partials", 1)
        return [], [*passes, *_reduction(layout, gradient.groups), descend]
    return passes, [
        layout.dispatch(
            f"{gradient.name}_descend",
            f"+control +vectors +partials {chunks[0].buffer}",
            gradient.groups,
            push=(chunks[0].capacity, 0, parity),
            lanes=gradient.lanes,
            tile=gradient.tile,
            slots=gradient.groups,
            column_lanes=power_of_two_above(layout.columns),
            subgroup_size=target.subgroup_size or 1,
        )
        for parity in (0, 1)
    ]


def _lbfgs_step(
    layout: Layout, chunks: tuple[Chunk, ...], gradient: GradientKernel, target: Target
) -> list[Dispatch]:
    return [
        *_passes(layout, chunks, gradient, target),
        *_reduction(layout, gradient.groups),
        layout.dispatch("products", "+control vectors partials", layout.memory + 1),
        # It reads no vector, so models of every shape can share one compiled pipeline.
        Layout(4, 1, memory=layout.memory).dispatch("decide", "+control", 1),
        layout.dispatch("move", "control +vectors partials", divide_up(layout.columns, GROUP)),
    ]


def _moment_lanes(layout: Layout) -> int:
    return min(power_of_two_above(layout.stride), GROUP)


def _moment_slots(layout: Layout, rows: int, target: Target) -> int:
    if not target.runs_shaders:
        return 1
    lanes = _moment_lanes(layout)
    turns = divide_up(rows * lanes, GROUP)
    room = target.buffer_bytes // (16 * layout.stride) - SHARES
    busy = target.busy_groups // divide_up(layout.stride, lanes)
    return max(min(busy, room, turns // 8), divide_up(turns, MOST_LOOP_TURNS))


def _standardization(
    layout: Layout, chunks: tuple[Chunk, ...], slots: int, target: Target
) -> list[Dispatch]:
    lanes = _moment_lanes(layout)
    turns = divide_up(chunks[0].capacity * layout.stride, GROUP)
    groups = max(min(turns, 8 * target.busy_groups), divide_up(turns, MOST_LOOP_TURNS))
    measure = [
        layout.dispatch(
            "moments",
            f"control +moments {chunk.buffer}",
            slots,
            groups_y=divide_up(layout.stride, lanes),
            push=chunk.push,
            lanes=lanes,
        )
        for chunk in chunks
    ]
    apply = [
        layout.dispatch("standardize", f"control moments +{chunk.buffer}", groups, push=chunk.push)
        for chunk in chunks
    ]
    merge = layout.dispatch(
        "merge_moments", "+moments", divide_up(layout.stride, GROUP), slots=slots
    )
    return [*measure, merge, *apply, layout.dispatch("start", "+vectors moments", layout.outputs)]
