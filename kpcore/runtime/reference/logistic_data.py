"""The twins of the logistic kernels that read rows, or the statistics of rows."""

from __future__ import annotations

import numpy as np

from kpcore.compiler.format import Dispatch
from kpcore.compiler.logistic.layout import (
    ANCHOR,
    CURRENT,
    EARLIER,
    MODEL,
    SCALE,
    SHARES,
    TRIAL,
    Status,
)
from kpcore.runtime.reference.logistic_solvers import descend
from kpcore.runtime.reference.logistic_views import (
    BIAS,
    LOSS,
    WEIGHT,
    Bytes,
    Floats,
    chunk_of,
    control_of,
    moments_of,
    vectors_of,
)


def gradient(
    dispatch: Dispatch, control: Bytes, vectors: Bytes, partials: Bytes, chunk: Bytes
) -> None:
    if dispatch.variant.endswith("descend"):
        descend(dispatch, control, vectors, partials)
    record = control_of(control)
    if record["state"]["status"] != Status.RUNNING:
        return
    rows, labels, weights = chunk_of(dispatch, control, chunk)
    stride = rows.shape[1]
    trial = vectors_of(dispatch, vectors)[TRIAL, : record["settings"]["classes"]]
    scores = trial[:, :stride] @ rows.T + trial[:, BIAS, None]
    errors, losses = (_binary_loss if len(trial) == 1 else _softmax_loss)(scores, labels)
    errors *= weights
    slots = vectors_of(dispatch, partials)
    if dispatch.push[1] == 0:
        slots[:] = 0
    slots[0, : len(trial), :stride] += errors @ rows
    slots[0, : len(trial), BIAS] += errors.sum(axis=1)
    slots[0, 0, LOSS] += (weights * losses).sum()
    slots[0, 0, WEIGHT] += weights.sum()


def _binary_loss(scores: Floats, labels: Floats) -> tuple[Floats, Floats]:
    sign = 1 - 2 * labels
    against = sign * scores[0]
    small = _exp(-np.abs(against))
    wrong = np.maximum(small, against > 0) / (1 + small)
    return (sign * wrong)[None], np.maximum(against, 0) + np.log1p(small)


def _softmax_loss(scores: Floats, labels: Floats) -> tuple[Floats, Floats]:
    truth = labels.astype(np.intp), np.arange(len(labels))
    scores -= scores.max(axis=0)
    own = scores[truth]
    errors = _exp(scores)
    own_share = errors[truth]
    errors[truth] = 0
    others = errors.sum(axis=0)
    errors[truth] = -others
    errors /= others + own_share
    return errors, np.log1p(np.maximum(others + (own_share - 1), 0)) - own


def _exp(exponents: Floats) -> Floats:
    # Smaller results become subnormal once multiplied, which is very slow on a CPU.
    return np.exp(np.maximum(exponents, -60))


def moments(dispatch: Dispatch, control: Bytes, moments: Bytes, chunk: Bytes) -> None:
    rows, _, weights = chunk_of(dispatch, control, chunk)
    slots = moments_of(dispatch, moments)[SHARES:]
    if dispatch.push[1] == 0:
        slots[:] = 0
    total = weights.sum(dtype=np.float64)
    if total > 0:
        # Measured from a row that counts, a constant column's variance is exactly zero.
        origin = rows[weights.argmax()].astype(np.float64)
        shifted, shares = rows - origin, weights / total
        mean = shares @ shifted
        found = np.zeros_like(slots[0])
        found[:, 0], found[:, 1], found[:, 2] = total, origin + mean, shares @ (shifted - mean) ** 2
        slots[0] = _merged(slots[0], found)


def merge_moments(dispatch: Dispatch, moments: Bytes) -> None:
    slots = moments_of(dispatch, moments)
    slots[CURRENT] = slots[EARLIER]
    for share in slots[SHARES:]:
        slots[CURRENT] = _merged(slots[CURRENT], share)


def _merged(a: Floats, b: Floats) -> Floats:
    if a[0, 0] == 0 or b[0, 0] == 0:
        return b if a[0, 0] == 0 else a
    total, gap = a[:, 0] + b[:, 0], b[:, 1] - a[:, 1]
    rest, share = a[:, 0] / total, b[:, 0] / total
    variance = rest * a[:, 2] + share * b[:, 2] + rest * share * gap * gap
    return np.column_stack([total, a[:, 1] + gap * share, variance, np.zeros_like(total)])


def _scales(current: Floats) -> Floats:
    return np.where(current[:, 2] > 1e-36, current[:, 2] ** -0.5, 0)


def standardize(dispatch: Dispatch, control: Bytes, moments: Bytes, chunk: Bytes) -> None:
    rows, _, _ = chunk_of(dispatch, control, chunk)
    current = moments_of(dispatch, moments)[CURRENT]
    rows -= current[:, 1]
    rows *= _scales(current)


def start(dispatch: Dispatch, vectors: Bytes, moments: Bytes) -> None:
    vector, slots = vectors_of(dispatch, vectors), moments_of(dispatch, moments)
    stride = slots.shape[1]
    vector[SCALE, :, :stride] = _scales(slots[CURRENT])
    vector[SCALE, :, BIAS:] = 1
    shift = slots[CURRENT, :, 1] - slots[EARLIER, :, 1]
    vector[MODEL, :, BIAS] += vector[MODEL, :, :stride] @ shift
    vector[TRIAL] = vector[ANCHOR] = np.where(vector[SCALE] > 0, vector[MODEL] / vector[SCALE], 0)
    vector[MODEL] = vector[TRIAL] * vector[SCALE]
