"""What a policy sees and does: names, their order, and the checks that follow from them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kpcore.compiler.rl.heads import MAX_AGENT_VALUE, Choice, Head, Range
from kpcore.compiler.rl.observations import Category, Numbers, Pixels
from kpcore.errors import InputError
from kpcore.graph.value import Array, Shape
from kpcore.nn.checks import as_list, as_names
from kpcore.rl import masks
from kpcore.rl.declarations import Action, Continuous, Discrete, Image, Observation, as_size

Observations = Observation | Sequence[str] | Mapping[str, Observation]
Actions = Action | Mapping[str, Action]


class Spaces:
    def __init__(self, observations: Observations, actions: Actions) -> None:
        for space in (observations, actions):
            if type(space).__module__.startswith("gymnasium."):
                raise InputError(
                    f"{space!r:.80} is Gymnasium's, and a policy takes sizes, rl.Discrete and "
                    "rl.Continuous. For an environment's spaces, use rl.PPO(envs).policy."
                )
        sizes: dict[str, Observation]
        if isinstance(observations, Mapping):
            sizes = dict(observations)
        elif as_list(observations) is not None:
            sizes = dict.fromkeys(as_names("observations", observations), 1)
        else:
            sizes = {"observation": _checked("observations", observations)}
        named = dict(actions) if isinstance(actions, Mapping) else {"action": actions}
        if not sizes or not named or not all(isinstance(item, Action) for item in named.values()):
            raise InputError(
                f"observations is {observations!r:.80} and actions is {actions!r:.80}. Give at "
                'least one of each, as in ["x", "y"] and {"jump": rl.Discrete(2)}.'
            )
        as_names("The list of the observations' names", list(sizes))
        as_names("The list of the actions' names", list(named))
        self.observations = {n: _checked(f"The size of {n}", size) for n, size in sizes.items()}
        self.actions: dict[str, Action] = named
        self.parts = tuple(itertools.starmap(_part, self.observations.items()))
        self.inputs = sum(part.size for part in self.parts)
        self._choices = {n: own.choices for n, own in named.items() if isinstance(own, Discrete)}
        starts = itertools.accumulate((part.size for part in self.parts), initial=0)
        self._categories = {
            start: part
            for start, part in zip(starts, self.parts, strict=False)
            if isinstance(part, Category)
        }
        self.heads = tuple(map(_head, named.values()))
        # For each column of a row of actions: its bounds, and whether it is a whole number.
        columns = np.array([column for head in self.heads for column in _columns(head)], np.float32)
        self.low, self.high, self.whole = columns[:, 0], columns[:, 1], columns[:, 2] == 1
        self._action_type = np.int64 if self.whole.all() else np.float32
        lone_choice = len(self.whole) == 1 and self.whole[0]
        self.action_shape: Shape = () if lone_choice else (len(self.whole),)

    def __str__(self) -> str:
        return f"{self.observations} -> {self.actions}"

    def is_one_row(self, observations: Any) -> bool:
        """Whether it is a flat list, a lone image or a lone choice.

        With one input, a longer list has a number for each agent.
        """
        first, *others = self.observations.values()
        if not others and isinstance(first, Image | Discrete):
            shape = first.shape if isinstance(first, Image) else ()
            if (found := _numbers(observations)) is not None and found.shape == shape:
                return True
        listed = isinstance(observations, Sequence) or np.ndim(observations) == 1
        if not (listed and len(observations) and np.isscalar(observations[0])):
            return False
        return self.inputs > 1 or len(observations) == 1

    def rows(self, observations: Any) -> tuple[Array, dict[int, str]]:
        """A row for each observation, and what is wrong with the bad ones."""
        if isinstance(observations, Mapping):
            observations = self._ordered(observations)
        rows, faults = _screened(observations, self.inputs, "observation")
        for column, part in self._categories.items():
            own, last = rows[:, column], part.start + part.features - 1
            for row in np.flatnonzero(own != np.floor(own.clip(part.start, last))).tolist():
                faults.setdefault(
                    row, _no_choice("observation", own[row], column, part.start, last)
                )
        return rows, faults

    def forbidden(self, action_mask: Any, rows: int) -> tuple[Array, dict[int, str]]:
        """1 for each choice that a row may not make, and what is wrong with the bad masks."""
        return masks.forbidden(self._choices, action_mask, rows)

    def idle(self, forbidden: Array) -> Array:
        """For an agent with bad input: its first allowed choices, and the numbers nearest zero."""
        actions, start = np.where(self.whole, self.low, np.clip(0, self.low, self.high)), 0
        for column, count in zip(np.flatnonzero(self.whole), self._choices.values(), strict=True):
            actions[column] += forbidden[start : (start := start + count)].argmin()
        return actions

    def action_rows(self, actions: Any) -> tuple[Array, dict[int, str]]:
        """Like `rows`. A continuous action is brought within its bounds."""
        rows, faults = _screened(actions, len(self.whole), "action")
        within = np.clip(rows, self.low, self.high)
        for row, column in np.argwhere(self.whole & (rows != np.floor(within))).tolist():
            bounds = self.low[column], self.high[column]
            faults.setdefault(row, _no_choice("action", rows[row, column], column, *bounds))
        return within, faults

    def shaped(self, actions: Array) -> Array:
        return actions.astype(self._action_type).reshape(len(actions), *self.action_shape)

    def to_json(self) -> dict[str, Any]:
        # Lists keep their order in every reader of JSON, which objects do not.
        return {
            "observations": [
                {"name": name, "size": part.size, **({} if isinstance(own, int) else vars(own))}
                for (name, own), part in zip(self.observations.items(), self.parts, strict=True)
            ],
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
        spaces = cls({item["name"]: _read(**item) for item in data["observations"]}, actions)
        spaces.action_shape = spaces.low.reshape(tuple(data["action_shape"])).shape
        return spaces

    def _ordered(self, parts: Mapping[str, ArrayLike]) -> Array:
        if parts.keys() != self.observations.keys():
            raise InputError(
                f"The observations are named {list(parts)}, but the policy takes "
                f"{list(self.observations)}."
            )
        try:
            arrays = {name: np.asarray(part, float) for name, part in parts.items()}
            pairs = zip(self.observations, self.parts, strict=True)
            return np.hstack([arrays[n].reshape(len(arrays[n]), part.size) for n, part in pairs])
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The observations do not have the sizes {self.observations}. Give each name "
                "that many numbers for each agent."
            ) from error


def _checked(name: str, observation: object) -> Observation:
    if isinstance(observation, Discrete | Image):
        return observation
    if isinstance(observation, tuple):
        return Image(observation) if len(observation) != 1 else as_size(name, observation[0])
    return as_size(name, observation)


def _part(name: str, observation: Observation) -> Numbers | Category | Pixels:
    if isinstance(observation, Discrete):
        return Category(observation.choices, observation.start)
    if isinstance(observation, Image):
        shape = (1, *observation.shape)[-3:]
        shape = (shape[2], *shape[:2]) if observation.channels_last else shape
        return Pixels(f"image/{name}", shape, observation.channels_last)
    return Numbers(observation)


def _read(name: str, size: int, **rest: Any) -> Observation:
    found = Image(**rest) if "shape" in rest else Discrete(**rest) if rest else size
    if rest and size != (math.prod(found.shape) if isinstance(found, Image) else 1):
        raise ValueError(f"the observation {name!r:.40} has the wrong size")
    return found


def _no_choice(noun: str, value: float, column: int, low: float, high: float) -> str:
    return (
        f"its {noun} has {value:g} at index {column}, and a whole number from {low:g} to {high:g} "
        "is expected"
    )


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
    is_usual = type(data) is np.ndarray and data.dtype == np.float32 and data.shape[1:] == (width,)
    if is_usual and is_modest(data):
        return data.copy(), {}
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
        is_numeric = array.dtype.kind in "biuf"
        return array.astype(float).reshape(shape or array.shape) if is_numeric else None
    except (TypeError, ValueError):
        return None
