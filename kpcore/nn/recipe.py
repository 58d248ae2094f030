"""What a trainer was asked to do, checked against its network."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kpcore import inputs
from kpcore.compiler.format import Plan
from kpcore.compiler.network import training
from kpcore.compiler.ports import Bounds
from kpcore.compiler.target import Target
from kpcore.errors import InputError
from kpcore.graph.losses import LOSSES
from kpcore.graph.value import Array, Shape, Value
from kpcore.nn.checks import as_list, as_whole, chosen
from kpcore.nn.network import INPUT, VALUE, Structure, batched, layer_of, require_indices
from kpcore.nn.optimizers import Adam, Optimizer, control_settings

UNMEASURED = float(np.finfo(np.float32).max)
"""The best validation loss, before there is one."""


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

    @property
    def step(self) -> str:
        """The program that takes a step."""
        return training.STEP if self.clip_norm is None else training.CLIPPED_STEP

    def compile(
        self,
        structure: Structure,
        target: Target,
        capacity: int,
        programs: Collection[str] = (),
        batch: int | None = None,
    ) -> Plan:
        """The plan starts with this recipe's settings. `capacity` counts validation rows too."""
        trainable = self.trainable(structure)
        fixed = {n: shape for n, shape in structure.variables.items() if n not in trainable}

        def row_losses(values: Mapping[str, Value], make: Callable[..., Value]) -> Value:
            outputs = structure.output_from_ports(values, make)
            return LOSSES[self.loss](outputs.reshape(outputs.shape[0], -1), values["targets"])

        fields = {
            INPUT: (structure.input_shape, structure.input_bounds),
            "targets": ((self.target_width(structure),), self._target_bounds(structure)),
        }
        plan = training.compile_training(
            training.Objective(row_losses, fields, trainable, fixed),
            target,
            batch=batch or min(self.batch_size, capacity),
            capacity=capacity,
            adaptive=isinstance(self.optimizer, Adam),
            programs=[self.step, *programs],
        )
        settings = {"seed": self.seed, "clip_norm": self.clip_norm or 0, "best_loss": UNMEASURED}
        return plan.with_values(control_settings(self.optimizer) | settings)

    def _target_bounds(self, structure: Structure) -> Bounds:
        if self.loss == "cross_entropy":
            return Bounds.indices("label", structure.output_shape[0])
        return Bounds("label", 0, 1) if self.loss == "bce" else VALUE._replace(noun="target")
