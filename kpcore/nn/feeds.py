"""Checks named inputs against what a model declares, and that no integer is rounded."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from kpcore import inputs
from kpcore.errors import InputError
from kpcore.graph.value import Array
from kpcore.onnx.operators.program import Port
from kpcore.onnx.operators.tensor import EXACT, FLOAT, is_exact


def require_names(given: object, ports: Sequence[Port], needed: Collection[Port]) -> None:
    names = [port.name for port in ports]
    takes = f"The model takes {'; '.join(port.spelt() for port in ports) or 'no inputs'}."
    if not isinstance(given, Mapping):
        raise InputError(f"The inputs are a {type(given).__name__}; give a dict by name. {takes}")
    if odd := [name for name in given if name not in names]:
        raise InputError(f"There is no input {odd[0]!r}. {takes}")
    if missing := [port.name for port in needed if port.name not in given]:
        raise InputError(f"The input {missing[0]!r} is missing. {takes}")


def as_input(data: ArrayLike, port: Port) -> Array:
    """In the port's type. Any numbers will do that it can hold."""
    if type(data) is np.ndarray and data.dtype == port.dtype:
        return data
    array = inputs.as_numbers(data, f"The values of {port.name!r}")
    with np.errstate(all="ignore"):
        converted = array.astype(port.dtype)
    lost = np.isinf(converted) & ~np.isinf(array) if port.dtype.kind == "f" else converted != array
    if lost.any():
        raise InputError(
            f"The input {port.name!r} holds {array[lost][0]}, which its type, {port.dtype}, cannot."
        )
    if array.dtype.kind == "f" and port.dtype.kind in "iu" and array.size:
        exact = 2 ** (np.finfo(array.dtype).nmant + 1) - 1
        if np.abs(array).max() > exact:
            raise InputError(
                f"The input {port.name!r} takes integers, but is given {array.dtype} values beyond "
                f"±{exact:,}, which may have been rounded. Give them to run() as integers."
            )
    return converted


def as_prediction(output: Array) -> Array:
    """As float32, unless that could round an integer."""
    if output.dtype.kind in "iu" and not is_exact(output):
        raise InputError(
            f"The output holds an integer beyond ±{EXACT:,}, and predict() gives float32, which "
            "would round it. Call run(), which keeps each output's type."
        )
    return np.asarray(output, FLOAT)


def require_shape(array: Array, port: Port) -> None:
    if port.shape is not None and not (
        array.ndim == len(port.shape)
        and all(isinstance(n, str) or n == m for n, m in zip(port.shape, array.shape, strict=True))
    ):
        hint = "; even a single row needs the batch axis" * (array.ndim < len(port.shape))
        raise InputError(
            f"The input {port.name!r} has shape {array.shape}, but the model takes "
            f"{port.spelt()}. Reshape it{hint}."
        )
