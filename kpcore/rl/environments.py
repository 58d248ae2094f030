"""What `PPO` needs to know of Gymnasium, which is imported only here and only when called."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.value import Array
from kpcore.rl.spaces import Action, Continuous, Discrete, Spaces


def spaces_of(envs: Any) -> Spaces:
    if not hasattr(envs, "single_action_space") or not hasattr(envs, "num_envs"):
        raise InputError(
            f"envs is {envs!r:.80}; give a Gymnasium vector environment, such as "
            'gymnasium.make_vec("CartPole-v1", num_envs=8).'
        )
    spaces = Spaces(
        _observations(envs.single_observation_space), _actions(envs.single_action_space)
    )
    spaces.action_shape = tuple(envs.single_action_space.shape)
    return spaces


def autoreset_mode(envs: Any) -> str:
    """The name of the mode: "NEXT_STEP", "SAME_STEP" or "DISABLED"."""
    from gymnasium.vector import AutoresetMode

    # Vector environments of one kind share their metadata, so their own attribute is surer.
    stated = envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(envs.unwrapped, "autoreset_mode", stated)).name


def picked(observations: Any, rows: Any) -> Any:
    if isinstance(observations, Mapping):
        return {name: part[rows] for name, part in observations.items()}
    return observations[rows]


def final_observations(infos: Mapping[str, Any], rows: Any) -> Any:
    items = list(infos["final_obs"][rows])
    if isinstance(items[0], Mapping):
        return {name: [item[name] for item in items] for name in items[0]}
    return items


def _observations(space: Any) -> dict[str, int]:
    from gymnasium import spaces

    parts = dict(space.spaces) if isinstance(space, spaces.Dict) else {"observation": space}
    if not all(isinstance(part, spaces.Box | spaces.MultiBinary) for part in parts.values()):
        raise InputError(
            f"The observation space is {space}, and a Box or a Dict of them is expected. Wrap the "
            "environments in gymnasium.wrappers.vector.FlattenObservation."
        )
    return {name: math.prod(part.shape or ()) for name, part in parts.items()}


def _actions(space: Any) -> Action | dict[str, Action]:
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return Discrete(int(space.n), int(space.start))
    if isinstance(space, spaces.MultiDiscrete):
        pairs = zip(space.nvec.ravel().tolist(), space.start.ravel().tolist(), strict=True)
        return {f"action_{index}": Discrete(*pair) for index, pair in enumerate(pairs)}
    if isinstance(space, spaces.MultiBinary):
        return {f"action_{index}": Discrete(2) for index in range(math.prod(space.shape))}
    if isinstance(space, spaces.Box) and np.issubdtype(space.low.dtype, np.floating):
        low, high = _inward(space.low, +1), _inward(space.high, -1)
        return Continuous(low.size, np.minimum(low, high), high)
    raise InputError(
        f"The action space is {space}, and Discrete, MultiDiscrete, MultiBinary or a Box of floats "
        "is expected. Convert it with gymnasium.wrappers.vector.TransformAction."
    )


def _inward(bounds: Array, way: int) -> Array:
    """Bounds in float32 that are no wider than those given."""
    exact = bounds.ravel().astype(float).clip(-1e30, 1e30)
    near = exact.astype(np.float32)
    return np.where(way * (near - exact) < 0, np.nextafter(near, np.float32(way * np.inf)), near)
