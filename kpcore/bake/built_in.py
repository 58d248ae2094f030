"""What every project gets: logistic regression, and the kernels between textures and tensors.

Logistic regression is baked for a few sizes, so that a game need declare none. A problem takes the
first that holds it. Its spare features are zeros, and the numbers of rows and classes are settings.
"""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

from kpcore.bake.file import Baked
from kpcore.bake.plans import PORTABLE, add_kernel, add_plan, graph_json
from kpcore.bake.prediction import row_programs
from kpcore.compiler.format import Dispatch, Plan
from kpcore.compiler.logistic.layout import Layout, output_count
from kpcore.compiler.logistic.training import FEATURE, compile_training
from kpcore.compiler.network.inference import compile_programs
from kpcore.graph import decoding
from kpcore.graph.value import variable
from kpcore.linear.predictor import logits

FEATURES = (2, 4, 8, 16, 32, 64, 128, 256, 1024)
CLASSES = (2, 4, 8, 16, 64)
TRAINING_ROWS = (512, 4096, 32768, 262144, 1048576)
PREDICTED_FEATURES = (4, 16, 64, 256, 1024)
PREDICTED_CLASSES = (2, 8, 64)
PREDICTED_ROWS = (64, 4096)
MOST_VALUES = 1 << 25
"""Rows times features."""
DISPATCH_SECONDS = 0.5e-3
MOST_CHUNKS = 16


def add_built_in(baked: Baked, _model: bytes) -> None:
    for solver, features, classes, rows in itertools.product(
        ("auto", "gd"), FEATURES, CLASSES, TRAINING_ROWS
    ):
        if rows * features <= MOST_VALUES:
            plan = _training(rows, features, classes, solver)
            add_plan(
                baked, f"logistic {solver}", plan, rows=rows, features=features, classes=classes
            )
    for features, classes, rows in itertools.product(
        PREDICTED_FEATURES, PREDICTED_CLASSES, PREDICTED_ROWS
    ):
        plan = _prediction(rows, features, classes)
        add_plan(baked, "logistic predict", plan, rows=rows, features=features, classes=classes)
    for kernel in ("vision/locate", "vision/paint", "vision/sample"):
        dispatch = Dispatch(kernel, "", (), (), (1, 1, 1), {})
        baked.blobs[f"kernel/{kernel}"] = add_kernel(baked, dispatch)


def script_programs() -> dict[str, Any]:
    """Graphs that fit any sizes. The addon carries them, so plain GDScript needs no plan file."""
    outputs, forbidden = (variable(name, (1, 1, 2)) for name in ("y", "forbidden"))
    programs = decoding.programs(outputs)
    programs["actions"] = decoding.actions(outputs, forbidden, variable("keys", (1, 1, 1)))
    programs["logistic"] = {"y": logits(1, 2, 2)}
    return {
        name: graph_json(outputs, lambda data: {"values": data.ravel().tolist()})
        for name, outputs in programs.items()
    }


def _training(rows: int, features: int, classes: int, solver: str) -> Plan:
    products = rows * 4 * Layout(features, output_count(classes)).columns
    seconds = max(DISPATCH_SECONDS, products / MOST_CHUNKS / PORTABLE.products_per_second)
    return compile_training(
        rows, features, classes, PORTABLE, solver=solver, weighted=True, dispatch_seconds=seconds
    )


def _prediction(rows: int, features: int, classes: int) -> Plan:
    y = logits(rows, output_count(classes), features)
    programs = row_programs(variable("x", (rows, features)), y, FEATURE)
    return replace(compile_programs(programs, PORTABLE, {"x": FEATURE}), sizes={"rows": rows})
