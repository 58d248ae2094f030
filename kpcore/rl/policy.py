"""`Policy`: what a character has learned."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kpcore import inputs
from kpcore.compiler.rl.encoders import BODY
from kpcore.errors import InputError
from kpcore.graph.stored import Graph
from kpcore.graph.value import Array
from kpcore.modelfile import ModelFile
from kpcore.nn.checks import as_whole
from kpcore.nn.model import Model
from kpcore.onnx import export
from kpcore.rl import extending, storage
from kpcore.rl.actor import Actor
from kpcore.rl.declarations import Action, Observation
from kpcore.rl.spaces import Actions, Observations, Spaces
from kpcore.rl.state import State
from kpcore.runtime import backends

MAX_TEMPERATURE = 1e6
"""A temperature at which choices are as good as even, and far from outweighing a mask."""


class Policy:
    """Turns observations into actions. A `Learner` or `PPO` trains it.

    Args:
        observations: Their number, their names, or for each name a size, a `Discrete` or an
            `Image`.
        actions: A `Discrete` or `Continuous`, or several by name. A row keeps their order.
        hidden: The widths of the hidden layers.
        memory: The width of a recurrent state for each agent, or 0 for none.
        body: A network to put before the hidden layers. It takes the image that has the shape of
            its input, or else all the other observations. The policy trains a copy of it.
        seed: Decides the first weights, and what `predict` samples.
        device: "auto", "cpu", "vulkan" or "vulkan:N".
    """

    _spaces: Spaces
    _state: State
    _actor: Actor
    _random: np.random.Generator
    _notes: dict[str, Any]
    """Saved with it. "masked" is set once it has learned with a mask."""
    _memory: Array | None
    """What `predict` carries from one call to the next."""

    def __init__(
        self,
        observations: Observations,
        actions: Actions,
        *,
        hidden: Sequence[int] = (64, 64),
        memory: int = 0,
        body: Model | None = None,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        spaces, seed = Spaces(observations, actions), as_whole("seed", seed)
        if not isinstance(body, Model | None):
            raise InputError(f"body is {body!r:.80}; give a network, such as an nn.Sequential.")
        network = body._network if body else None
        own = storage.body_of(network) if network else None
        design = storage.design_for(spaces, hidden, memory, own)
        given = {BODY + name: data for name, data in network.weights.items()} if network else {}
        self._start(spaces, State.untrained(design, seed, given), {}, seed, device)

    @property
    def observations(self) -> dict[str, Observation]:
        """In the order of a row: a size, a `Discrete`, which takes one column, or an `Image`."""
        return dict(self._spaces.observations)

    @property
    def actions(self) -> dict[str, Action]:
        """In the order of a row. A `Discrete` takes one column."""
        return dict(self._spaces.actions)

    @property
    def memory(self) -> int:
        return self._state.design.memory

    def predict(
        self,
        observations: Any,
        deterministic: bool = True,
        *,
        action_mask: Any = None,
        episode_start: ArrayLike | None = None,
        temperature: float | None = None,
    ) -> NDArray[Any]:
        """The actions for a batch of observations, or for one.

        Any thread may call it, unless it has memory. Then each row is one agent from call to call.

        Args:
            action_mask: For each row, true for each choice that is allowed.
            episode_start: A bool for each row, which clears its memory first.
            temperature: Takes the place of `deterministic`. 0 is the likeliest action, 1 draws as
                training does, and more is looser.
        """
        asked = float(not deterministic) if temperature is None else temperature
        temperature = min(
            inputs.as_amount("temperature", asked, zero_allowed=True), MAX_TEMPERATURE
        )
        given, lone = self._given(observations, action_mask, episode_start)
        found = self._decide(
            given, ("actions",), self._random if temperature else None, temperature
        )
        self._memory = found.get("next_memory")
        shaped = self._spaces.shaped(found["actions"])
        return shaped[0] if lone else shaped

    def predict_proba(
        self, observations: Any, *, action_mask: Any = None, episode_start: ArrayLike | None = None
    ) -> NDArray[np.float32]:
        """The probability of each choice, laid out as a mask is. It leaves the memory as it was."""
        if not self._state.design.choices:
            raise InputError("No action is an rl.Discrete, so there are no probabilities.")
        given, lone = self._given(observations, action_mask, episode_start)
        found = self._decide(given, ("probabilities",))["probabilities"]
        return found[0] if lone else found

    def extended(
        self,
        observations: Observations | None = None,
        actions: Actions | None = None,
        *,
        memory: int = 0,
        seed: int = 0,
    ) -> Policy:
        """A copy with more observations, actions or choices, or with a memory that it lacked.

        Give the old names as well as the new. It acts as before until it learns more.
        """
        spaces = Spaces(
            self.observations if observations is None else observations,
            self.actions if actions is None else actions,
        )
        extending.require_extension(self._spaces, spaces)
        old, seed = self._state.design, as_whole("seed", seed)
        if old.memory and memory not in (0, old.memory):
            raise InputError(f"memory is {memory!r}, but the policy's is {old.memory}. Keep that.")
        design = storage.design_for(spaces, old.hidden, old.memory or memory, old.body)
        fresh = State.untrained(design, seed, {})
        state = extending.carried_over(self._spaces, self._state, spaces, fresh)
        policy = Policy.__new__(Policy)
        policy._start(spaces, state, dict(self._notes), seed, self.device)
        return policy

    def save(self, path: str | os.PathLike[str] | BinaryIO) -> None:
        """Write a `.kpmodel` file, atomically. `kpcore.load` opens it."""
        storage.to_file(self._spaces, self._state, self._notes).write(path)

    def export_onnx(self, path: str | os.PathLike[str] | BinaryIO) -> None:
        """Write the way from flat observations to the likeliest actions. It needs `onnx`."""
        export(self, path)

    def __repr__(self) -> str:
        return f"<Policy {self._spaces}>"

    def _play_graph(self) -> tuple[Graph, dict[str, Array]]:
        return storage.play_graph(self._state, masked=bool(self._notes.get("masked")))

    def _given(self, observations: Any, mask: Any, starts: Any) -> tuple[dict[str, Array], bool]:
        """The checked inputs of a prediction, and whether they are for one observation."""
        lone = self._spaces.is_one_row(observations)
        rows, faults = self._spaces.rows([observations] if lone else observations)
        given = {"x": rows}
        if mask is not None:
            given["forbidden"], bad = self._spaces.forbidden([mask] if lone else mask, len(rows))
            faults |= bad
        require_sound(faults)
        if self.memory:
            given["memory"] = self._memory_for(len(rows), starts)
        return given, lone

    def _memory_for(self, rows: int, starts: Any) -> Array:
        flags = as_flags(False if starts is None else starts, rows)
        if self._memory is None or flags.all():
            return np.zeros((rows, self.memory), np.float32)
        if len(self._memory) != rows:
            raise InputError(
                f"The policy remembers {len(self._memory)} rows, and is given {rows}. Give the "
                "same agents in each call, or start afresh with episode_start=True."
            )
        return np.where(flags.reshape(-1, 1), np.float32(0), self._memory)

    def _decide(
        self,
        given: dict[str, Array],
        wanted: tuple[str, ...],
        random: np.random.Generator | None = None,
        temperature: float = 1.0,
    ) -> dict[str, Array]:
        """The wanted ports, and "next_memory" if there is a memory."""
        design, rows = self._state.design, len(given["x"])
        if random:
            given["uniform"] = random.random((rows, design.uniforms), np.float32)
            if temperature != 1:
                given["temperature"] = np.full((rows, 1), temperature, np.float32)
        wanted += ("next_memory",) * ("memory" in given)
        found, backend = self._actor.decide(self._state, given, wanted, self.device)
        self.device_, self.device_reason_ = backend.id, backend.reason
        return found

    def _stored(self, rows: Array) -> Array:
        """Observations as records and examples keep them."""
        has_images = self._state.design.images
        return self._decide({"x": rows}, ("stored",))["stored"] if has_images else rows

    def _start(
        self, spaces: Spaces, state: State, notes: dict[str, Any], seed: int, device: str
    ) -> None:
        backend = backends.choose(device, seconds_saved=0.0)
        self.device = device
        self.device_, self.device_reason_ = backend.id, backend.reason
        """Where it last decided, and why."""
        self._spaces, self._state, self._notes, self._memory = spaces, state, notes, None
        self._actor, self._random = Actor(state.design), np.random.default_rng([seed, 1])


def policy_in(file: ModelFile, name: str, device: str) -> Policy:
    policy = Policy.__new__(Policy)
    policy._start(*storage.from_file(file, name), 0, device)
    return policy


def as_flags(starts: ArrayLike, rows: int) -> NDArray[np.bool_]:
    flags = np.asarray(starts)
    if flags.dtype.kind not in "biuf" or flags.size not in (1, rows):
        raise InputError(
            f"episode_start is {starts!r:.80}; give a bool for each of the {rows} rows."
        )
    return np.broadcast_to(flags.ravel() != 0, rows)


def require_sound(faults: Mapping[int, str]) -> None:
    if faults:
        raise InputError(f"Row {min(faults)} cannot be used: {faults[min(faults)]}.")
