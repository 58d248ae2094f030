"""ONNX in and out. These need the onnx package, but a model that was saved afterwards does not."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING, BinaryIO

from kpcore.errors import MissingPackageError
from kpcore.modelfile import name_of, write_content
from kpcore.onnx.operators.program import Port
from kpcore.unloaded import loading

# kpcore.nn imports the operators in this package, so it is imported only when it is needed.
if TYPE_CHECKING:
    from kpcore.nn.model import Model

__all__ = ["Port", "export", "load"]


def load(
    source: str | os.PathLike[str] | BinaryIO,
    device: str = "auto",
    *,
    weights: str | None = None,
    max_lengths: Mapping[str, int] | None = None,
) -> Model:
    """Open an `.onnx` file as an ordinary model, which runs, trains and saves like any other.

    Whatever it uses that kpcore lacks is named in one ModelFileError.

    Args:
        weights: How to store its large weights: "float32", "float16", "int8" or "int4". None leaves
            them as the file has them.
        max_lengths: Bounds for free axes, by the names that `model.inputs` shows.
    """
    _require_onnx()
    from kpcore.nn.checks import chosen
    from kpcore.nn.model import model_of
    from kpcore.onnx.compression import WEIGHT_FORMATS, in_format
    from kpcore.onnx.reading import read

    if weights is not None:
        chosen("weights", weights, dict.fromkeys(WEIGHT_FORMATS))
    with loading(source):
        network = read(source)
        if weights is not None:
            network = in_format(network, weights, name_of(source))
    return model_of(network if max_lengths is None else network.bounded(max_lengths), device)


def export(
    model: object,
    path: str | os.PathLike[str] | BinaryIO,
    *,
    input_name: str | None = None,
    output_name: str | None = None,
) -> None:
    """Write a network, a logistic regression or a policy as one `.onnx` file, atomically.

    The batch size stays free. The names default to those of `model.inputs` and `model.outputs`,
    and for a logistic regression to "x" and "probabilities".
    """
    _require_onnx()
    from kpcore.onnx.exporting import exported

    write_content(path, exported(model, input_name, output_name))


def __getattr__(name: str) -> ModuleType:
    if name != "backend":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    _require_onnx()
    return importlib.import_module(f"{__name__}.backend")


def _require_onnx() -> None:
    try:
        import onnx  # noqa: F401
    except ImportError as error:
        raise MissingPackageError(
            f"ONNX files need the onnx package ({error}). Run: pip install onnx"
        ) from error
