"""Reads an ONNX file's tensors, from inside it or from files beside it."""

from __future__ import annotations

import math
import os
from pathlib import Path, PureWindowsPath

import numpy as np
from onnx import TensorProto, numpy_helper

from kpcore.errors import InputError, MissingFileError, StorageError
from kpcore.graph.value import Array
from kpcore.onnx.operators.limits import MOST_IN_ALL, require_size
from kpcore.onnx.operators.tensor import TYPES


def type_name(code: int) -> str:
    names = {number: str(name).lower() for name, number in TensorProto.DataType.items()}
    return names.get(code, f"number {code}")


class TensorReader:
    def __init__(self, folder: Path | None) -> None:
        self._folder, self._total = folder, 0

    def read(self, tensor: TensorProto, name: str) -> Array:
        """Its declared size is checked before anything is allocated."""
        shape, dtype = tuple(tensor.dims), TYPES[tensor.data_type]
        if min(shape, default=0) < 0:
            raise ValueError(f"{name!r} has the shape {shape}")
        require_size(shape, f"The tensor {name!r}")
        self._total += math.prod(shape)
        if self._total > MOST_IN_ALL:
            raise InputError(
                f"Its tensors are beyond the limit of {MOST_IN_ALL:,} elements in all."
            )
        if tensor.data_location == TensorProto.EXTERNAL:
            data = self._external(tensor, name, math.prod(shape) * dtype.itemsize)
            return np.frombuffer(data, dtype.newbyteorder("<")).astype(dtype).reshape(shape)
        try:
            return np.array(numpy_helper.to_array(tensor), dtype)
        except ValueError as error:
            raise ValueError(f"{name!r} does not hold the numbers of shape {shape}") from error

    def _external(self, tensor: TensorProto, name: str, size: int) -> bytes:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location, offset = entries.get("location", ""), int(entries.get("offset", 0))
        if self._folder is None:
            raise InputError(f"Its weights are in the file {location!r}. Load it by its path.")
        # A model that was exported on Windows may spell the path with backslashes.
        written, folder = PureWindowsPath(location), Path(os.path.realpath(self._folder))
        path = Path(os.path.realpath(folder.joinpath(*written.parts)))
        if written.anchor or not path.is_relative_to(folder):
            raise InputError(
                f"The weights of {name!r} are in {location!r}, which is outside the model's "
                "folder. Keep them beside the model, and not behind a link."
            )
        if not path.is_file():
            raise MissingFileError(
                f"The model's weights file {location!r} is missing from {folder}. Copy it there."
            )
        try:
            with path.open("rb") as file:
                if file.read(23) == b"version https://git-lfs":
                    raise InputError(f"{location!r} is a Git LFS pointer. Run `git lfs pull`.")
                room = os.fstat(file.fileno()).st_size - offset
                if offset < 0 or room < size or int(entries.get("length", size)) != size:
                    raise InputError(
                        f"Its weights file {location!r} is cut short, or is another model's: "
                        f"{name!r} needs {size:,} bytes from byte {offset:,}."
                    )
                file.seek(offset)
                return file.read(size)
        except OSError as error:
            raise StorageError(f"Could not read {path}: {error.strerror or error}.") from error
