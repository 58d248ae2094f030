"""Operations on model files, which belong to no node."""

from __future__ import annotations

import io
from typing import Any

from numpy.typing import NDArray

import kpcore.onnx

from . import layers


def from_onnx(source: str | NDArray[Any]) -> memoryview:
    """A `.kpmodel`'s bytes, from an ONNX file's bytes or, if it may have weight files, its path."""
    file = source if isinstance(source, str) else io.BytesIO(source.data)
    return layers.content_of(kpcore.onnx.load(file, device="cpu"))


OPERATIONS = {"from_onnx": from_onnx}
