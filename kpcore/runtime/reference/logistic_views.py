"""The logistic kernels' buffers, seen as arrays."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kpcore.compiler.format import Dispatch
from kpcore.compiler.logistic.layout import CONTROL, Layout

Bytes: TypeAlias = NDArray[np.uint8]
Floats: TypeAlias = NDArray[np.floating[Any]]

BIAS, LOSS, WEIGHT = -4, -3, -2


def control_of(control: Bytes) -> Any:
    return control.view(CONTROL)[0]


def vectors_of(dispatch: Dispatch, vectors: Bytes) -> Floats:
    """Indexed by vector, output and float. Partial sums have this shape too."""
    return vectors.view(np.float32).reshape(-1, *Layout.of(dispatch).vector_shape)


def moments_of(dispatch: Dispatch, moments: Bytes) -> Floats:
    """Indexed by slot, feature and (weight, mean, variance, 0)."""
    return moments.view(np.float32).reshape(-1, dispatch.constants["stride"], 4)


def chunk_of(dispatch: Dispatch, control: Bytes, chunk: Bytes) -> tuple[Floats, Floats, Floats]:
    """The live rows, their labels and their sample weights."""
    capacity, first_row = dispatch.push[:2]
    stride = dispatch.constants["stride"]
    live = min(capacity, max(int(control_of(control)["settings"]["rows"]) - first_row, 0))
    floats = chunk.view(np.float32)
    labels = floats[capacity * stride :]
    weights = labels[capacity:] if dispatch.constants["weighted"] else np.ones(live, np.float32)
    return floats[: live * stride].reshape(live, stride), labels[:live], weights[:live]
