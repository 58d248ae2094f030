"""What training produces."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpcore.compiler.logistic.layout import Layout, output_count


@dataclass(frozen=True, eq=False)
class Trained:
    """Never changed, only replaced, so that one thread can predict while another trains.

    Scores are `(x - mean) @ weights.T + bias`. Folding the mean into the bias would lose
    precision for features that lie far from zero.
    """

    classes: NDArray[Any]
    weights: NDArray[np.float32]
    bias: NDArray[np.float32]
    mean: NDArray[np.float32]
    variance: NDArray[np.float32]
    seen: float = 0.0
    """The total sample weight of the rows behind `mean` and `variance`."""
    losses: NDArray[np.float32] | tuple[()] = ()
    converged: bool = False
    device: str = "cpu"
    device_reason: str = ""

    @classmethod
    def blank(cls, classes: NDArray[Any], features: int) -> Trained:
        weights = np.zeros((output_count(len(classes)), features), np.float32)
        return cls(classes, weights, weights[:, 0], weights[0], weights[0])

    @property
    def features(self) -> int:
        return len(self.mean)

    @property
    def intercept(self) -> NDArray[np.float64]:
        """The bias for features that are not centred."""
        return self.bias - self.weights.astype(np.float64) @ self.mean

    def as_vector(self, layout: Layout) -> NDArray[np.float32]:
        vector = np.zeros(layout.vector_shape, np.float32)
        vector[:, : self.features], vector[:, -4] = self.weights, self.bias
        return vector


def padded(rows: NDArray[np.float32], stride: int) -> NDArray[np.float32]:
    """The rows, with zeros added to make each `stride` long."""
    if rows.shape[1] == stride:
        return rows
    wide = np.zeros((len(rows), stride), np.float32)
    wide[:, : rows.shape[1]] = rows
    return wide
