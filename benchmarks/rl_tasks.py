"""Tasks that need memory or masks, and how a trained policy is scored on any task."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from kpcore import rl

Seen = NDArray[np.float32]


class Cue(gym.Env[Seen, int]):
    """Shows -1 or 1 at the first decision, and `delay` decisions later pays for naming it."""

    observation_space = gym.spaces.Box(-1, 1, (2,))
    action_space: Any = gym.spaces.Discrete(2)

    def __init__(self, delay: int = 20) -> None:
        self._delay, self._cue, self._step = delay, 0, 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Seen, dict[str, Any]]:
        super().reset(seed=seed)
        self._cue, self._step = int(self.np_random.integers(2)), 0
        return np.array([2 * self._cue - 1, 0], np.float32), {}

    def step(self, action: int) -> tuple[Seen, float, bool, bool, dict[str, Any]]:
        self._step += 1
        is_over, is_asked = self._step > self._delay, self._step == self._delay
        reward = float(is_over and action == self._cue)
        return np.array([0, is_asked], np.float32), reward, is_over, False, {}


CUE = "Cue-v0"
gym.register(CUE, f"{__name__}:Cue")
TAXI = max(name for name in gym.registry if name.startswith("Taxi-"))


def mean_return(ppo: rl.PPO, name: str, episodes: int = 100, **options: Any) -> float:
    """Of new episodes, with the likeliest actions."""
    envs = gym.make_vec(name, episodes, **options)
    seen, infos = envs.reset(seed=10_000)
    totals, live, starts = np.zeros(episodes), np.ones(episodes, bool), True
    while live.any():
        actions = ppo.predict(seen, action_mask=infos.get("action_mask"), episode_start=starts)
        seen, rewards, terminated, truncated, infos = envs.step(actions)
        totals += rewards * live
        live &= ~(terminated | truncated)
        starts = False
    return float(totals.mean())
