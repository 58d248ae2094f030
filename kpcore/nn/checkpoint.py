"""What a trainer carries from one run to the next, and its place in a `.kpmodel` file."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from kpcore.compiler.network.control import STATE, Phase
from kpcore.data.weights import class_weight_json
from kpcore.errors import ModelFileError
from kpcore.graph.value import Array
from kpcore.modelfile import ModelFile, reading
from kpcore.nn import optimizers, storage
from kpcore.nn.checks import as_whole
from kpcore.nn.model import Model, model_in
from kpcore.nn.recipe import Recipe

CARRIED = ("first", "second", "best")


@dataclass(frozen=True, eq=False)
class Progress:
    state: Array = field(default_factory=lambda: np.zeros((), STATE))
    vectors: Mapping[str, Array] = field(default_factory=dict)
    losses: Array = field(default_factory=lambda: np.empty((0, 2), np.float32))
    """Each finished epoch's training and validation loss. NaN stands for no validation."""
    pending_loss: float = 0.0
    """The training loss of an epoch that is being validated."""
    validation_digest: int = 0
    """Tells whether the best loss so far was measured on the same rows."""

    def without_vectors(self) -> Progress:
        """For weights that have been given other units or another shape."""
        state = self.state.copy()
        state["first_mass"] = state["second_mass"] = 0
        return replace(self, state=state, vectors={})


def to_file(model: Model, recipe: Recipe, progress: Progress) -> ModelFile:
    file = storage.to_file(model._network, model.labels)
    state = dict(zip(STATE.names or (), progress.state.item(), strict=True))
    trainer = {
        "recipe": vars(recipe)
        | {
            "optimizer": optimizers.to_json(recipe.optimizer),
            "class_weight": class_weight_json(recipe.class_weight),
        },
        "state": state,
        "pending_loss": progress.pending_loss,
        "validation_digest": progress.validation_digest,
    }
    arrays = {**progress.vectors, "losses": progress.losses}
    tensors = {f"trainer.{name}": array for name, array in arrays.items()}
    return ModelFile(file.graph, {**file.model, "trainer": trainer}, {**file.tensors, **tensors})


def from_file(file: ModelFile, name: str, device: str) -> tuple[Model, Recipe, Progress]:
    if not isinstance(file.model, dict) or "trainer" not in file.model:
        raise ModelFileError(
            f"{name} holds a model but no trainer. Open it with kpcore.load, or resume from a "
            "file that save_checkpoint wrote."
        )
    model = model_in(file, name, device)
    with reading(name), np.errstate(over="ignore"):
        trainer = file.model["trainer"]
        settings = dict(trainer["recipe"])
        recipe = Recipe(**settings | {"optimizer": optimizers.from_json(settings["optimizer"])})
        state = np.array(tuple(trainer["state"][key] for key in STATE.names or ()), STATE)
        Phase(int(state["phase"]))
        if state["epoch"] >= 2**31:
            raise ValueError(f"it claims {state['epoch']} epochs")
        count = sum(map(math.prod, recipe.trainable(model._network.structure).values()))
        stored = {key: file.tensors.get(f"trainer.{key}") for key in CARRIED}
        vectors = {key: vector for key, vector in stored.items() if vector is not None}
        for key, vector in vectors.items():
            if vector.shape != (count,) or vector.dtype != np.float32:
                raise ValueError(f"trainer.{key} is not {count} float32 numbers")
        losses = file.tensors["trainer.losses"].astype(np.float32).reshape(-1, 2)
        digest = as_whole("validation_digest", trainer["validation_digest"])
        pending = float(np.float32(float(trainer["pending_loss"])))
        progress = Progress(state, vectors, losses, pending, digest)
    return model, recipe, progress
