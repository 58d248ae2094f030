"""The container of `.kpmodel` and `.kpdata`: safetensors with a version, JSON and a digest.

docs/formats.md specifies it. Loading runs no code.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from kpcore.errors import InputError, ModelFileError
from kpcore.files import read_file, storage_error
from kpcore.unloaded import loading, save

FORMAT = "kpmodel"
DATA_FORMAT = "kpdata"
VERSION = 1
# For each format: what it holds, and the JSON in its metadata, in the order of the digest.
_FORMATS = {FORMAT: ("model", ("graph", "model")), DATA_FORMAT: ("data set", ("dataset",))}
_OPENERS = {FORMAT: "kpcore.load", DATA_FORMAT: "nn.load_dataset"}


@dataclass(frozen=True)
class ModelFile:
    graph: Mapping[str, Any]
    """How the outputs follow from the inputs and the tensors."""
    model: Mapping[str, Any]
    """The kind of model, and what it keeps besides tensors."""
    tensors: Mapping[str, NDArray[Any]]

    def write(self, target: str | os.PathLike[str] | BinaryIO) -> None:
        tensors = {name: np.ascontiguousarray(tensor) for name, tensor in self.tensors.items()}
        metadata = {"graph": json.dumps(self.graph), "model": json.dumps(self.model)}
        metadata |= {
            "format": FORMAT,
            "version": str(VERSION),
            "sha256": _digest(FORMAT, metadata, tensors),
        }
        write_content(target, safetensors.numpy.save(tensors, metadata))


def write_content(target: str | os.PathLike[str] | BinaryIO, content: bytes) -> None:
    if hasattr(target, "write"):
        with _in_use(target, "write", "wb"):
            target.write(content)
    else:
        save(_as_path(target), content)


def read_content(source: str | os.PathLike[str] | BinaryIO, noun: str) -> bytes:
    name = name_of(source)
    if hasattr(source, "read"):
        with _in_use(source, "read", "rb"):
            content = bytes(source.read())
    else:
        content = read_file(_as_path(source))
    if content.startswith(b"version https://git-lfs"):
        raise ModelFileError(f"{name} is a Git LFS pointer, not the {noun}. Run `git lfs pull`.")
    return content


def read_model_file(source: str | os.PathLike[str] | BinaryIO) -> ModelFile:
    (graph, model), tensors = read_container(source, FORMAT)
    return ModelFile(graph, model, tensors)


def read_container(
    source: str | os.PathLike[str] | BinaryIO, kind: str
) -> tuple[list[Any], dict[str, NDArray[Any]]]:
    """The descriptions and the tensors of a file of the format `kind`."""
    with loading(source):
        return _read_container(source, kind)


def _read_container(
    source: str | os.PathLike[str] | BinaryIO, kind: str
) -> tuple[list[Any], dict[str, NDArray[Any]]]:
    noun, keys = _FORMATS[kind]
    content, name = read_content(source, noun), name_of(source)
    # ONNX opens with its version, and then its producer's name or its graph.
    if kind == FORMAT and content[:3:2] in (b"\x08\x12", b"\x08:") and content[8:9] != b"{":
        raise ModelFileError(f"{name} looks like an ONNX file. Open it with kpcore.onnx.load.")
    try:
        tensors = safetensors.numpy.load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise damaged(name, f"it is cut short, or is not a {noun} file ({error})") from error
    metadata = header.get("__metadata__") or {}
    if (found := metadata.get("format")) != kind:
        if found in _OPENERS:
            raise ModelFileError(
                f"{name} is a {_FORMATS[found][0]}, not a {noun}. Open it with {_OPENERS[found]}."
            )
        raise ModelFileError(f"{name} is a safetensors file, but not a {noun} that kpcore saved.")
    if metadata.get("version") != str(VERSION):
        raise ModelFileError(
            f"{name} has format version {metadata.get('version')}, and this kpcore reads version "
            f"{VERSION}. Upgrade kpcore."
        )
    if metadata.get("sha256") != _digest(kind, metadata, tensors):
        raise damaged(name, "its contents do not match their checksum")
    try:
        return [json.loads(metadata[key]) for key in keys], tensors
    except (KeyError, ValueError, RecursionError) as error:
        raise damaged(name, "its description is not JSON") from error


def name_of(source: object) -> str:
    if isinstance(source, str | os.PathLike):
        return str(source)
    return str(getattr(source, "name", "The file"))


def damaged(name: str, cause: str) -> ModelFileError:
    return ModelFileError(f"{name} is damaged: {cause}. Restore it, or train and save it again.")


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Whatever goes wrong in making sense of a file is that file's fault."""
    try:
        yield
    except KeyError as error:
        raise damaged(name, f"it lacks {error}") from error
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise damaged(name, str(error).rstrip(".")) from error


@contextlib.contextmanager
def _in_use(file: object, action: str, mode: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:  # It is closed, holds text, or goes the other way.
        raise InputError(
            f'{name_of(file)} is not open to {action} bytes. Open it with mode "{mode}".'
        ) from error
    except OSError as error:
        raise storage_error(action, name_of(file), error) from error


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(
            f"{path!r:.80} is not a path. Give a string, a pathlib.Path, or a binary file such as "
            "io.BytesIO."
        )
    return Path(path)


def _digest(kind: str, metadata: Mapping[str, str], tensors: Mapping[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256("".join(metadata.get(key, "") for key in _FORMATS[kind][1]).encode())
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].tobytes())
    return digest.hexdigest()
