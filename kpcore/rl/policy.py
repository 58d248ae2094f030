"""`Policy`: what a character has learned."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from kpcore.errors import InputError
from kpcore.graph.value import Array, constant
from kpcore.modelfile import ModelFile
from kpcore.nn.checks import as_whole
from kpcore.nn.model import Model
from kpcore.onnx import export
from kpcore.rl import storage
from kpcore.rl.actor import Actor
from kpcore.rl.spaces import Action, Observations, Spaces
from kpcore.rl.state import State
from kpcore.runtime import backends


class Policy:
    """Turns observations into actions. A `Learner` or `PPO` trains it.

    Args:
        observations: Their number, their names, or the size of each name.
        actions: A `Discrete` or `Continuous`, or several by name. A row keeps their order.
        hidden: The widths of the hidden layers.
        seed: Decides the first weights, and what `predict` samples.
        device: "auto", "cpu", "vulkan" or "vulkan:N".
    """

    _spaces: Spaces
    _state: State
    _actor: Actor
    _random: np.random.Generator

    def __init__(
        self,
        observations: Observations,
        actions: Action | Mapping[str, Action],
        *,
        hidden: Sequence[int] = (64, 64),
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        spaces, seed = Spaces(observations, actions), as_whole("seed", seed)
        self._start(spaces, State.untrained(storage.design_for(spaces, hidden), seed), seed, device)

    @property
    def observations(self) -> dict[str, int]:
        """The size of each name, in the order of a row."""
        return dict(self._spaces.observations)

    @property
    def actions(self) -> dict[str, Action]:
        """In the order of a row. A `Discrete` takes one column."""
        return dict(self._spaces.actions)

    def predict(self, observations: Any, deterministic: bool = True) -> NDArray[Any]:
        """The actions for a batch of observations, or for one flat one. Any thread may call it."""
        lone = self._spaces.is_one_row(observations)
        rows, faults = self._spaces.rows([observations] if lone else observations)
        require_sound(faults)
        actions, _ = self._decide(rows, None if deterministic else self._random)
        shaped = self._spaces.shaped(actions)
        return shaped[0] if lone else shaped

    def save(self, path: str | os.PathLike[str] | BinaryIO) -> None:
        """Write a `.kpmodel` file, atomically. `kpcore.load` opens it."""
        storage.to_file(self._spaces, self._state).write(path)

    def export_onnx(self, path: str | os.PathLike[str] | BinaryIO) -> None:
        """Write the way from flat observations to the likeliest actions. It needs `onnx`."""
        export(self, path)

    def __repr__(self) -> str:
        return f"<Policy {self.observations} -> {self.actions}>"

    def _as_model(self) -> Model:
        design = self._state.design
        tensors = {name: constant(data) for name, data in self._state.tensors.items()}
        return Model(lambda x: design.likeliest_actions(tensors, x), design.inputs, device="cpu")

    def _decide(self, rows: Array, random: np.random.Generator | None) -> tuple[Array, Array]:
        shape = len(rows), self._state.design.uniforms
        uniform = random.random(shape, np.float32) if random else None
        actions, records, backend = self._actor.decide(self._state, rows, uniform, self.device)
        self.device_, self.device_reason_ = backend.id, backend.reason
        return actions, records

    def _start(self, spaces: Spaces, state: State, seed: int, device: str) -> None:
        backend = backends.choose(device, seconds_saved=0.0)
        self.device = device
        self.device_, self.device_reason_ = backend.id, backend.reason
        """Where it last decided, and why."""
        self._spaces, self._state = spaces, state
        self._actor, self._random = Actor(state.design), np.random.default_rng([seed, 1])


def policy_in(file: ModelFile, name: str, device: str) -> Policy:
    policy = Policy.__new__(Policy)
    policy._start(*storage.from_file(file, name), 0, device)
    return policy


def require_sound(faults: Mapping[int, str]) -> None:
    if faults:
        raise InputError(f"Row {min(faults)} cannot be used: {faults[min(faults)]}.")
