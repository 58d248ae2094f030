"""Plays a network whose outputs are laid out as Godot RL Agents exports them.

For each action in its declared order, they hold a score for each choice, or the means of its
numbers. Some exporters follow each action's means with as many spreads.
"""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np

import kpcore

LARGEST = 1e12


class ForeignPolicy:
    def __init__(self, model: Any, source: dict[str, Any]) -> None:
        self.model, self._actions = model, source["actions"]
        self.row_shape = model.input_shape
        declared = sum(size for _, size in source["observations"])
        if (taken := math.prod(model.input_shape)) != declared:
            ports = " and ".join(f'"{port.name}" {list(port.shape)}' for port in model.inputs)
            raise kpcore.KomputeError(
                f"The model takes {taken} values through {ports}, but {declared} observations are "
                "declared. Declare those that it was trained with, in the same order. A brain "
                "fills in a state that is unused, but does not carry a recurrent policy's."
            )
        means = sum(size for _, size, choices in self._actions if not choices)
        narrow = means + sum(choices for _, _, choices in self._actions)
        if (given := math.prod(model.output_shape)) not in (narrow, narrow + means):
            raise kpcore.KomputeError(
                f"The model gives {given} outputs, but the declared actions take {narrow}"
                + (f", or {narrow + means} with spreads" if means else "")
                + ". Declare those that it was trained with, in the same order."
            )
        self._has_spreads = given > narrow

    def learner(self, _settings: dict[str, Any]) -> NoReturn:
        raise kpcore.KomputeError(
            'This model was not trained by a brain, so it can only play. Set mode to "play".'
        )

    def decide(self, step: dict[str, Any]) -> dict[str, Any]:
        rows = step["observations"].reshape(-1, math.prod(self.row_shape))
        if not len(rows):
            return {"actions": rows, "faults": []}
        sound = np.abs(rows) <= LARGEST
        batch = np.where(sound, rows, 0).reshape(len(rows), *self.row_shape)
        outputs, parts = self.model.predict(batch).reshape(len(rows), -1), []
        for _, size, choices in self._actions:
            if choices:
                parts.append(outputs[:, :choices].argmax(axis=1)[:, None])
            else:
                parts.append(outputs[:, :size].clip(-1, 1))
            outputs = outputs[:, choices or size * (1 + self._has_spreads) :]
        actions, faults = np.hstack(parts).astype(np.float32), []
        for row in np.flatnonzero(~sound.all(axis=1)):
            actions[row], index = 0, sound[row].argmin()
            sentence = f"its observation has {rows[row, index]:g} at index {index}, so it idles."
            faults.append((step["agents"][row], sentence))
        return {"actions": actions, "faults": faults}
