"""What training produces."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpcore.compiler.logistic.layout import output_count
from kpcore.compiler.ports import TENSOR
from kpcore.data.features import Features


@dataclass(frozen=True, eq=False)
class Trained:
    """Never changed, only replaced, so that one thread can predict while another trains.

    Scores are `(x - mean) @ weights.T + bias`, for the x that `features` makes of a row. Folding
    the mean into the bias would lose precision for features that lie far from zero.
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
    features: Features = field(default_factory=Features)

    @classmethod
    def blank(cls, classes: NDArray[Any], width: int) -> Trained:
        weights = np.zeros((output_count(len(classes)), width), np.float32)
        return cls(classes, weights, weights.sum(axis=1), weights[0], weights[0])

    @property
    def width(self) -> int:
        return len(self.mean)

    @property
    def intercept(self) -> NDArray[np.float64]:
        """The bias for features that are not centred."""
        return self.bias - self.weights.astype(np.float64) @ (
            self.mean + self.features.origins(self.width)
        )

    @cached_property
    def ports(self) -> dict[str, NDArray[np.float32]]:
        """What a plan that predicts with it is given."""
        return {TENSOR + name: getattr(self, name) for name in ("weights", "bias", "mean")}
