"""What a trainer was asked to do, checked against its network."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kpcore import inputs
from kpcore.compiler.network.training import TrainingPlan, compile_training
from kpcore.compiler.target import Target
from kpcore.errors import InputError
from kpcore.graph.losses import LOSSES
from kpcore.graph.value import Array, Shape, Value, constant
from kpcore.nn.checks import as_list, as_whole, chosen
from kpcore.nn.network import INPUT, Network, Structure, batched, layer_of, require_indices
from kpcore.nn.optimizers import Adam, Optimizer


@dataclass
class Recipe:
    loss: str
    optimizer: Optimizer
    batch_size: int
    clip_norm: float | None
    frozen: Sequence[str]
    normalize: bool
    seed: int

    def __post_init__(self) -> None:
        chosen("loss", self.loss, LOSSES)
        if not isinstance(self.optimizer, Optimizer):
            raise InputError(
                f"optimizer is {self.optimizer!r}; use nn.SGD(...), nn.Adam(...) or nn.AdamW(...)."
            )
        self.batch_size = inputs.as_count("batch_size", self.batch_size)
        if self.clip_norm is not None:
            self.clip_norm = inputs.as_amount("clip_norm", self.clip_norm)
        if (frozen := as_list(self.frozen)) is None:
            raise InputError(f'frozen is {self.frozen!r}; give a list, such as ["linear_1"].')
        self.frozen, self.normalize = tuple(frozen), bool(self.normalize)
        self.seed = as_whole("seed", self.seed)

    def trainable(self, structure: Structure) -> dict[str, Shape]:
        layers = {layer_of(name): None for name in structure.parameters}
        for name in self.frozen:
            chosen("A frozen layer", name, layers)
        shapes = {
            name: shape
            for name, shape in structure.parameters.items()
            if layer_of(name) not in self.frozen
        }
        if not shapes:
            raise InputError("The model has nothing to train. Leave a layer with weights unfrozen.")
        return shapes

    def target_width(self, structure: Structure) -> int:
        shape = structure.output_shape
        if self.loss != "cross_entropy":
            return math.prod(shape)
        if len(shape) != 1 or shape[0] < 2:
            raise InputError(
                f'The model gives shape {batched(shape)}, but "cross_entropy" takes '
                '(batch, classes) with two classes or more. For one output, use "bce".'
            )
        return 1

    def check_samples(self, structure: Structure, rows: Array, targets: Array) -> None:
        structure.checked_rows(rows)
        shape = (1,) if self.loss == "cross_entropy" else structure.output_shape
        if targets.shape[1:] != shape and not (targets.ndim == 1 and math.prod(shape) == 1):
            wanted = "one label for each row" if self.loss == "cross_entropy" else batched(shape)
            last = f"layer {structure.layers[-1].name}" if structure.layers else "the model"
            raise InputError(
                f"The targets have shape {targets.shape}, but {last} gives "
                f'{batched(structure.output_shape)}, so "{self.loss}" takes {wanted}.'
            )
        if self.loss == "cross_entropy":
            require_indices(targets, structure.output_shape[0], "label", "The model's output")
        elif self.loss == "bce" and len(odd := np.argwhere((targets < 0) | (targets > 1))):
            raise InputError(
                f'Row {odd[0][0]} has label {targets[tuple(odd[0])]:g}. "bce" takes 0 to 1.'
            )

    def compile(
        self, network: Network, target: Target, capacity: int, validation_rows: int
    ) -> TrainingPlan:
        structure, trainable = network.structure, self.trainable(network.structure)
        fixed = {n: constant(data) for n, data in network.weights.items() if n not in trainable}

        def row_losses(values: Mapping[str, Value], make: Callable[..., Value]) -> Value:
            outputs = structure.output({**values, **fixed}, make)
            return LOSSES[self.loss](outputs.reshape(outputs.shape[0], -1), values["@targets"])

        return compile_training(
            row_losses,
            {INPUT: structure.input_shape, "@targets": (self.target_width(structure),)},
            trainable,
            target,
            batch=min(self.batch_size, capacity),
            capacity=validation_rows + capacity,
            adaptive=isinstance(self.optimizer, Adam),
            validates=validation_rows > 0,
            clips=self.clip_norm is not None,
        )
