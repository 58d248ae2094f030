"""`kpcore inspect`: what a model file holds, and the plan that would run it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from kpcore.linear import LogisticRegression
from kpcore.loading import load
from kpcore.nn.network import MEAN, Structure, batched
from kpcore.plan.format import Plan
from kpcore.plan.logistic.prediction import compile_prediction
from kpcore.plan.network.inference import compile_inference
from kpcore.plan.rl.acting import compile_acting
from kpcore.plan.target import Target
from kpcore.rl import Policy

ROWS = 64


def describe(path: Path) -> str:
    model = load(path, device="cpu")
    # Any model should be shown, whatever the size of buffer that a device would need for it.
    target = Target(buffer_bytes=1 << 40)
    plan: Plan
    if isinstance(model, LogisticRegression):
        features, classes = model.n_features_in_, model.classes_.tolist()
        lines = [
            f"Logistic regression: {features} features, classes {classes}",
            f"{model.coef_.size + model.intercept_.size:,} parameters",
        ]
        plan = compile_prediction(ROWS, features, len(classes), target)
    elif isinstance(model, Policy):
        design = model._state.design
        lines = [
            f"Policy: hidden layers {design.hidden}, {model._state.weights.size:,} parameters",
            *(f"  sees {name}: {size}" for name, size in model.observations.items()),
            *(f"  does {name}: {action}" for name, action in model.actions.items()),
        ]
        plan = compile_acting(design, ROWS, target)
    else:
        structure = model._network.structure
        lines = list(_layers(structure))
        plan = compile_inference([structure.output_for(ROWS)], target)
    return "\n".join([*lines, "", *_dispatches(plan)])


def _layers(structure: Structure) -> Iterator[str]:
    normalised = ", normalised" if MEAN in structure.constants else ""
    given, result = batched(structure.input_shape), batched(structure.output_shape)
    yield f"Network: {given}{normalised} -> {result}"
    sizes = {name: math.prod(shape) for name, shape in structure.parameters.items()}
    rows = [("Layer", "Output", "Parameters", "Settings")]
    for name, description, shape in structure.layers:
        own = sum(size for key, size in sizes.items() if key.partition(".")[0] == name)
        rows.append((name, batched(shape), f"{own:,}", description))
    yield from _table(rows)
    yield f"{sum(sizes.values()):,} parameters, {structure.products:,} multiply-adds a row"


def _dispatches(plan: Plan) -> Iterator[str]:
    yield f"Plan for {ROWS} rows: {sum(plan.buffers.values()):,} bytes"
    rows = [("Kernel", "Workgroups", "Fused steps")]
    for dispatch in plan.programs.get("predict") or plan.programs["act"]:
        steps = sum(
            name.startswith("STEP") and code > 1 for name, code in dispatch.constants.items()
        )
        kernel = f"{dispatch.kernel} {dispatch.variant}"
        rows.append((kernel, str(math.prod(dispatch.groups)), str(steps)))
    yield from _table(rows)


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()
