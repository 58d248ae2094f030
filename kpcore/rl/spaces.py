"""What a policy sees and does: names, their order, and the checks that follow from them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kpcore import inputs
from kpcore.compiler.rl.heads import MAX_AGENT_VALUE, Choice, Head, Range
from kpcore.errors import InputError
from kpcore.graph.value import Array, Shape
from kpcore.nn.checks import as_list, as_names

MOST_CHOICES = 1 << 16
MOST_COLUMNS = 1 << 24


@dataclass(frozen=True)
class Discrete:
    """An action that is one of `choices` whole numbers, from `start` up."""

    choices: int
    start: int = 0

    def __post_init__(self) -> None:
        choices, start = inputs.as_count("choices", self.choices), self.start
        if not isinstance(start, int | np.integer) or max(abs(start), choices) > MOST_CHOICES:
            raise InputError(
                f"choices is {choices} and start is {start!r}; use whole numbers up to "
                f"{MOST_CHOICES}."
            )
        vars(self).update(choices=choices, start=int(start))


@dataclass(frozen=True)
class Continuous:
    """An action of `size` numbers. Each bound is one number or `size`, and may be infinite."""

    size: int = 1
    low: ArrayLike = -1.0
    high: ArrayLike = 1.0

    def __post_init__(self) -> None:
        size = _as_size("size", self.size, MOST_CHOICES)
        try:
            low, high = (np.broadcast_to(np.array(b, float), size) for b in (self.low, self.high))
            fits = bool((low <= high).all())
        except (TypeError, ValueError, OverflowError):
            fits = False
        if not fits:
            raise InputError(
                f"low is {self.low!r:.80} and high is {self.high!r:.80}. Give each as one number "
                f"or {size}, with low no greater than high."
            )
        bounds = (
            tuple(bound.clip(-MAX_AGENT_VALUE, MAX_AGENT_VALUE).tolist()) for bound in (low, high)
        )
        vars(self).update(size=size, low=next(bounds), high=next(bounds))


Action = Discrete | Continuous
Observations = int | Sequence[str] | Mapping[str, int]


def _as_size(name: str, value: object, most: int = MOST_COLUMNS) -> int:
    if (size := inputs.as_count(name, value)) > most:
        raise InputError(f"{name} is {size}; use at most {most}.")
    return size


class Spaces:
    def __init__(self, observations: Observations, actions: Action | Mapping[str, Action]) -> None:
        for space in (observations, actions):
            if type(space).__module__.startswith("gymnasium."):
                raise InputError(
                    f"{space!r:.80} is Gymnasium's, and a policy takes sizes, rl.Discrete and "
                    "rl.Continuous. For an environment's spaces, use rl.PPO(envs).policy."
                )
        if isinstance(observations, Mapping):
            sizes = dict(observations)
        elif as_list(observations) is not None:
            sizes = dict.fromkeys(as_names("observations", observations), 1)
        else:
            sizes = {"observation": _as_size("observations", observations)}
        named = dict(actions) if isinstance(actions, Mapping) else {"action": actions}
        if not sizes or not named or not all(isinstance(item, Action) for item in named.values()):
            raise InputError(
                f"observations is {observations!r:.80} and actions is {actions!r:.80}. Give at "
                'least one of each, as in ["x", "y"] and {"jump": rl.Discrete(2)}.'
            )
        as_names("The list of the observations' names", list(sizes))
        as_names("The list of the actions' names", list(named))
        self.observations = {n: _as_size(f"The size of {n}", size) for n, size in sizes.items()}
        self.actions: dict[str, Action] = named
        self.inputs = sum(self.observations.values())
        self.heads = tuple(map(_head, named.values()))
        # For each column of a row of actions: its bounds, and whether it is a whole number.
        columns = np.array([column for head in self.heads for column in _columns(head)], np.float32)
        self.low, self.high, self.whole = columns[:, 0], columns[:, 1], columns[:, 2] == 1
        self.idle = np.where(self.whole, self.low, np.clip(0, self.low, self.high))
        """What an agent does when its observation cannot be used."""
        self._action_type = np.int64 if self.whole.all() else np.float32
        lone_choice = len(self.whole) == 1 and self.whole[0]
        self.action_shape: Shape = () if lone_choice else (len(self.whole),)

    def is_one_row(self, observations: Any) -> bool:
        """Whether it is a flat list. With one input, a longer one has a number for each agent."""
        listed = isinstance(observations, Sequence) or np.ndim(observations) == 1
        if not (listed and len(observations) and np.isscalar(observations[0])):
            return False
        return self.inputs > 1 or len(observations) == 1

    def rows(self, observations: Any) -> tuple[Array, dict[int, str]]:
        """A row for each observation, and what is wrong with the bad ones, which become zeros."""
        if isinstance(observations, Mapping):
            observations = self._ordered(observations)
        return _screened(observations, self.inputs, "observation")

    def action_rows(self, actions: Any) -> tuple[Array, dict[int, str]]:
        """Like `rows`. A continuous action is brought within its bounds."""
        rows, faults = _screened(actions, len(self.whole), "action")
        within = np.clip(rows, self.low, self.high)
        for row, column in np.argwhere(self.whole & (rows != np.floor(within))).tolist():
            faults.setdefault(
                row,
                f"its action has {rows[row, column]:g} at index {column}, and a whole number from "
                f"{self.low[column]:g} to {self.high[column]:g} is expected",
            )
        return within, faults

    def shaped(self, actions: Array) -> Array:
        return actions.astype(self._action_type).reshape(len(actions), *self.action_shape)

    def to_json(self) -> dict[str, Any]:
        # Lists keep their order in every reader of JSON, which objects do not.
        return {
            "observations": [{"name": n, "size": size} for n, size in self.observations.items()],
            "actions": [
                {"name": name, "kind": type(action).__name__.lower(), **vars(action)}
                for name, action in self.actions.items()
            ],
            "action_shape": self.action_shape,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Spaces:
        kinds, actions = {"discrete": Discrete, "continuous": Continuous}, {}
        for item in map(dict, data["actions"]):
            name, kind = item.pop("name"), item.pop("kind")
            if kind == "continuous" and len(item["low"]) != item["size"]:
                raise ValueError(f"the action {name!r:.40} lacks a bound for each number")
            actions[name] = kinds[kind](**item)
        spaces = cls({item["name"]: item["size"] for item in data["observations"]}, actions)
        spaces.action_shape = spaces.idle.reshape(tuple(data["action_shape"])).shape
        return spaces

    def _ordered(self, parts: Mapping[str, ArrayLike]) -> Array:
        if parts.keys() != self.observations.keys():
            raise InputError(
                f"The observations are named {list(parts)}, but the policy takes "
                f"{list(self.observations)}."
            )
        try:
            arrays = {name: np.asarray(part, float) for name, part in parts.items()}
            return np.hstack(
                [arrays[n].reshape(len(arrays[n]), size) for n, size in self.observations.items()]
            )
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The observations do not have the sizes {self.observations}. Give each name "
                "that many numbers for each agent."
            ) from error


def _head(action: Action) -> Head:
    if isinstance(action, Discrete):
        return Choice(action.choices, action.start)
    return Range(*(tuple(np.ravel(bound).tolist()) for bound in (action.low, action.high)))


def _columns(head: Head) -> list[tuple[float, float, bool]]:
    if isinstance(head, Choice):
        return [(head.start, head.start + head.outputs - 1, True)]
    return [(low, high, False) for low, high in zip(head.low, head.high, strict=True)]


def is_modest(numbers: Array) -> bool:
    """True only if all are within ±MAX_AGENT_VALUE. It is quicker than comparing each."""
    return bool(np.vdot(numbers, numbers) <= MAX_AGENT_VALUE**2)


def _screened(data: Any, width: int, noun: str) -> tuple[Array, dict[int, str]]:
    if not isinstance(data, Sequence) and np.ndim(data) == 0:
        raise InputError(f"The {noun}s are {data!r:.80}. Give a list, with one for each agent.")
    faults = {}
    if (rows := _numbers(data, len(data), width)) is None:
        rows = np.zeros((len(data), width))
        for index, item in enumerate(data):
            if (row := _numbers(item, 1, width)) is None:
                numbers = _numbers(item, -1)
                found = f"is {item!r:.60}" if numbers is None else f"has {len(numbers)} values"
                faults[index] = f"its {noun} {found}, and {width} numbers are expected"
            else:
                rows[index] = row
    if not is_modest(rows):
        sound = np.abs(rows) <= MAX_AGENT_VALUE  # A NaN fails the comparison.
        for index, column in np.argwhere(~sound).tolist():
            faults.setdefault(
                index,
                f"its {noun} has {rows[index, column]:g} at index {column}, and a finite number "
                f"within ±{MAX_AGENT_VALUE:g} is expected",
            )
        rows = np.where(sound.all(1, keepdims=True), rows, 0)
    return rows.astype(np.float32), faults


def _numbers(data: Any, *shape: int) -> Array | None:
    try:
        array = np.asarray(data)
        return array.astype(float).reshape(shape) if array.dtype.kind in "biuf" else None
    except (TypeError, ValueError):
        return None
