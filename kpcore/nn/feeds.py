"""Checks named inputs against what a model declares, and that no integer is rounded."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from kpcore import inputs
from kpcore.errors import InputError
from kpcore.graph.stored import Graph
from kpcore.graph.value import Array, Shape
from kpcore.onnx.operators.program import Port, Program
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


def require_shape(array: Array, port: Port, bounds: Mapping[str, int]) -> None:
    if port.shape is not None and not (
        array.ndim == len(port.shape)
        and all(isinstance(n, str) or n == m for n, m in zip(port.shape, array.shape, strict=True))
    ):
        hint = "; even a single row needs the batch axis" * (array.ndim < len(port.shape))
        raise InputError(
            f"The input {port.name!r} has shape {array.shape}, but the model takes "
            f"{port.spelt()}. Reshape it{hint}."
        )
    require_within(array.shape, port, bounds)


def require_within(shape: Shape, port: Port, bounds: Mapping[str, int]) -> None:
    for axis, size in zip(port.shape or (), shape, strict=False):
        if isinstance(axis, str) and size > bounds.get(axis, size):
            raise InputError(
                f"The input {port.name!r} has {axis} = {size:,}, beyond its bound of "
                f"{bounds[axis]:,}. Shorten it, or import the model with larger max_lengths."
            )


def as_carry(given: object, source: Graph | Program) -> dict[str, str]:
    """Outputs' names, each with that of the input that it feeds."""
    if not isinstance(given, Mapping):
        raise InputError(f"carry is {given!r:.80}; give a dict from outputs' names to inputs'.")
    if isinstance(source, Graph):
        if given:
            raise InputError("Only a model from ONNX has inputs and outputs to carry.")
        return {}
    inputs = {port.name: port for port in source.inputs}
    outputs = {port.name: port for port in source.outputs}
    for output, name in given.items():
        if output not in outputs or not isinstance(name, str) or name not in inputs:
            raise InputError(
                f"carry maps {output!r} to {name!r}, but the model's outputs are {list(outputs)} "
                f"and its inputs are {list(inputs)}."
            )
        new, old = outputs[output], inputs[name]
        pairs = zip(new.shape or (), old.shape or (), strict=False)
        fits = all(a == b or isinstance(a, str) or isinstance(b, str) for a, b in pairs)
        is_alike = new.shape is None or len(new.shape) == len(old.shape or ())
        if not (fits and is_alike and new.dtype == old.dtype):
            raise InputError(f"The output {new.spelt()} cannot feed the input {old.spelt()}.")
        if list(given.values()).count(name) > 1:
            raise InputError(f"carry feeds the input {name!r} from several outputs. Keep one.")
    return dict(given)
