"""Compiles the plan that predicts with a logistic regression.

The host writes the model and a request, runs "predict", and reads the answers.
shaders/logistic/prediction.glsl describes the three buffers.
"""

from __future__ import annotations

from dataclasses import dataclass

from kpcore.compiler.format import Plan
from kpcore.compiler.logistic.gradient import lanes_for_dot
from kpcore.compiler.logistic.layout import GROUP, REQUEST_HEADER_BYTES, Layout, output_count
from kpcore.compiler.logistic.training import require_fit
from kpcore.compiler.sizes import clamp, divide_up, round_up
from kpcore.compiler.target import MOST_GROUPS, Target

BATCH_BYTES = 4 << 20


@dataclass(frozen=True)
class PredictionPlan(Plan):
    layout: Layout
    capacity: int
    """The most rows in one request. It can be fewer than were asked for."""


def compile_prediction(rows: int, features: int, classes: int, target: Target) -> PredictionPlan:
    layout = Layout(round_up(features, 4), output_count(classes))
    lanes = lanes_for_dot(layout)
    room = min(BATCH_BYTES, target.buffer_bytes - REQUEST_HEADER_BYTES)
    most_rows = min(
        room // (4 * max(layout.stride, layout.answer_width)),
        MOST_GROUPS * GROUP // (layout.outputs * lanes),
    )
    capacity = clamp(rows, 1, most_rows)
    buffers = {
        "model": layout.vector_bytes + 4 * layout.stride,
        "request": REQUEST_HEADER_BYTES + 4 * capacity * layout.stride,
        "answers": 4 * capacity * layout.answer_width,
    }
    bound = "model request +answers"
    score_groups = divide_up(capacity * layout.outputs * lanes, GROUP)
    program = (
        layout.dispatch("score", bound, score_groups, lanes=lanes),
        layout.dispatch("classify", bound, divide_up(capacity, GROUP)),
    )
    plan = PredictionPlan(
        buffers, frozenset({"model", "request"}), {"predict": program}, layout, capacity
    )
    require_fit(plan, layout, target)
    return plan
