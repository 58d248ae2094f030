"""What a trainer was asked to do, checked against its network."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kpcore import inputs
from kpcore.compiler.format import Plan
from kpcore.compiler.network import training
from kpcore.compiler.ports import TENSOR, Bounds
from kpcore.compiler.target import Target
from kpcore.data.weights import ClassWeight, as_class_weight
from kpcore.errors import InputError
from kpcore.graph.checks import MAX_FLOAT
from kpcore.graph.losses import LOSSES
from kpcore.graph.movement import one_hot
from kpcore.graph.value import Array, Shape, Value, apply, constant
from kpcore.nn import ends
from kpcore.nn.checks import as_list, as_whole, chosen
from kpcore.nn.network import (
    INPUT,
    TARGET_SCALE,
    VALUE,
    Structure,
    batched,
    layer_of,
    require_indices,
)
from kpcore.nn.optimizers import Adam, Optimizer, control_settings

SAMPLE_WEIGHTS = "sample_weights"
UNMEASURED = MAX_FLOAT
"""The best validation loss, before there is one."""


@dataclass
class Recipe:
    loss: str
    optimizer: Optimizer
    batch_size: int
    clip_norm: float | None
    frozen: Sequence[str]
    normalize: bool | str
    seed: int
    class_weight: ClassWeight = None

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
        self.frozen, self.class_weight = tuple(frozen), as_class_weight(self.class_weight)
        if self.normalize not in ("auto", None, True, False):
            raise InputError(f'normalize is {self.normalize!r:.80}; use "auto", True or False.')
        self.normalize = "auto" if self.normalize in ("auto", None) else bool(self.normalize)
        self.seed = as_whole("seed", self.seed)

    def trainable(self, structure: Structure) -> dict[str, Shape]:
        if structure.compressed:
            raise InputError(
                'The model has compressed weights. To train it, import it with weights="float32".'
            )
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

    def check_targets(self, structure: Structure, targets: Array) -> None:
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

    def is_regression(self, targets: Array) -> bool:
        return self.meaning(targets) == "numbers"

    def meaning(self, targets: Array) -> str:
        """What a last layer's outputs are after training on these."""
        if self.loss in ("mse", "huber"):
            return "probabilities" if ((targets == 0) | (targets == 1)).all() else "numbers"
        return "binary_logits" if self.loss == "bce" and targets[0].size > 1 else "logits"

    @property
    def rate(self) -> float:
        return control_settings(self.optimizer)["rate"]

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
        weighted: bool = False,
    ) -> Plan:
        """The plan starts with this recipe's settings. `capacity` counts validation rows too."""
        trainable = self.trainable(structure)
        fixed = {n: shape for n, shape in structure.variables.items() if n not in trainable}

        def row_losses(values: Mapping[str, Value], make: Callable[..., Value]) -> Value:
            losses = self.row_losses(structure, values, make)
            return losses * values[SAMPLE_WEIGHTS] if weighted else losses

        fields: dict[str, tuple[Shape, Bounds | None]] = {
            INPUT: (structure.input_shape, structure.input_bounds),
            "targets": ((self.target_width(structure),), self._target_bounds(structure)),
        }
        if weighted:
            fields[SAMPLE_WEIGHTS] = (1,), None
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

    def row_losses(
        self, structure: Structure, ports: Mapping[str, Value], make: Callable[..., Value] = apply
    ) -> Value:
        """From the variables of a plan."""
        outputs, targets = structure.output_from_ports(ports, make), ports["targets"]
        rows, (head, logits) = outputs.shape[0], ends.head_of(outputs)
        if self.loss in ("mse", "huber") and TARGET_SCALE in structure.constants:
            errors = (outputs - targets.reshape(outputs.shape)) / ports[TENSOR + TARGET_SCALE]
            return LOSSES[self.loss](errors.reshape(rows, -1), constant(0.0))
        if self.loss == "cross_entropy" and head == "sigmoid":
            return LOSSES["bce"](logits, one_hot(targets, outputs.shape[1]))
        if self.loss == "bce" and head == "softmax":
            outputs = apply("log", (outputs + 1e-7) / (1.0 - outputs + 1e-7))
        elif self.loss in ("bce", "cross_entropy") and head in ("sigmoid", "softmax"):
            outputs = logits
        return LOSSES[self.loss](outputs.reshape(rows, -1), targets)

    def _target_bounds(self, structure: Structure) -> Bounds:
        if self.loss == "cross_entropy":
            return Bounds.indices("label", structure.output_shape[0])
        return Bounds("label", 0, 1) if self.loss == "bce" else VALUE._replace(noun="target")
