"""The `.kpmodel` container: safetensors, with a version, a description and a digest.

docs/formats.md specifies it. Loading runs no code.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from kpcore.errors import InputError, ModelFileError
from kpcore.files import read_file, write_atomically

FORMAT = "kpmodel"
VERSION = 1


@dataclass(frozen=True)
class ModelFile:
    graph: Mapping[str, Any]
    """How the outputs follow from the inputs and the tensors."""
    model: Mapping[str, Any]
    """The kind of model, and what it keeps besides tensors."""
    tensors: Mapping[str, NDArray[Any]]

    def write(self, path: str | os.PathLike[str]) -> None:
        tensors = {name: np.ascontiguousarray(tensor) for name, tensor in self.tensors.items()}
        metadata = {"graph": json.dumps(self.graph), "model": json.dumps(self.model)}
        metadata |= {
            "format": FORMAT,
            "version": str(VERSION),
            "sha256": _digest(metadata, tensors),
        }
        write_atomically(_as_path(path), safetensors.numpy.save(tensors, metadata))


def read_model_file(source: str | os.PathLike[str] | BinaryIO) -> ModelFile:
    content = source.read() if hasattr(source, "read") else read_file(_as_path(source))
    name = name_of(source)
    if not isinstance(content, bytes):
        raise InputError(f'{name} is open as text. Open it with mode "rb".')
    if content.startswith(b"version https://git-lfs"):
        raise ModelFileError(f"{name} is a Git LFS pointer, not the model. Run `git lfs pull`.")
    try:
        tensors = safetensors.numpy.load(content)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise damaged(name, f"it is cut short, or is not a model file ({error})") from error
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    metadata = header.get("__metadata__") or {}
    if metadata.get("format") != FORMAT:
        raise ModelFileError(f"{name} is a safetensors file, but not a model that kpcore saved.")
    if metadata.get("version") != str(VERSION):
        raise ModelFileError(
            f"{name} has format version {metadata.get('version')}, and this kpcore reads version "
            f"{VERSION}. Upgrade kpcore."
        )
    if metadata.get("sha256") != _digest(metadata, tensors):
        raise damaged(name, "its contents do not match their checksum")
    try:
        graph, model = json.loads(metadata["graph"]), json.loads(metadata["model"])
    except (KeyError, ValueError, RecursionError) as error:
        raise damaged(name, "its description is not JSON") from error
    return ModelFile(graph, model, tensors)


def name_of(source: object) -> str:
    if isinstance(source, str | os.PathLike):
        return str(source)
    return str(getattr(source, "name", "The file"))


def damaged(name: str, cause: str) -> ModelFileError:
    return ModelFileError(f"{name} is damaged: {cause}. Restore it, or train and save it again.")


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"{path!r:.80} is not a path. Give a string or a pathlib.Path.")
    return Path(path)


def _digest(metadata: Mapping[str, str], tensors: Mapping[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256((metadata.get("graph", "") + metadata.get("model", "")).encode())
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].tobytes())
    return digest.hexdigest()
