"""Plans for a network. They serve every model of its architecture, whatever the weights."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from kpcore.bake import playing, prediction, running, source
from kpcore.bake.file import Baked, as_json
from kpcore.bake.plans import PORTABLE, add_variants, noting_problems
from kpcore.compiler.network.training import CHECK, CLIPPED_STEP, VALIDATE
from kpcore.errors import InputError
from kpcore.graph.losses import LOSSES
from kpcore.modelfile import ModelFile
from kpcore.nn import adapting, ends, scaling, storage
from kpcore.nn.feeds import as_carry
from kpcore.nn.model import Model
from kpcore.nn.network import Structure
from kpcore.nn.optimizers import SGD, Adam, Optimizer
from kpcore.nn.recipe import Recipe
from kpcore.onnx.operators.program import Program

OPTIMIZERS: dict[str, Optimizer] = {"adam": Adam(), "sgd": SGD(momentum=0.9)}
"""The host writes the rate and the weight decay, which is all that sets AdamW apart."""
LEAST_WIDTH = 32
"""An input that named rows outgrow gets this many values, or a larger power of two."""


def add_prediction(baked: Baked, model: bytes) -> None:
    """The plans behind `predict`, a brain's play and, for an imported model, `run`."""
    structure = structure_of(baked, model)
    with noting_problems(baked, "predict"):
        prediction.add_predict(baked, structure)
    if isinstance(structure.source, Program):
        with noting_problems(baked, "run"):
            running.add_run(baked, structure)
    with noting_problems(baked, "play"):
        playing.add_play(baked, structure)
    with noting_problems(baked, "normalized"):
        baked.blobs["normalized"] = as_json(normalized(structure))


def add_carrying(baked: Baked, model: bytes) -> None:
    """The plans behind `run` for a node that carries outputs over to the next call."""
    structure = structure_of(baked, model)
    with noting_problems(baked, "run"):
        carry = as_carry(json.loads(baked.request["carry"]), structure.source)
        running.add_run(baked, structure, carry=carry)


def add_training(baked: Baked, model: bytes) -> None:
    """One plan for each loss and kind of optimiser."""
    structure = structure_of(baked, model)
    for loss, optimizer in itertools.product(LOSSES, OPTIMIZERS):
        name = f"train {loss} {optimizer}"
        recipe = recipe_for(name, baked.request)
        recipe.trainable(structure)
        with noting_problems(baked, name):
            # The addon makes the buffers of samples only as long as they need to be.
            widest = max(math.prod(structure.input_shape), recipe.target_width(structure))
            capacity = max(1, PORTABLE.buffer_bytes // (4 * widest))
            programs = CLIPPED_STEP, VALIDATE, CHECK
            settings = {"capacity": capacity, "programs": programs, "batch": recipe.batch_size}
            add_variants(baked, name, partial(recipe.compile, structure, weighted=True, **settings))  # type: ignore[arg-type]


def variants(file: ModelFile, name: str) -> list[ModelFile]:
    """The other architectures that training in a game may give a network, as its samples require.

    addons/kompute/host/network/variants.gd makes the same ones.
    """
    network, found = storage.from_file(file, name), []
    structure = network.structure
    if network.samples is not None or structure.statistics:
        network = replace(network, structure=scaling.scaled(structure))
        found.append(network)
    takes_names = network.samples == 0 or network.features.names
    if takes_names and len(structure.input_shape) == 1 and ends.first_linear(structure):
        width = max(LEAST_WIDTH, 1 << structure.input_shape[0].bit_length())
        found.append(adapting.widened(network, width))
    return [storage.to_file(own) for own in found]


def recipe_for(name: str, request: Mapping[str, str]) -> Recipe:
    """`name` is that of a plan, such as "train mse adam"."""
    _, loss, optimizer = name.split()
    frozen = [layer for layer in request["frozen"].split(",") if layer]
    return Recipe(loss, OPTIMIZERS[optimizer], int(request["batch_size"]), None, frozen, False, 0)


def normalized(structure: Structure) -> dict[str, Any]:
    """What the addon needs to know to scale a model. executors/executor.gd explains each field."""
    wider = scaling.scaled(structure)
    return {
        "graph": json.dumps(wider.source.to_json()),
        "input_graph": json.dumps(scaling.with_scaled_input(structure).source.to_json()),
        "tensors": {name: list(data.shape) for name, data in wider.statistics.items()},
        "input_problem": scaling.input_problem(structure),
        "first": list(ends.first_linear(structure)),
        "last": list(ends.last_linear(structure)),
        "counterweights": list(ends.counterweights(structure)),
        "bound": ends.head_of(structure.output_for(1)).kind,
        "shifts": scaling.can_shift_output(structure),
    }


def structure_of(baked: Baked, model: bytes) -> Structure:
    opened = source.keep(baked, model)
    if not isinstance(opened, Model):
        raise InputError(f"The model is a {type(opened).__name__}, not a network.")
    return opened._network.structure
