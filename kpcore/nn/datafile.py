"""Opens the `.kpdata` files that Godot's KomputeDataset saves."""

from __future__ import annotations

import os
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kpcore.modelfile import DATA_FORMAT, damaged, name_of, read_container


class Samples(NamedTuple):
    rows: NDArray[np.float32]
    """Flat, and oldest first."""
    targets: NDArray[np.float32]
    """A row of numbers for each sample. With string labels, the one number is an index of them."""
    labels: tuple[str, ...]


def load_dataset(source: str | os.PathLike[str] | BinaryIO) -> Samples:
    """The rows, targets and string labels of a `.kpdata` file, from a path or a binary file."""
    (about,), tensors = read_container(source, DATA_FORMAT)
    rows, targets = (tensors.get(name, np.empty(0)) for name in ("rows", "targets"))
    matrices = all(item.ndim == 2 and item.dtype == np.float32 for item in (rows, targets))
    if not matrices or len(rows) != len(targets):
        raise damaged(name_of(source), "it lacks a float32 row and target for each sample")
    labels = about.get("labels") if isinstance(about, dict) else None
    if not isinstance(labels, list) or not all(isinstance(label, str) for label in labels):
        raise damaged(name_of(source), "its labels are described wrongly")
    if labels and not (targets.size == len(rows) and np.isin(targets, range(len(labels))).all()):
        raise damaged(name_of(source), "a target is not one of its labels")
    return Samples(rows, targets, tuple(labels))
