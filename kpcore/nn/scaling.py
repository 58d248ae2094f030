"""A network's scaling of its input and its output, and how that follows the data."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kpcore.data.survey import FEWEST_ROWS, Survey
from kpcore.graph.stored import Graph
from kpcore.graph.value import Array, Shape
from kpcore.nn import ends
from kpcore.nn.network import MEAN, SCALE, TARGET_MEAN, TARGET_SCALE, Structure

WIDEST, NARROWEST = 3.0, 0.1
"""Values are near unit range if their mean and their spread keep to these."""
NARROWEST_TRAINED = 0.02
"""Training on a narrow part of what a model knows is no reason to scale it anew."""
MOSTLY_OFF_SLACK = 10.0
"""A feature that is mostly off has a small spread even if it is of unit range when it is on."""
FEW_ROWS_SLACK = 3.0
"""A few rows can seem wider or narrower than their source is."""
OUTGROWN = 10.0
"""After so great a change, exactly equivalent weights may be too large to learn from."""


class Scale(NamedTuple):
    """Scaled values are (x - mean) * factor. addons/kompute/host/network/scale.gd is its twin."""

    mean: Array
    factor: Array
    """It is 0 for a feature that has never varied."""

    @property
    def spread(self) -> Array:
        return np.divide(1, self.factor, np.zeros(len(self.factor)), where=self.factor != 0)

    def fitted(self, found: Survey, constant: Array | float) -> Scale:
        """Standardises every feature. One that does not vary gets the factor `constant`."""
        factor = np.zeros(len(found.spread)) + constant
        return Scale(found.mean, np.divide(1, found.spread, factor, where=found.spread > 1e-30))

    def misfits(self, found: Survey, narrowest: float) -> Array:
        """Which features this leaves far from unit range."""
        spread, offset = found.spread * self.factor, np.abs(found.mean - self.mean) * self.factor
        is_lost = (found.spread > 1e-30) & (found.is_dense | (self.factor == 0))
        slack = 1.0 if found.count >= FEWEST_ROWS else FEW_ROWS_SLACK
        is_wide = np.maximum(spread, offset) > WIDEST * slack
        least = narrowest / np.where(found.is_mostly_off, MOSTLY_OFF_SLACK, slack**2)
        return np.asarray(is_wide | (is_lost & (spread < least)))

    def followed(self, found: Survey) -> Scale:
        """For a trained model: only the features that no longer fit are standardised anew."""
        misfits, new = self.misfits(found, NARROWEST_TRAINED), self.fitted(found, self.factor)
        return Scale(*(np.where(misfits, a, b) for a, b in zip(new, self, strict=True)))

    def is_outgrown_by(self, new: Scale) -> bool:
        """Whether some feature has grown greatly, or has left its old range altogether."""
        shift = np.abs(new.mean - self.mean)
        has_left = shift * np.minimum(self.factor, new.factor) > WIDEST
        return bool((has_left | (np.maximum(new.spread, shift) * self.factor > OUTGROWN)).any())


def input_problem(structure: Structure) -> str:
    """Why its input cannot be scaled, or nothing."""
    if structure.lookups:
        return "The input holds an embedding's indices, which cannot be normalised."
    if structure.rows.packing or any(port.dtype.kind != "f" for port in structure.real_inputs):
        return "Only a single input of floats can be normalised."
    return ""


def scaled(structure: Structure) -> Structure:
    """With all the scaling that it can have. What is new leaves the values as they are."""
    structure = with_scaled_input(structure)
    source, constants = structure.source, structure.constants
    is_bounded = ends.head_of(structure.output_for(1)).kind
    if TARGET_MEAN in constants or is_bounded or not isinstance(source, Graph):
        return structure
    added = _neutral(TARGET_MEAN, TARGET_SCALE, structure.output_shape)
    source = source.rescaled(TARGET_MEAN, TARGET_SCALE)
    return replace(structure, source=source, constants={**constants, **added})


def with_scaled_input(structure: Structure) -> Structure:
    if MEAN in structure.constants or input_problem(structure):
        return structure
    constants = {**structure.constants, **_neutral(MEAN, SCALE, structure.input_shape)}
    return replace(structure, source=structure.source.scaled(MEAN, SCALE), constants=constants)


def can_shift_output(structure: Structure) -> bool:
    """Whether its last layer can give values below the targets' mean."""
    last = structure.layers[-1].name if structure.layers else ""
    return not last.startswith(("relu", "softplus", "gelu", "silu", "leakyrelu"))


def statistics_shape(row_shape: Shape) -> Shape:
    """An image has a mean and a scale for each channel, and any other row for each value."""
    return (1, row_shape[0], 1, 1) if len(row_shape) == 3 else (1, *row_shape)


def _neutral(mean: str, scale: str, row_shape: Shape) -> dict[str, Array]:
    shape = statistics_shape(row_shape)
    return {mean: np.zeros(shape, np.float32), scale: np.ones(shape, np.float32)}
