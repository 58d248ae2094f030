"""`Intake`: turns a data set's samples into what a training plan takes."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from kpcore.compiler.ports import TENSOR
from kpcore.data.features import Features
from kpcore.data.survey import spread_out
from kpcore.data.table import Table
from kpcore.data.weights import class_weights
from kpcore.errors import InputError
from kpcore.graph.value import Array, evaluate, variable
from kpcore.nn.adapting import Adaptation
from kpcore.nn.dataset import Dataset, Examples
from kpcore.nn.network import INPUT, TARGET_SCALE, Network
from kpcore.nn.recipe import SAMPLE_WEIGHTS, Recipe

PRIOR, LARGEST_PRIOR = 1.5, 0.05
"""A scaled regression has a weight decay of its loss times PRIOR times its features over its rows.

That keeps a few noisy rows from being learned by heart, and fades where the fit can be exact.
"""
GROWTH = 0.25
"""The samples are surveyed again once this share of them is new."""
TRIED_ROWS = 128
USEFUL_LOSS = 0.25
"""Below this, a model has learned something that holds for the samples."""
LEAST_TRAVEL = 1e-3
"""A training whose steps times its rate stay under this could not learn anything again."""


class Intake:
    """It surveys the samples that there are, and says when later ones call for another survey."""

    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        data: Dataset,
        labels: tuple[str, ...],
        epochs: int,
    ) -> None:
        self._recipe = recipe
        samples, self._surveyed = data._all()
        self._count = count = len(samples.targets)
        adaptation = Adaptation(network, recipe, samples.rows, samples.targets)
        self.network = adaptation.exact
        self._target_limits = Features(limits=adaptation.target_limits)
        travel = recipe.rate * epochs * math.ceil(count / recipe.batch_size)
        if adaptation.loosened and travel > LEAST_TRAVEL and not self._is_useful(samples):
            self.network = adaptation.loosened
        self.is_changed = (
            self.network.structure is not network.structure
            or self.network.features is not network.features
        )
        """Whether it takes other rows or other weights than the network that it was given."""
        seen = None if network.samples is None else max(network.samples, count)
        self.network = replace(self.network, samples=seen, meaning=recipe.meaning(samples.targets))
        self.is_weighted = samples.weights is not None or recipe.class_weight is not None
        self._class_weights = self._weigh_classes(samples, labels)
        self._mean_weight = self._weights(samples).mean() if self.is_weighted else 1.0
        self._range = self._range_of(samples) if data._is_open else None
        is_scaled = TARGET_SCALE in self.network.structure.constants and recipe.normalize
        self.guess_loss = 1.0 if is_scaled else max(1.0, float(np.abs(samples.targets).max()) ** 2)
        """About the most that a model loses if it knows nothing."""

    @property
    def prior(self) -> float:
        """It stands in for a weight decay that was not given."""
        structure, recipe = self.network.structure, self._recipe
        is_scaled = (structure.constants.get(TARGET_SCALE, np.ones(1)) != 1).any()
        is_ours = is_scaled and recipe.normalize and not recipe.optimizer.weight_decay
        if not is_ours or self.network.meaning != "numbers" or len(structure.input_shape) != 1:
            return 0.0
        features = len(self.network.features.names) or structure.input_shape[0]
        return min(PRIOR * features / self._count, LARGEST_PRIOR)

    def ports(self, samples: Examples) -> dict[str, Array]:
        ports = {
            INPUT: self.network.encoded(samples.rows),
            "targets": self._target_limits.narrowed(samples.targets),
        }
        if self.is_weighted:
            ports[SAMPLE_WEIGHTS] = (self._weights(samples) / self._mean_weight).astype(np.float32)
        return ports

    def is_outdated(self, samples: Examples, added: int) -> bool:
        """After these samples, with which the data set has been given `added` in all."""
        if added <= self._surveyed or self._range is None:
            return False
        features, rows = self.network.features, samples.rows
        if added - self._surveyed >= GROWTH * self._count:
            return True
        if isinstance(rows, Table) and features.extended(rows) is not features:
            return True
        (low, high), (new_low, new_high) = self._range, self._range_of(samples)
        return bool(((new_low < 2 * low - high) | (new_high > 2 * high - low)).any())

    def _range_of(self, samples: Examples) -> tuple[Array, Array]:
        parts = self.network.features.numbers(samples.rows), samples.targets
        values = np.hstack([part.reshape(len(part), -1) for part in parts])
        return values.min(axis=0), values.max(axis=0)

    def _weigh_classes(self, samples: Examples, labels: tuple[str, ...]) -> Array | None:
        recipe, outputs = self._recipe, math.prod(self.network.structure.output_shape)
        if recipe.class_weight is None:
            return None
        if recipe.is_regression(samples.targets) or samples.targets.size != len(samples.targets):
            raise InputError(
                "class_weight needs one class for each row, but the targets are numbers. Leave it "
                "out, or give sample_weight."
            )
        totals = np.bincount(_classes(samples.targets), samples.weights, max(outputs, 2))
        return class_weights(recipe.class_weight, totals, range(len(totals)), labels)

    def _weights(self, samples: Examples) -> Array:
        weights = np.ones(len(samples.targets)) if samples.weights is None else samples.weights
        if self._class_weights is None:
            return weights
        return weights * self._class_weights.take(_classes(samples.targets), mode="clip")

    def _is_useful(self, samples: Examples) -> bool:
        network, tried = self.network, spread_out(len(samples.targets), TRIED_ROWS)
        tensors = {**network.weights, **network.structure.statistics}
        given = {TENSOR + name: data for name, data in tensors.items()} | {
            INPUT: network.encoded(samples.rows[tried]),
            "targets": self._target_limits.narrowed(samples.targets[tried]).reshape(len(tried), -1),
        }
        ports = {name: variable(name, data.shape) for name, data in given.items()}
        with np.errstate(all="ignore"):
            (losses,) = evaluate([self._recipe.row_losses(network.structure, ports)], given)
            return bool(losses.mean() < USEFUL_LOSS)


def _classes(targets: Array) -> Array:
    return np.rint(targets.ravel()).astype(np.intp)
