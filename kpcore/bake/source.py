"""The model that plans are baked from: what identifies it, and what a baked file keeps of it."""

from __future__ import annotations

import hashlib
import io
import json
import math
from dataclasses import replace

import numpy as np

from kpcore.bake.file import Baked
from kpcore.graph.value import Array
from kpcore.graph.weights import LARGE
from kpcore.loading import load
from kpcore.modelfile import ModelFile, read_model_file
from kpcore.nn.network import STATISTICS
from kpcore.nn.storage import KIND as NETWORK
from kpcore.onnx.operators.limits import MOST_IN_ALL

CHECKPOINT = "trainer."
_TRAITS = ("samples", "meaning", "features", "masked")


def architecture(file: ModelFile) -> str:
    """A digest of all that a model's plans depend on. files/architecture.gd finds the same."""
    names = sorted(name for name in file.tensors if not name.startswith(CHECKPOINT))
    types = {name: _type_of(file.tensors[name]) for name in _compressed(file)}
    shapes = "".join(f"{n}{list(file.tensors[n].shape)}{types.get(n, '')}" for n in names)
    digest, learned = hashlib.sha256((json.dumps(file.graph) + shapes).encode()), _learned(file)
    for name in names:
        if name not in learned:
            digest.update(name.encode() + file.tensors[name].tobytes())
    return digest.hexdigest()


def add_start(baked: Baked, model: bytes) -> None:
    """The first weights of a model that a scene describes only by its layers."""
    load(io.BytesIO(model), device="cpu")
    file = read_model_file(io.BytesIO(model))
    if file.model["kind"] == NETWORK:
        file = replace(file, model={**file.model, "samples": 0})
    baked.blobs["model"] = content(file)


def keep(baked: Baked, model: bytes) -> object:
    """Open the model, and store it without what it learned, which is enough to bake again."""
    opened, file = load(io.BytesIO(model), device="cpu"), read_model_file(io.BytesIO(model))
    learned = _learned(file)
    tensors = {
        name: _blank(data) if name in learned else data
        for name, data in file.tensors.items()
        if not name.startswith(CHECKPOINT)
    }
    about = {key: value for key, value in file.model.items() if key not in _TRAITS}
    baked.blobs["model"] = content(ModelFile(file.graph, about, tensors))
    return opened


def restored(kept: bytes) -> bytes:
    """A model to bake from, out of what `keep` stored."""
    file = read_model_file(io.BytesIO(kept))
    learned, tensors = _learned(file), file.tensors
    blanks = {n: a for n, a in tensors.items() if n in learned and a.shape[:1] == (0,)}
    if not blanks:
        return kept
    if sum(math.prod(data.shape[1:]) for data in blanks.values()) > MOST_IN_ALL:
        raise ValueError(f"its model is beyond the limit of {MOST_IN_ALL:,} elements")
    zeros = {name: np.zeros(data.shape[1:], data.dtype) for name, data in blanks.items()}
    return content(replace(file, tensors={**tensors, **zeros}))


def content(file: ModelFile) -> bytes:
    stored = io.BytesIO()
    file.write(stored)
    return _in_order(stored.getvalue())


def _learned(file: ModelFile) -> set[str]:
    listed = (file.model.get(key, ()) for key in ("parameters", "statistics", "compressed"))
    return set(STATISTICS).union(*listed)


def _compressed(file: ModelFile) -> set[str]:
    return set(file.tensors).intersection(file.model.get("compressed", ()))


def _type_of(data: Array) -> str:
    """As safetensors spells it."""
    return f"{data.dtype.kind.upper()}{8 * data.itemsize}"


def _blank(data: Array) -> Array:
    """Zeros. A large tensor gets one more axis, of no length, so that it takes no room."""
    return np.zeros((0, *data.shape) if data.size > LARGE else data.shape, data.dtype)


def _in_order(model: bytes) -> bytes:
    """safetensors shuffles its metadata, and a file that is baked again should not change."""
    end = 8 + int.from_bytes(model[:8], "little")
    header = json.dumps(json.loads(model[8:end]), sort_keys=True).encode()
    return len(header).to_bytes(8, "little") + header + model[end:]
