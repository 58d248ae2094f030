"""The two examples that Kompute shipped for Godot 3, which the addon offers as nodes."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kpcore.errors import DivergenceError, InputError
from kpcore.kompute.arguments import floats
from kpcore.kompute.enums import MemoryTypes
from kpcore.kompute.manager import Manager
from kpcore.kompute.operations import OpAlgoDispatch, OpSyncDevice, OpSyncLocal, built_in

START = (0.001, 0.001, 0.0)
STEPS = 100
RATE = 0.1


class Summator:
    """A running float32 total that the device adds to."""

    def __init__(self, manager: Manager) -> None:
        total, value = (manager.tensor([0], MemoryTypes.host) for _ in range(2))
        self._total, self._value = total.data(), value.data()
        algorithm = manager.algorithm([total, value], built_in("accumulate"))
        self._add = manager.sequence().record(OpAlgoDispatch(algorithm))

    def add(self, value: float) -> float:
        """Return the new total."""
        before = float(self._total[0])
        if not abs(before) + abs(value) <= float(np.finfo(np.float32).max):
            raise InputError(
                f"Adding {value} to {before} leaves the range of a 32-bit float. "
                "Pass a smaller, finite number."
            )
        self._value[0] = value
        self._add.eval()
        return float(self._total[0])


def train_model(manager: Manager, y: ArrayLike, xi: ArrayLike, xj: ArrayLike) -> list[float]:
    """Logistic regression on two features by Kompute's fixed recipe. Returns w1, w2 and b."""
    table = _columns(xi=xi, xj=xj, y=y)
    if (strays := table[~np.isin(table[:, 2], (0, 1)), 2]).size:
        raise InputError(f"y holds {strays[0]}. Every label must be 0 or 1.")
    count = len(table)
    groups = min(math.ceil(count / 128), 256)
    rows, parameters = manager.tensor(table), manager.tensor([*START, 0])
    sums = manager.tensor(np.zeros((groups, 4)), MemoryTypes.storage)
    gradient = manager.algorithm(
        [rows, parameters, sums], built_in("model_gradient"), [groups], [], np.uint32(count)
    )
    step = manager.algorithm([parameters, sums], built_in("model_step"), [1], [], [RATE / count])
    sequence = manager.sequence().eval(OpSyncDevice([rows, parameters]))
    # A step to a submission keeps a large data set from tripping the GPU's watchdog.
    sequence.record(OpAlgoDispatch(gradient)).record(OpAlgoDispatch(step))
    for _ in range(STEPS):
        sequence.eval()
    sequence.eval(OpSyncLocal([parameters]))
    learned: list[float] = parameters.data()[:3].tolist()
    if not np.isfinite(learned).all():
        raise DivergenceError("The weights overflowed. Scale xi and xj down to about 1.")
    return learned


def predict(parameters: ArrayLike, xi: ArrayLike, xj: ArrayLike) -> NDArray[np.int32]:
    """0 or 1 for each row. Two products a row are less work than a trip to the device."""
    weights = np.asarray(parameters, np.float64)
    return np.asarray(_columns(xi=xi, xj=xj) @ weights[:2] + weights[2] > 0, np.int32)


def _columns(**given: ArrayLike) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        columns = {name: floats(values, name).ravel() for name, values in given.items()}
    lengths = {len(column) for column in columns.values()}
    if len(lengths) > 1 or 0 in lengths:
        found = ", ".join(f"{name} has {len(column)}" for name, column in columns.items())
        raise InputError(f"The arrays need one length of at least 1, but {found}.")
    for name, column in columns.items():
        if (bad := np.flatnonzero(~np.isfinite(column))).size:
            raise InputError(f"{name}[{bad[0]}] is {column[bad[0]]}. Pass finite numbers.")
    return np.stack(list(columns.values()), axis=1)
