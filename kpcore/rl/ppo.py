"""`PPO`: a learner that plays a Gymnasium vector environment."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import ArrayLike

from kpcore import inputs
from kpcore.errors import DivergenceError, InputError
from kpcore.graph.value import Array
from kpcore.nn.model import Model
from kpcore.nn.progress_bar import progress_bar, run_to_end
from kpcore.rl import environments
from kpcore.rl.learner import Learner
from kpcore.rl.policy import Policy, as_flags, require_sound
from kpcore.rl.settings import Settings
from kpcore.rl.spaces import Spaces
from kpcore.rl.updating import WORSE
from kpcore.runtime import backends

RECENT_EPISODES = 20
STEPS_EACH = 32
"""By default a rollout has at least this many steps of each environment."""


class PPO:
    """Proximal policy optimisation.

    Args:
        envs: A Gymnasium vector environment, in any autoreset mode.
        seed: Decides the first weights, the sampling, the shuffling and the first reset.
        device: "auto", "cpu", "vulkan" or "vulkan:N".
        policy: One to go on training, in place, rather than a new one. If the environments have
            more observations or actions than it knows, an extended copy is trained.
        hidden, memory, body: Those of a new `Policy`.
        settings: Those of docs/rl.md, such as `rollout` and `learning_rate`.
    """

    def __init__(
        self,
        envs: Any,
        seed: int = 0,
        device: str = "auto",
        *,
        policy: Policy | None = None,
        hidden: Sequence[int] = (64, 64),
        memory: int = 0,
        body: Model | None = None,
        **settings: Any,
    ) -> None:
        self._translator = environments.Translator(envs)
        spaces = self._translator.spaces
        if policy is None:
            layers: dict[str, Any] = {"hidden": hidden, "memory": memory, "body": body}
            policy = Policy(spaces.observations, spaces.actions, seed=seed, device=device, **layers)
            policy._spaces.action_shape = spaces.action_shape
        elif isinstance(policy, Policy):
            policy = _fitted(policy, spaces, memory)
        settings.setdefault("rollout", max(Settings.rollout, STEPS_EACH * envs.num_envs))
        self._learner = Learner(policy, seed=seed, **settings)
        if device != "auto":
            backends.choose(device, seconds_saved=0.0)
            policy.device = device
        self._envs, self._mode = envs, environments.autoreset_mode(envs)
        self._seed: int | None = int(seed)
        self._agents = np.arange(envs.num_envs)
        self.timesteps_ = 0
        self.episode_returns_: list[float] = []
        """The return of each episode of training, in the order in which they ended."""
        self.device_, self.device_reason_ = policy.device_, policy.device_reason_
        """Where it last updated, and why."""

    @property
    def policy(self) -> Policy:
        return self._learner.policy

    def learn(self, total_timesteps: float, *, progress: bool | None = None) -> Self:
        """Reset the environments, and train for this many more steps, counted over all of them.

        `progress` says whether to draw a bar. None draws one in a terminal.
        """
        # Step counts are often written as 1e6.
        whole = isinstance(total_timesteps, float) and total_timesteps.is_integer()
        steps = inputs.as_count(
            "total_timesteps", int(total_timesteps) if whole else total_timesteps
        )
        first, playing = self.timesteps_, self._play()
        before, updates = self.policy._state, 0
        with progress_bar(progress) as draw:
            while (done := self.timesteps_ - first) < steps:
                next(playing)
                if update := self._learner.begin_update(budget_ms=None):
                    update.advance()
                    updates += 1
                    self.device_, self.device_reason_ = update.device, update.device_reason
                    draw(done / steps, self._progress_text())
            draw(1, self._progress_text())
        # One dropped update may be chance, as when a program learns a rollout at a time.
        if updates > 1 and self.policy._state is before:
            raise DivergenceError(WORSE)
        return self

    def imitate(
        self, observations: Any, actions: Any, epochs: int = 30, *, episode_start: ArrayLike = False
    ) -> Self:
        """Clone recorded play, given as an action for each observation. `learn` can follow it.

        For a policy with memory, give the steps in order, and mark each episode's first.
        """
        spaces, epochs = self.policy._spaces, inputs.as_count("epochs", epochs)
        rows, unseen = spaces.rows(self._translator.rows(observations))
        done, undone = spaces.action_rows(self._translator.action_rows(actions))
        require_sound(unseen | undone)
        if not len(rows) or len(rows) != len(done):
            raise InputError(
                f"There are {len(rows)} observations and {len(done)} actions. Give one action for "
                "each observation, and at least one."
            )
        episodes = as_flags(episode_start, len(rows)).cumsum()
        imitator = Learner(
            self.policy, **vars(replace(self._learner._settings, examples=len(rows)))
        )
        # Images may be too many for one plan. Then each epoch goes through them a share at a time.
        share = imitator._imitating.sizes.rows
        rounds, passes = (1, epochs) if share == len(rows) else (epochs, 1)
        for first in [*range(0, len(rows), share)] * rounds:
            imitator.demonstrate(*(part[first : first + share] for part in (episodes, rows, done)))
            if run := imitator.begin_imitation(passes, budget_ms=400):
                run_to_end(run, passes, shown=None if rounds == 1 else False)
                self.device_, self.device_reason_ = run.device, run.device_reason
        if imitator._imitating.setbacks:
            raise DivergenceError(WORSE)
        return self

    def predict(self, observations: Any, deterministic: bool = True, **options: Any) -> Any:
        """The actions for a batch of observations, or for one, ready for `step`.

        It takes `action_mask`, `episode_start` and `temperature`, as `Policy.predict` does.
        """
        rows, lone = self._rows(observations, options)
        chosen = self.policy.predict(rows, deterministic, **options)
        return self._translator.actions(chosen.reshape(-1, len(self.policy._spaces.whole)), lone)

    def predict_proba(self, observations: Any, **options: Any) -> Any:
        """The probability of each choice, as `Policy.predict_proba` gives it."""
        rows, lone = self._rows(observations, options)
        found = self.policy.predict_proba(rows, **options)
        return found[0] if lone else found

    def save(self, path: str | os.PathLike[str] | BinaryIO) -> None:
        """Write the policy to a `.kpmodel` file, atomically. `kpcore.load` opens it."""
        self.policy.save(path)

    def export_onnx(self, path: str | os.PathLike[str] | BinaryIO) -> None:
        """Write the way from flat observations to the likeliest actions. It needs `onnx`."""
        self.policy.export_onnx(path)

    def _rows(self, observations: Any, options: dict[str, Any]) -> tuple[Any, bool]:
        """A batch for the policy, and whether it was one observation. Its mask becomes one too."""
        lone = self._translator.is_lone(observations)
        rows = self._translator.rows(observations, lone)
        if self.policy._spaces.is_one_row(rows):
            rows, lone = [rows], True
        if options.get("action_mask") is not None:
            mask = options["action_mask"]
            options["action_mask"] = [mask] if lone else environments.action_masks(options)
        return rows, lone

    def _progress_text(self) -> str:
        recent = self.episode_returns_[-RECENT_EPISODES:]
        mean = sum(recent) / len(recent) if recent else math.nan
        return f"{self.timesteps_:,} steps, mean return {mean:<10.4g} on {self.device_}"

    def _play(self) -> Iterator[None]:
        """Yields after each step of the environments."""
        envs, learner, translator = self._envs, self._learner, self._translator
        learner.truncate(self._agents)
        observations, infos = envs.reset(seed=self._seed)
        masks = environments.action_masks(infos)
        self._seed, acting = None, self._agents
        actions = np.zeros((len(acting), len(translator.spaces.whole)), np.float32)
        while True:
            rows = translator.rows(observations)[acting]
            decided = learner.decide(acting, rows, action_mask=_of(masks, acting))
            actions[acting] = decided.reshape(len(acting), actions.shape[1])
            outcome = envs.step(translator.actions(actions))
            observations, rewards, terminated, truncated, infos = outcome
            learner.reward(acting, rewards[acting])
            self.timesteps_ += len(self._agents)
            acting, masks = self._agents, environments.action_masks(infos)
            if (ended := np.logical_or(terminated, truncated)).any():
                self._end_episodes(ended, np.asarray(terminated, bool), observations, infos)
                if self._mode == "DISABLED":
                    observations, infos = envs.reset(options={"reset_mask": ended})
                    masks = environments.action_masks(infos, masks)
                elif self._mode == "NEXT_STEP":
                    # Their next step only resets them, and ignores its action.
                    acting = self._agents[~ended]
            yield

    def _end_episodes(self, ended: Array, terminated: Array, observations: Any, infos: Any) -> None:
        self.episode_returns_ += self._learner.terminate(self._agents[terminated]).tolist()
        if len(cut := self._agents[ended & ~terminated]):
            if self._mode == "SAME_STEP":
                final = [
                    self._translator.rows(one, lone=True)[0] for one in infos["final_obs"][cut]
                ]
            else:
                final = self._translator.rows(observations)[cut]
            self.episode_returns_ += self._learner.truncate(cut, final).tolist()


def _fitted(policy: Policy, spaces: Spaces, memory: int) -> Policy:
    """The policy itself if its rows suit the environments, whatever its names."""
    own = policy._spaces
    is_same = (own.inputs, own.heads) == (spaces.inputs, spaces.heads)
    if is_same and memory in (0, policy.memory):
        return policy
    kept = own if is_same else spaces
    try:
        extended = policy.extended(kept.observations, kept.actions, memory=memory)
    except InputError as error:
        raise InputError(
            f"{error} If the environments are others, give a policy that was made for them."
        ) from None
    extended._spaces.action_shape = kept.action_shape
    return extended


def _of(masks: Any, agents: Array) -> Any:
    if isinstance(masks, list):
        return [masks[agent] for agent in agents]
    return masks if masks is None else masks[agents]
