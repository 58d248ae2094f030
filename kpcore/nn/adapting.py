"""Fits a network to its samples before it trains: its features, its input's width, its scaling.

addons/kompute/host/network/adaptation.gd is its twin.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from kpcore.data.features import Limits
from kpcore.data.survey import FEWEST_ROWS, Survey, spread_out, survey
from kpcore.data.table import Table
from kpcore.errors import InputError
from kpcore.graph.stored import Graph
from kpcore.graph.value import Array, Shape
from kpcore.nn import ends, scaling
from kpcore.nn.network import INPUT, MEAN, SCALE, TARGET_MEAN, TARGET_SCALE, Network, layer_of
from kpcore.nn.recipe import Recipe
from kpcore.nn.scaling import NARROWEST, Scale

SAMPLED_PIXELS = 1 << 14
MOST_STRAY_TARGETS = 0.005
"""More than this share are rare outcomes, which must be learned."""
OUT_OF_REACH = 10.0
"""A target this large cannot be meant for a last layer that stays within ±1."""
LOPSIDED = 32.0
"""An optimiser's steps cannot suit two layers whose weights differ by more than this factor."""


class Adaptation:
    """Its results are the attributes."""

    def __init__(
        self, network: Network, recipe: Recipe, rows: Table | Array, targets: Array
    ) -> None:
        self._recipe, self._is_new = recipe, network.samples == 0
        if isinstance(rows, Table):
            network = _with_columns(network, rows, recipe.seed)
        self.exact = network
        """It predicts as the network did, if that was trained."""
        self.loosened: Network | None = None
        """If there is one, it is better to learn from, but forgets what outgrown features meant."""
        self.target_limits: dict[int, Limits] = {}
        self._new_statistics: dict[str, Array] = {}
        self._is_outgrown = False
        is_ours = network.samples is not None or network.structure.statistics
        is_first = recipe.normalize is True and MEAN not in network.structure.constants
        has_enough = is_first or len(rows) >= min(network.samples or FEWEST_ROWS, FEWEST_ROWS)
        if recipe.normalize and (is_ours or is_first) and (has_enough or self._is_new):
            self._scale_input(network.features.numbers(rows), is_first)
            if recipe.is_regression(targets):
                self._scale_targets(targets)
        if self._new_statistics and not self._is_new:
            self._balance()
        if self._is_outgrown:
            structure = self.exact.structure.with_statistics(self._new_statistics)
            self.loosened = replace(self.exact, structure=structure, weights=network.weights)

    def _scale_input(self, numbers: Array, is_first: bool) -> None:
        structure, features = self.exact.structure, self.exact.features
        if problem := scaling.input_problem(structure):
            if is_first:
                raise InputError(f"{problem} Leave normalize out.")
            return
        is_image = len(structure.input_shape) == 3
        if features.names:
            numbers = np.pad(numbers, [(0, 0), (0, structure.input_shape[0] - numbers.shape[1])])
        matrix = _by_statistic(numbers, structure.input_shape)
        old = self._scale(MEAN, SCALE, matrix.shape[1])
        old = old._replace(mean=old.mean + features.origins(len(old.mean)))
        found = survey(matrix, features.limits, None if self._is_new else (old.mean, old.spread))
        if not is_image and found.limits != features.limits:
            features = replace(features, limits=found.limits)
        if is_first or (self._is_new and (found.limits or old.misfits(found, NARROWEST).any())):
            new = old.fitted(found, 0.0 if self._is_new and not is_image else old.factor)
        else:
            new = old if self._is_new else old.followed(found)
        origins = features.origins(len(new.mean))
        has_moved = (origins != self.exact.features.origins(len(origins))).any()
        self.exact = replace(self.exact, features=features)
        if not (is_first or has_moved or _differ(old, new)):
            return
        layer = self._unfrozen(ends.first_linear(structure))
        # Only a linear layer can make up for another scale.
        kept = new if layer or self._is_new or is_first else old
        self._state(
            MEAN, SCALE, (kept.mean - origins, kept.factor), (new.mean - origins, new.factor)
        )
        self._is_outgrown |= not self._is_new and (old.is_outgrown_by(new) or kept is not new)
        if layer and not self._is_new:
            weight, bias = (self.exact.weights[name] for name in layer)
            shift = (new.mean - old.mean) * old.factor
            self._set(layer, weight * (old.factor * new.spread)[:, None], bias + shift @ weight)

    def _scale_targets(self, targets: Array) -> None:
        structure = self.exact.structure
        matrix = _by_statistic(targets, structure.output_shape)
        old = self._scale(TARGET_MEAN, TARGET_SCALE, matrix.shape[1])
        old = old._replace(factor=old.spread)
        known = None if self._is_new else (old.mean, old.spread)
        found = survey(matrix, None, known, MOST_STRAY_TARGETS)
        if len(structure.output_shape) != 3:
            self.target_limits = found.limits
        if not scaling.can_shift_output(structure):
            spread = np.hypot(found.spread, found.mean)
            found = replace(found, mean=0 * found.mean, spread=spread)
        new = old.followed(found)
        if self._is_new and old.misfits(found, NARROWEST).any():
            new = old.fitted(found, old.factor)
        if not _differ(old, new):
            return
        if TARGET_MEAN not in scaling.scaled(structure).constants:
            self._require_within_reach(found)
            return
        layer = self._unfrozen(ends.last_linear(structure))
        kept = new if layer or self._is_new else old
        self._state(TARGET_MEAN, TARGET_SCALE, (kept.mean, kept.spread), (new.mean, new.spread))
        self._is_outgrown |= not self._is_new and (new.is_outgrown_by(old) or kept is not new)
        if layer and not self._is_new:
            weight, bias = (self.exact.weights[name] for name in layer)
            ratio, shift = old.spread * new.factor, (old.mean - new.mean) * new.factor
            self._set(layer, weight * ratio, bias * ratio + shift)

    def _balance(self) -> None:
        """Many small changes of scale add up, to weights that are too large at one end."""
        structure, weights = self.exact.structure, self.exact.weights
        first, last = ends.first_linear(structure), ends.last_linear(structure)
        names = ends.counterweights(structure)
        if names and all(self._unfrozen((name,)) for name in (*names, last[0])):
            sizes = [np.abs(weights[name]).max() for name in (first[0], last[0])]
            if 0 < LOPSIDED * min(sizes) < max(sizes):
                factor = math.sqrt(sizes[0] / sizes[1])
                self._set(names, *(weights[name] / factor for name in names))
                self._set(last[:1], weights[last[0]] * factor)
        if first and np.abs(self.exact.weights[first[0]]).max() > scaling.OUTGROWN:
            self._is_outgrown = True

    def _require_within_reach(self, found: Survey) -> None:
        head = ends.head_of(self.exact.structure.output_for(1)).kind
        if head and (size := (np.abs(found.mean) + found.spread).max()) > OUT_OF_REACH:
            raise InputError(
                f"The targets reach about {size:.3g}, but the model ends in a {head}, which stays "
                "within ±1. Leave that layer out."
            )

    def _scale(self, mean: str, scale: str, width: int) -> Scale:
        constants = self.exact.structure.constants
        if mean not in constants:
            return Scale(np.zeros(width), np.ones(width))
        return Scale(*(constants[name].ravel().astype(np.float64) for name in (mean, scale)))

    def _state(
        self, mean: str, scale: str, kept: tuple[Array, Array], new: tuple[Array, Array]
    ) -> None:
        """Gives the exact network the first of these statistics, and notes the second."""
        structure = scaling.scaled(self.exact.structure)

        def tensors(values: tuple[Array, Array]) -> dict[str, Array]:
            shaped = (
                own.astype(np.float32).reshape(structure.constants[mean].shape) for own in values
            )
            return dict(zip((mean, scale), shaped, strict=True))

        self.exact = replace(self.exact, structure=structure.with_statistics(tensors(kept)))
        self._new_statistics |= tensors(new)

    def _set(self, layer: tuple[str, ...], *values: Array) -> None:
        changed = {name: own.astype(np.float32) for name, own in zip(layer, values, strict=True)}
        self.exact = replace(self.exact, weights={**self.exact.weights, **changed})

    def _unfrozen(self, layer: tuple[str, ...]) -> tuple[str, ...]:
        return () if layer and layer_of(layer[0]) in self._recipe.frozen else layer


