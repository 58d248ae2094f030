"""Chooses the kernel for a pass over the data, and how it spreads over the device."""

from __future__ import annotations

from dataclasses import dataclass

from kpcore.compiler.logistic.layout import GROUP, Layout
from kpcore.compiler.sizes import clamp, divide_up, power_of_two_above
from kpcore.compiler.target import MOST_LOOP_TURNS, Target

SUBGROUP_GROUP = 256
REGISTER_ROOM = 16
SHARED_SCORES = 2048
MOST_SUMS_EACH = 16
MOST_PARTIAL_BYTES = 32 << 20


@dataclass(frozen=True)
class GradientKernel:
    name: str
    lanes: int
    tile: int
    groups: int
    most_rows: int
    """The most that one dispatch may take."""
    descends: bool = False
    """Whether its sums are few enough for every workgroup to read them all."""


def choose_gradient(layout: Layout, rows: int, target: Target) -> GradientKernel:
    """`layout.stride` may be 2 only where `fits_pairs` allows it."""
    if not target.runs_shaders:
        return GradientKernel("gradient_tiled", lanes=1, tile=1, groups=1, most_rows=rows)
    room = min(MOST_PARTIAL_BYTES, target.buffer_bytes // 2) // layout.vector_bytes
    most_groups = clamp(room, 1, target.busy_groups)
    return _fused(layout, rows, most_groups, target) or _tiled(layout, rows, most_groups)


def fits_pairs(features: int, outputs: int) -> bool:
    """Whether rows can be stored as two floats, which only the fused kernel reads."""
    return features <= 2 and outputs <= REGISTER_ROOM


def _lanes_for_dot(layout: Layout) -> int:
    """How many invocations share one dot product when they meet in shared memory."""
    return clamp(power_of_two_above(layout.quads) // 4, 1, 32)


def _fused(layout: Layout, rows: int, most_groups: int, target: Target) -> GradientKernel | None:
    # More lanes a row mean fewer registers, but each lane repeats the row's exponentials.
    wanted_span = 2 if layout.outputs <= 4 else 1
    lanes = power_of_two_above(divide_up(layout.quads, wanted_span))
    lanes = clamp(lanes, 1, target.subgroup_size)
    span = divide_up(layout.quads, lanes)
    if layout.outputs * span > REGISTER_ROOM:
        return None
    name = "gradient_fused." + ("pairs" if layout.stride == 2 else "quads")
    group = GROUP
    if target.subgroup_size:
        name, group = f"{name}_subgroups", SUBGROUP_GROUP
    # Several rows in flight hide the memory's latency, where registers allow.
    tile = clamp(4 // (layout.outputs * span), 1, 4)
    rows_a_turn = group // lanes * tile
    groups = min(most_groups, divide_up(rows, rows_a_turn))
    turns = tile * (layout.outputs * (2 * span + 16) + span + 4)
    most_rows = groups * rows_a_turn * (MOST_LOOP_TURNS // turns)
    column_lanes = power_of_two_above(layout.columns)
    descends = column_lanes <= group and groups * column_lanes <= MOST_SUMS_EACH * group
    return GradientKernel(name, lanes, tile, groups, most_rows, descends)


def _tiled(layout: Layout, rows: int, most_groups: int) -> GradientKernel:
    lanes = _lanes_for_dot(layout)
    score_turns = divide_up(layout.quads, lanes) + lanes + 3
    column_turns = divide_up(layout.columns, GROUP)
    row_turns = divide_up(layout.outputs * lanes * score_turns, GROUP) + column_turns
    tile = min(SHARED_SCORES // layout.outputs, MOST_LOOP_TURNS // 2 // row_turns)
    tile = clamp(min(tile, divide_up(rows, most_groups)), 1, 64)
    groups = min(most_groups, divide_up(rows, tile))
    turns = tile * row_turns + score_turns + 3 * (layout.outputs + column_turns)
    tiles = max(1, MOST_LOOP_TURNS // turns)
    return GradientKernel("gradient_tiled", lanes, tile, groups, groups * tile * tiles)
