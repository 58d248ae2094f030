"""Reads action masks, in the forms that programs and Gymnasium's environments give them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.value import Array


def forbidden(choices: Mapping[str, int], masks: Any, rows: int) -> tuple[Array, dict[int, str]]:
    """1 for each choice that a row may not make, and what is wrong with the bad rows' masks.

    `choices` counts those of each discrete action. `masks` has a mask for each row, or is a dict
    with a batch for some of the actions. A row's mask is flat, or a tuple or a dict of them.
    """
    width, faults = sum(choices.values()), dict[int, str]()
    if not width:
        raise InputError("action_mask is given, but no action is an rl.Discrete. Leave it out.")
    allowed = masks
    if not (
        isinstance(masks, np.ndarray) and masks.dtype != object and masks.shape == (rows, width)
    ):
        allowed = np.ones((rows, width))
        for row, mask in enumerate(_by_row(choices, masks, rows)):
            own = _flat(choices, mask)
            if own is None or own.size != width:
                faults[row] = f"its mask is {mask!r:.60}, and {width} bools are expected"
            else:
                allowed[row] = own
    marks, start = allowed == 0, 0
    for name, count in choices.items():
        for row in np.flatnonzero(marks[:, start : (start := start + count)].all(1)).tolist():
            faults.setdefault(row, f"its mask allows no choice of {name}")
            marks[row, start - count : start] = False
    return marks.astype(np.float32), faults


def _by_row(choices: Mapping[str, int], masks: Any, rows: int) -> Sequence[Any]:
    batches = masks if isinstance(masks, Mapping) else {"": masks}
    if isinstance(masks, Mapping) and not masks.keys() <= choices.keys():
        raise InputError(f"action_mask names {list(masks)}, but the choices are {list(choices)}.")
    if not all(hasattr(own, "__len__") and len(own) == rows for own in batches.values()):
        raise InputError(f"action_mask is {masks!r:.80}. Give a mask for each of the {rows} rows.")
    if isinstance(masks, Mapping):
        return [{name: own[row] for name, own in batches.items()} for row in range(rows)]
    return list(masks)


def _flat(choices: Mapping[str, int], mask: Any) -> Array | None:
    """None, or an action that a dict leaves out, allows everything."""
    try:
        if mask is not None and not isinstance(mask, Mapping):
            return _joined(mask)
        allowed = np.ones(sum(choices.values()))
        owners = np.repeat(list(choices), list(choices.values()))
        for name, own in _leaves(mask or {}):
            # The parts of a MultiDiscrete or a Tuple have numbers after its name.
            pattern = re.escape(name) + ("" if name in choices else r"[._]\d.*")
            places = np.isin(owners, [n for n in choices if re.fullmatch(pattern, n)])
            allowed[places] = _joined(own).reshape(places.sum())
        return allowed
    except (TypeError, ValueError):
        return None


def _joined(mask: Any) -> Array:
    """Gymnasium puts None in the place of an action that has no choices."""
    return np.concatenate([np.ravel(part) for part in mask if part is not None]).astype(float)


def _leaves(mask: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, own in mask.items():
        if isinstance(own, Mapping):
            yield from _leaves(own, f"{prefix}{name}.")
        elif own is not None:
            yield f"{prefix}{name}", own
