"""ONNX in and out. These need the onnx package, but a model that was saved afterwards does not."""

from __future__ import annotations

import importlib
import os
from types import ModuleType
from typing import BinaryIO

from kpcore.errors import MissingPackageError
from kpcore.graph.onnx.program import Port
from kpcore.nn.model import Model, model_of

__all__ = ["Port", "load"]


def load(source: str | os.PathLike[str] | BinaryIO, device: str = "auto") -> Model:
    """Open an `.onnx` file as an ordinary model, which runs, trains and saves like any other.

    Whatever it uses that kpcore lacks is named in one ModelFileError.
    """
    _require_onnx()
    from kpcore.onnx.reading import read

    return model_of(read(source), device)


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
            f'ONNX files need the onnx package ({error}). Run: pip install "kpcore[onnx]"'
        ) from error
