"""What `PPO` needs to know of Gymnasium, which is imported only here and only when called."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.value import Array, Shape
from kpcore.rl.declarations import Action, Continuous, Discrete, Image, Observation
from kpcore.rl.spaces import Spaces

Path = tuple[Any, ...]
"""The keys that lead to a part of a Dict or a Tuple."""


@dataclass(frozen=True)
class _Part:
    """A space that is one array."""

    path: Path
    space: Any
    shape: Shape
    ranges: tuple[tuple[int, int], ...] | None
    """The count and the first of each number's choices, if it is discrete."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def name(self, default: str) -> str:
        named = self.path and isinstance(self.path[0], str)
        return ".".join(map(str, self.path if named else (default, *self.path)))

    def within(self, item: Any) -> Array:
        return np.asarray(functools.reduce(operator.getitem, self.path, item))


class Translator:
    """Between a vector environment's spaces and a policy's flat rows.

    Observations are laid out as by `gymnasium.spaces.flatten`, so a discrete one is one-hot.
    """

    def __init__(self, envs: Any) -> None:
        if not hasattr(envs, "single_action_space") or not hasattr(envs, "num_envs"):
            raise InputError(
                f"envs is {envs!r:.80}; give a Gymnasium vector environment, such as "
                'gymnasium.make_vec("CartPole-v1", num_envs=8).'
            )
        self._seen = list(_parts(envs.single_observation_space, "observation"))
        self._done = list(_parts(envs.single_action_space, "action"))
        sizes = {part.name("observation"): _observation(part) for part in self._seen}
        self.spaces = Spaces(sizes, dict(pair for part in self._done for pair in _actions(part)))
        if not self._done[0].path:
            self.spaces.action_shape = self._done[0].shape

    def is_lone(self, observations: Any) -> bool:
        """Whether it is one observation rather than a batch."""
        try:
            return self._seen[0].within(observations).shape == self._seen[0].shape
        except (LookupError, TypeError, ValueError):
            return False

    def rows(self, observations: Any, lone: bool = False) -> Any:
        first = self._seen[0]
        if not first.path and not first.ranges:  # The policy itself says what is wrong with these.
            return np.asarray(observations)[None] if lone else observations
        return _joined(self._seen, observations, "observation", lone)

    def action_rows(self, actions: Any) -> Any:
        return _joined(self._done, actions, "action") if self._done[0].path else actions

    def actions(self, rows: Array, lone: bool = False) -> Any:
        """What `step` takes, in arrays of its own."""
        found, start = [], 0
        for part in self._done:
            own = rows[:, start : (start := start + part.size)].astype(part.space.dtype)
            own = own.reshape(len(rows), *part.shape)
            found.append((part.path, own[0] if lone else own))
        return _nested(found)


def action_masks(infos: Mapping[str, Any], earlier: Any = None) -> Any:
    """Each environment's `info["action_mask"]`, or None. One that gave none keeps its `earlier`."""
    masks, are_given = infos.get("action_mask"), infos.get("_action_mask", True)
    if isinstance(masks, Mapping):
        masks = _by_environment(masks) or None
    if masks is None or np.all(are_given):
        return earlier if masks is None else masks
    others = [None] * len(masks) if earlier is None else earlier
    return [new if given else old for new, old, given in zip(masks, others, are_given, strict=True)]


def autoreset_mode(envs: Any) -> str:
    """The name of the mode: "NEXT_STEP", "SAME_STEP" or "DISABLED"."""
    from gymnasium.vector import AutoresetMode

    # Vector environments of one kind share their metadata, so their own attribute is surer.
    stated = envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(envs.unwrapped, "autoreset_mode", stated)).name


