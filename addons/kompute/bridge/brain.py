"""The operations behind KomputeBrain."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import kpcore
from kpcore import nn, rl

from . import layers
from .foreign_policy import ForeignPolicy
from .opened import held, open_once
from .state import Pause, Task, checked_budget, paced

Array = NDArray[Any]


class Brain:
    """A policy and its learner, behind rows that are in the scene's order."""

    def __init__(self, policy: rl.Policy, source: dict[str, Any]) -> None:
        self.model = policy
        self.row_shape = (sum(policy.observations.values()),)
        self._width = sum(size for _, size, _ in source["actions"])
        self._seen, self._done = source["observation_columns"], source["action_columns"]
        self._faults: list[tuple[int, str]] = []
        # A method would make a cycle, which would delay freeing the device's memory.
        self._note = functools.partial(_note, self._faults)
        self._settings: dict[str, Any] = {}
        self._learner = rl.Learner(policy, on_fault=self._note)

    def learner(self, settings: dict[str, Any]) -> rl.Learner:
        """The same one for the same settings, so that examples outlast a change of mode."""
        if settings != self._settings:
            self._learner = rl.Learner(self.model, on_fault=self._note, **settings)
            self._settings = settings
        return self._learner

    def decide(self, step: dict[str, Any]) -> dict[str, Any]:
        learner = self._learner
        self._faults.clear()
        if len(ended := step["terminated"]):
            learner.reward(ended, step["terminated_rewards"])
            learner.terminate(ended)
        if len(ended := step["truncated"]):
            learner.reward(ended, step["truncated_rewards"])
            learner.truncate(ended, self._rows(step["final_observations"]))
        if len(step["removed"]):
            learner.remove(np.unique(step["removed"]))
        if len(step["shown"]):
            shown = _in_order(step["shown_actions"], self._width, self._done)
            learner.demonstrate(step["shown"], self._rows(step["shown_observations"]), shown)
        agents, rewards = step["agents"], step["rewards"]
        actions = np.empty((len(agents), self._width), np.float32)
        if len(agents):
            learner.reward(agents[rewards != 0], rewards[rewards != 0])
            decided = learner.decide(agents, self._rows(step["observations"]), step["explore"])
            columns = self._done if len(self._done) else slice(None)
            actions[:, columns] = decided.reshape(actions.shape)
        return {"actions": actions, "faults": self._faults}

    def _rows(self, values: Array) -> Array:
        return _in_order(values, self.row_shape[0], self._seen)


def build(source: dict[str, Any], device: str) -> Any:
    """The model of a file, or else an untrained policy."""
    if "content" in source:
        return layers.build(source, device)
    actions: dict[str, rl.Discrete | rl.Continuous] = {
        name: rl.Discrete(choices) if choices else rl.Continuous(size)
        for name, size, choices in source["actions"]
    }
    hidden, seed = source["hidden"].tolist(), source["seed"]
    return rl.Policy(dict(source["observations"]), actions, hidden=hidden, seed=seed, device=device)


def open_brain(handle: int, revision: int, source: dict[str, Any], device: str) -> bool:
    def make() -> Brain | ForeignPolicy:
        model = build(source, device)
        if not isinstance(model, rl.Policy | nn.Model):
            raise kpcore.KomputeError(
                f"The model is a {type(model).__name__}, not a policy. Give it to its own node."
            )
        return ForeignPolicy(model, source) if isinstance(model, nn.Model) else Brain(model, source)

    return open_once(handle, revision, make)


def prepare(handle: int, _refusal: None) -> bool:
    brain = held(handle)
    brain.model.predict(np.zeros((1, *brain.row_shape), np.float32))
    return True


def decide(handle: int, step: dict[str, Any]) -> dict[str, Any]:
    answer: dict[str, Any] = held(handle).decide(step)
    return answer


def learn(handle: int, settings: dict[str, Any], budget_ms: float) -> Task:
    """Update after update, until it is cancelled."""
    brain, imitates = held(handle), settings.pop("mode") == "imitate"
    device = settings.pop("device")
    learner = brain.learner(settings)
    begin = learner.begin_imitation if imitates else learner.begin_update
    previous, brain.model.device = brain.model.device, device
    done = {"iteration": 0, "loss": math.nan}
    report = done | {"device": "", "device_reason": "", "device_ms": 0.0}
    try:
        while True:
            if fit := begin(budget_ms=checked_budget(budget_ms)):
                # Imitation always has work, so on the CPU it would take a whole core for good.
                report = yield from paced(fit, lambda: done, rests=imitates)
                done.update(iteration=done["iteration"] + 1, loss=fit.loss)
            controls = yield Pause(report | done, until_next_frame=True)
            budget_ms, report = controls["budget_ms"], report | {"device_ms": 0.0}
    except kpcore.KomputeError:
        # A refused device must not stop it from playing.
        brain.model.device = previous
        raise


def content(handle: int) -> memoryview:
    return layers.content_of(held(handle).model)


def _note(faults: list[tuple[int, str]], agent: int, sentence: str) -> None:
    faults.append((agent, sentence))


def _in_order(values: Array, width: int, columns: Array) -> Array:
    rows = values.reshape(-1, width)
    return rows[:, columns] if len(columns) else rows


OPERATIONS = {"open": open_brain} | {
    operation.__name__: operation for operation in (prepare, decide, learn, content)
}
