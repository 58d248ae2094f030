"""Opens the `.kpdata` files that Godot's KomputeDataset saves."""

from __future__ import annotations

import os
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kpcore.modelfile import DATA_FORMAT, damaged, name_of, read_container


class Samples(NamedTuple):
    rows: Any
    """Oldest first: a matrix of flat rows, or a dict of columns if they have names."""
    targets: NDArray[np.float32]
    """A row of numbers for each sample. With string labels, the one number is an index of them."""
    labels: tuple[str, ...]


def load_dataset(source: str | os.PathLike[str] | BinaryIO) -> Samples:
    """The rows, targets and string labels of a `.kpdata` file, from a path or a binary file."""
    (about,), tensors = read_container(source, DATA_FORMAT)
    rows, targets = (tensors.get(name, np.empty(0)) for name in ("rows", "targets"))
    are_floats = rows.dtype in (np.float32, np.float64) and targets.dtype == np.float32
    if not (are_floats and rows.ndim == targets.ndim == 2) or len(rows) != len(targets):
        raise damaged(name_of(source), "it lacks a float32 row and target for each sample")
    labels = about.get("labels") if isinstance(about, dict) else None
    if not isinstance(labels, list) or not all(isinstance(label, str) for label in labels):
        raise damaged(name_of(source), "its labels are described wrongly")
    if labels and not (targets.size == len(rows) and np.isin(targets, range(len(labels))).all()):
        raise damaged(name_of(source), "a target is not one of its labels")
    try:
        named = _columns(rows, about["columns"]) if "columns" in about else rows
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise damaged(name_of(source), "its columns are described wrongly") from error
    return Samples(named, targets, tuple(labels))


def _columns(rows: NDArray[Any], described: Any) -> dict[str, NDArray[Any]]:
    """Numbers have NaN for a gap, and strings None."""
    columns, start = {}, 0
    for column in described:
        part, categories = rows[:, start : start + column["size"]], column["categories"]
        start += column["size"]
        if categories:
            codes = np.nan_to_num(part[:, 0], nan=len(categories))
            if not np.isin(codes, range(len(categories) + 1)).all():
                raise ValueError
            part = np.array([*map(str, categories), None], object)[codes.astype(np.intp), None]
        columns[str(column["name"])] = part[:, 0] if part.shape[1] == 1 else part
    if start != rows.shape[1] or len(columns) != len(described):
        raise ValueError
    return columns