def _by_environment(batch: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A vector environment says under "_name" which environments gave a name."""
    found: list[dict[str, Any]] = []
    for name, own in batch.items():
        if name.startswith("_") or own is None:
            continue
        for row, one in enumerate(_by_environment(own) if isinstance(own, Mapping) else own):
            if row == len(found):
                found.append({})
            if f"_{name}" not in batch or batch[f"_{name}"][row]:
                found[row][name] = one
    return found


def _parts(space: Any, noun: str, path: Path = ()) -> Iterator[_Part]:
    from gymnasium import spaces

    if isinstance(space, spaces.Dict | spaces.Tuple) and len(space):
        inner = space.spaces
        for key, own in inner.items() if isinstance(inner, Mapping) else enumerate(inner):
            yield from _parts(own, noun, (*path, key))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        pairs = zip(np.ravel(counts).tolist(), np.ravel(space.start).tolist(), strict=True)
        yield _Part(path, space, np.shape(counts), tuple(pairs))
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        yield _Part(path, space, space.shape, None)
    else:
        raise InputError(
            f"The {noun} space holds {space}, and Box, Discrete, MultiDiscrete, MultiBinary, or a "
            f"Dict or Tuple of them is expected. Convert it with gymnasium.wrappers.Transform"
            f"{noun.title()}."
        )


def _observation(part: _Part) -> Observation:
    if part.ranges:
        return sum(count for count, _ in part.ranges)
    # A matrix of floats is more often a list of vectors than a picture.
    if len(part.shape) == 3 or (len(part.shape) == 2 and part.space.dtype.kind != "f"):
        return Image(part.shape, channels_last=part.shape[-1] < part.shape[0])
    return part.size


def _actions(part: _Part) -> Iterator[tuple[str, Action]]:
    name, space = part.name("action"), part.space
    if np.issubdtype(space.dtype, np.floating):
        low, high = _inward(space.low, +1), _inward(space.high, -1)
        yield name, Continuous(low.size, np.minimum(low, high), high)
        return
    ranges = part.ranges or [(2, 0)] * part.size
    if hasattr(space, "low"):
        bounds = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
        ranges = [(high - low + 1, int(low)) for low, high in bounds]
    for index, pair in enumerate(ranges):
        yield f"{name}_{index}" if part.shape else name, Discrete(*pair)


def _inward(bounds: Array, way: int) -> Array:
    """Bounds in float32 that are no wider than those given."""
    exact = bounds.ravel().astype(float).clip(-1e30, 1e30)
    near = exact.astype(np.float32)
    return np.where(way * (near - exact) < 0, np.nextafter(near, np.float32(way * np.inf)), near)


def _joined(parts: Sequence[_Part], batch: Any, noun: str, lone: bool = False) -> Array:
    columns: list[Array] = []
    try:
        for part in parts:
            own = part.within(batch).astype(float)
            own = own.reshape(1 if lone else len(own), part.size)
            encodes = part.ranges and noun == "observation"
            columns += _one_hot(own, part.ranges or ()) if encodes else [own]
        return np.hstack(columns)
    except (LookupError, TypeError, ValueError) as error:
        wanted = ", ".join(f"{part.name(noun)} in {part.space}" for part in parts)
        raise InputError(
            f"The {noun}s are {batch!r:.80}, and each must have {wanted}. Give a batch as the "
            "vector environment lays it out."
        ) from error


def _one_hot(numbers: Array, ranges: Sequence[tuple[int, int]]) -> list[Array]:
    found = [
        numbers[:, column, None] == np.arange(start, start + count)
        for column, (count, start) in enumerate(ranges)
    ]
    if not all(marks.any(1).all() for marks in found):
        raise ValueError("A number is not one of its choices.")
    return found


def _nested(leaves: Sequence[tuple[Path, Any]]) -> Any:
    path, leaf = leaves[0]
    if not path:
        return leaf
    inner = {
        key: _nested([(own[1:], item) for own, item in leaves if own[0] == key])
        for key in dict.fromkeys(own[0] for own, _ in leaves)
    }
    return inner if isinstance(path[0], str) else tuple(inner.values())
