"""Plans for a network. They serve every model of its architecture, whatever the weights."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kpcore.bake import prediction, source
from kpcore.bake.file import Baked
from kpcore.bake.plans import add_plan, fields_of
from kpcore.compiler.network.control import CONTROL, HISTORY, Phase
from kpcore.compiler.network.kernels import ARENA
from kpcore.compiler.network.training import compile_training
from kpcore.compiler.target import Target
from kpcore.errors import InputError
from kpcore.graph.losses import LOSSES
from kpcore.graph.value import Shape, Value, variable
from kpcore.modelfile import ModelFile
from kpcore.nn.model import Model
from kpcore.nn.network import INPUT, MEAN, OUTPUT, SCALE, Structure
from kpcore.nn.optimizers import SGD, Adam, AdamW, Optimizer, control_settings
from kpcore.nn.recipe import Recipe
from kpcore.onnx.operators.program import Program

OPTIMIZERS: dict[str, Callable[..., Optimizer]] = {
    "adam": Adam,
    "adamw": AdamW,
    "sgd": lambda **settings: SGD(momentum=0.9, **settings),
}


def add_prediction(baked: Baked, model: bytes) -> None:
    """The plans behind `predict` and, for an imported model, behind `run`."""
    structure = _open(baked, model)
    baked.facts["predict"] = prediction.family(baked, "predict", structure, _add_row_form)
    if isinstance(structure.source, Program):
        baked.facts["run"] = prediction.family(baked, "run", structure, prediction.add_named)


def _add_row_form(baked: Baked, name: str, structure: Structure) -> dict[str, Any]:
    direct = [count for graph, _, count in structure.lookups if not graph.nodes]
    baked.facts |= {
        "input_shape": structure.input_shape,
        "output_shape": structure.output_shape,
        "index_limit": min(direct, default=0),
        "normalized": _normalized(structure),
    }
    graph = structure.graph
    if graph is not structure.source and all("conv" not in node.op for node in graph.nodes):
        # Plain GDScript knows the table's operators, and not ONNX's.
        constants = {k: v for k, v in structure.rows.constants.items() if k not in (MEAN, SCALE)}
        baked.blobs["dense"] = source.content(ModelFile(graph.to_json(), {}, constants))
    return prediction.add_rungs(
        baked, name, [INPUT], lambda rows: {OUTPUT: _output(structure, rows)}, structure.widest
    )


def add_training(baked: Baked, model: bytes) -> None:
    """One plan for each loss and kind of optimiser, with and without validation."""
    structure = _open(baked, model)
    frozen = [name for name in baked.request["frozen"].split(",") if name]
    recipe = Recipe("mse", Adam(), int(baked.request["batch_size"]), None, frozen, False, 0)
    trainable, problems = recipe.trainable(structure), {}
    for loss, adaptive, validates in itertools.product(LOSSES, (True, False), (True, False)):
        try:
            name = f"train {loss} {'adam' if adaptive else 'sgd'} {int(validates)}"
            own = replace(recipe, loss=loss, optimizer=Adam() if adaptive else SGD())
            _add_training(baked, name, structure, own, validates)
        except InputError as error:
            problems[loss] = str(error)
    baked.facts |= {
        "losses": {loss: problems.get(loss, "") for loss in LOSSES},
        "trainable": [(name, 4 * math.prod(shape)) for name, shape in trainable.items()],
        "optimizers": {name: _optimizer(make) for name, make in OPTIMIZERS.items()},
        "control": fields_of(CONTROL),
        "control_bytes": CONTROL.itemsize,
        "first_state": {"best_loss": float(np.finfo(np.float32).max)},
        "history": HISTORY,
        "history_pitch": CONTROL["history"].itemsize // HISTORY,
        "phases": [phase.name.lower() for phase in Phase],
    }


def _add_training(
    baked: Baked, name: str, structure: Structure, recipe: Recipe, validates: bool
) -> None:
    trainable, target = recipe.trainable(structure), Target()
    given = {key: shape for key, shape in _variables(structure).items() if key not in trainable}
    width = recipe.target_width(structure)

    def row_losses(values: Mapping[str, Value], make: Callable[..., Value]) -> Value:
        outputs = structure.output(values, make)
        return LOSSES[recipe.loss](outputs.reshape(outputs.shape[0], -1), values["@targets"])

    # The player makes the one buffer of records only as long as it needs to be.
    capacity = target.buffer_bytes // (4 * (math.prod(structure.input_shape) + width))
    plan = compile_training(
        row_losses,
        {INPUT: structure.input_shape, "@targets": (width,)},
        trainable,
        target,
        batch=recipe.batch_size,
        capacity=capacity,
        adaptive=isinstance(recipe.optimizer, Adam),
        validates=validates,
        given=given,
    )
    (records,) = plan.inputs
    facts = {
        "buffer": ARENA,
        "vectors": plan.vectors,
        "variables": plan.given,
        "records": records,
        "capacity": capacity,
        "target_width": width,
    }
    add_plan(baked, name, plan, facts)


def _optimizer(make: Callable[..., Optimizer]) -> dict[str, Any]:
    """The control fields that are fixed, and the field that each of a node's settings goes to."""
    marks = {"learning_rate": 0.375, "weight_decay": 0.625}
    fixed = control_settings(make(**marks))
    fields = {name: key for name in marks for key, value in fixed.items() if value == marks[name]}
    return {"plan": "adam" if isinstance(make(), Adam) else "sgd", "fixed": fixed, "fields": fields}


def _normalized(structure: Structure) -> dict[str, Any] | str:
    """The graph with standardisation in front, nothing if it has that, or why it cannot."""
    if MEAN in structure.constants:
        return {}
    try:
        wider = structure.normalized(np.zeros((1, *structure.input_shape), np.float32))
    except InputError as error:
        return str(error)
    graph = json.dumps(wider.source.to_json())
    return {"graph": graph, "mean": MEAN, "scale": SCALE, "shape": wider.constants[MEAN].shape}


def _variables(structure: Structure) -> dict[str, Shape]:
    statistics = {
        name: structure.constants[name] for name in (MEAN, SCALE) if name in structure.constants
    }
    return {**structure.parameters, **{name: data.shape for name, data in statistics.items()}}


def _output(structure: Structure, rows: int) -> Value:
    shapes = {INPUT: (rows, *structure.input_shape), **_variables(structure)}
    return structure.output({name: variable(name, shape) for name, shape in shapes.items()})


def _open(baked: Baked, model: bytes) -> Structure:
    opened = source.keep(baked, model)
    if not isinstance(opened, Model):
        raise InputError(f"The model is a {type(opened).__name__}, not a network.")
    return opened._network.structure