def _differ(old: Scale, new: Scale) -> bool:
    return not all(map(np.array_equal, old, new))


def _by_statistic(values: Array, row_shape: Shape) -> Array:
    """A matrix with a column for each mean. Of images, it has only a sample of the pixels."""
    if len(row_shape) != 3:
        return values.reshape(len(values), -1)
    planes = values.reshape(len(values), row_shape[0], -1)
    rows, pixels = np.divmod(
        spread_out(len(planes) * planes.shape[2], SAMPLED_PIXELS), planes.shape[2]
    )
    return planes[rows, :, pixels]


def _with_columns(network: Network, table: Table, seed: int) -> Network:
    """With features for these rows, and an input that is wide enough for them."""
    features, structure = network.features.extended(table), network.structure
    if features is network.features:
        return network
    network = replace(network, features=features)
    (width,), wanted = structure.input_shape, len(features.names)
    if wanted <= width:
        return network
    layer = ends.first_linear(structure)
    if not layer:
        raise InputError(
            f"The columns make {wanted} features, with one for each category, but the model takes "
            f"{width}. Give it that many inputs, or begin it with a Linear layer."
        )
    network = widened(network, wanted)
    if network.samples != 0:
        return network
    bound, shape = 1 / math.sqrt(wanted), network.weights[layer[0]].shape
    weight = np.random.default_rng(seed).uniform(-bound, bound, shape).astype(np.float32)
    return replace(network, weights={**network.weights, layer[0]: weight})


def widened(network: Network, wanted: int) -> Network:
    """With a wider input. It must begin with a linear layer, whose new weights are zeros."""
    structure, graph = network.structure, network.structure.source
    assert isinstance(graph, Graph)
    (width,), name = structure.input_shape, ends.first_linear(structure)[0]
    weight = np.pad(network.weights[name], [(0, wanted - width), (0, 0)])
    more = {
        key: np.pad(structure.constants[key], [(0, 0), (0, wanted - width)])
        for key in (MEAN, SCALE)
        if key in structure.constants
    }
    first, *rest = structure.layers
    described = first.description.replace(f"in_features={width},", f"in_features={wanted},")
    structure = replace(
        structure,
        source=replace(graph, inputs={INPUT: (wanted,)}),
        constants={**structure.constants, **more},
        parameters={**structure.parameters, name: weight.shape},
        layers=(first._replace(description=described), *rest),
    )
    return replace(network, structure=structure, weights={**network.weights, name: weight})
