"""Plans for logistic regressions on a ladder of sizes, so that a game need declare none.

A problem takes the first rung that holds it. Its spare features are zeros, and the plan reads the
numbers of rows and classes from its settings.
"""

from __future__ import annotations

import itertools
from dataclasses import asdict
from typing import Any

import numpy as np

from kpcore.bake.file import Baked
from kpcore.bake.plans import add_plan, fields_of
from kpcore.compiler.logistic import layout as memory
from kpcore.compiler.logistic.prediction import compile_prediction
from kpcore.compiler.logistic.training import compile_training
from kpcore.compiler.target import Target
from kpcore.linear import storage
from kpcore.linear.problem import PRIOR, Settings
from kpcore.linear.trained import Trained

FEATURES = (2, 4, 8, 16, 32, 64, 128, 256, 1024)
CLASSES = (2, 4, 8, 16, 64)
TRAINING_ROWS = (512, 4096, 32768, 262144, 1048576)
PREDICTED_ROWS = (64, 4096)
MOST_VALUES = 1 << 25
"""Rows times features."""
DISPATCH_SECONDS = 0.5e-3
MOST_CHUNKS = 16


def add_logistic(baked: Baked) -> None:
    for features, classes in itertools.product(FEATURES, CLASSES):
        for rows in PREDICTED_ROWS:
            _add_prediction(baked, rows, features, classes)
        for rows, solver in itertools.product(TRAINING_ROWS, ("auto", "gd")):
            if rows * features <= MOST_VALUES:
                _add_training(baked, rows, features, classes, solver)
    baked.facts["logistic"] = {
        "features": FEATURES,
        "classes": CLASSES,
        "training_rows": TRAINING_ROWS,
        "predicted_rows": PREDICTED_ROWS,
        "most_values": MOST_VALUES,
        "control": fields_of(memory.PROGRESS),
        "control_bytes": memory.PROGRESS.itemsize,
        "losses": memory.LOSSES,
        "statuses": [status.name.lower() for status in memory.Status],
        "default_l2_times_rows": {"auto": PRIOR, "gd": 0},
        "description": _description(),
    }


def _add_training(baked: Baked, rows: int, features: int, classes: int, solver: str) -> None:
    target = Target()
    products = rows * 4 * memory.Layout(features, memory.output_count(classes)).columns
    seconds = max(DISPATCH_SECONDS, products / MOST_CHUNKS / target.products_per_second)
    plan = compile_training(
        rows, features, classes, target, solver=solver, dispatch_seconds=seconds
    )
    layout = plan.layout
    facts = _vector(layout) | {
        "chunks": [
            asdict(chunk) | {"labels": 4 * chunk.capacity * layout.stride} for chunk in plan.chunks
        ],
        "model": ("vectors", memory.MODEL * layout.vector_bytes, layout.vector_bytes),
    }
    if "moments" in plan.buffers:
        facts["moments"] = "moments", 16 * layout.stride * memory.CURRENT, 16 * layout.stride
        facts["moment_columns"] = {"width": 4, "mean": 1, "variance": 2}
    add_plan(baked, f"logistic {solver} {rows} {features} {classes}", plan, facts)


def _add_prediction(baked: Baked, rows: int, features: int, classes: int) -> None:
    plan = compile_prediction(rows, features, classes, Target())
    facts = _vector(plan.layout) | {
        "capacity": plan.capacity,
        "mean": plan.layout.vector_bytes,
        "header": {"rows": (0, "u"), "classes": (4, "u")},
        "rows": memory.REQUEST_HEADER_BYTES,
        "answer_width": plan.layout.answer_width,
    }
    add_plan(baked, f"logistic predict {rows} {features} {classes}", plan, facts)


def _vector(layout: memory.Layout) -> dict[str, Any]:
    """An output's weights start a line of `pitch` floats, and its bias is in column `bias`."""
    pitch = layout.vector_shape[1]
    return {"stride": layout.stride, "pitch": pitch, "bias": pitch - 4}


def _description() -> Any:
    """That of a model file, for the player to fill in."""
    return storage.to_file(Settings("auto", 1, 1, None), Trained.blank(np.arange(2), 1)).model
