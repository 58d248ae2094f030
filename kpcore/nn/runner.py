"""Runs an imported model on named inputs, and keeps the state that it carries between calls."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kpcore.errors import InputError
from kpcore.graph.value import Array, Shape
from kpcore.nn import feeds
from kpcore.nn.network import Network, Structure
from kpcore.nn.stage import Result, Stage
from kpcore.onnx.operators.forms import growing_names
from kpcore.onnx.operators.limits import require_size
from kpcore.onnx.operators.program import KEYS, Program
from kpcore.runtime.backends import OUT_OF_RANGE, Backend
from kpcore.runtime.cache import MOST_ROUTES
from kpcore.runtime.inference import Inference
from kpcore.runtime.padded import State, Where

_NO_STATE = State()


class Runner:
    """For one structure. Any number of threads may call it, and a copy of it starts empty.

    `carry` names outputs, each with the input that it feeds in the next call.
    """

    def __init__(self, structure: Structure, carry: Mapping[str, str]) -> None:
        assert isinstance(structure.source, Program)
        self.structure, self._program, self._carry = structure, structure.source, carry
        self.inference: Inference | None = None
        """What served the latest call."""
        keyed = self._program.keyed()
        self._stage = Stage(keyed, structure, carry)
        self._keys = keyed.inputs[-1] if keyed is not self._program else None
        self._ports = {port.name: port for port in self._program.inputs}
        self._needed = [p for p in self._program.real_inputs if p.name not in carry.values()]
        self._needed_names = {port.name for port in self._needed}
        carried = [port for port in self._program.inputs if port.name in carry.values()]
        self._distinct_states = [*{port.shape: port for port in reversed(carried)}.values()]
        """The first state of each declared shape. A language model has dozens that are alike."""
        self._checked: set[Hashable] = set()
        self._state: State | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, (self.structure, self._carry)

    def reset(self) -> None:
        with self._lock:
            self._state = None

    def run(
        self, network: Network, given: Mapping[str, ArrayLike], where: Where
    ) -> tuple[dict[str, Array], Backend]:
        if type(given) is not dict or not self._needed_names <= given.keys() <= self._ports.keys():
            feeds.require_names(given, self._program.inputs, self._needed)
        arrays = {name: feeds.as_input(data, self._ports[name]) for name, data in given.items()}
        if (shapes := (*arrays, *[array.shape for array in arrays.values()])) not in self._checked:
            for name, array in arrays.items():
                feeds.require_shape(array, self._ports[name], self._program.max_lengths)
            self._checked = {shapes} if len(self._checked) >= MOST_ROUTES else self._checked
            self._checked.add(shapes)
        if self._carry:
            with self._lock:
                result = self._with_state(network, arrays, where)
        else:
            result = self._stage.run(network, self._filled(arrays, _NO_STATE), where, _NO_STATE)
        self.inference = result.inference
        if result.backend.mixed and _has_nan(result.outputs) and not _has_nan(arrays):
            raise InputError(f"The model's outputs are not numbers.{OUT_OF_RANGE}")
        return result.outputs, result.backend

    def _with_state(self, network: Network, arrays: dict[str, Array], where: Where) -> Result:
        state = self._state or State.of(self._first_state(arrays))
        if given := {name: arrays.pop(name).copy() for name in [*arrays] if name in state.shapes}:
            state = State.of({**state.fetch(), **given})
        elif self._state:
            self._require_fit(arrays, state)
        result = self._stage.run(network, self._filled(arrays, state), where, state)
        self._state = result.state
        return result

    def _first_state(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """Zeros, which are empty along an axis that grows."""
        carried = self._carry.values()
        lengths = dict.fromkeys(growing_names(self._program, carried), 0) | self._named(arrays)
        return {name: self._zeros(name, lengths, 1) for name in carried}

    def _require_fit(self, arrays: Mapping[str, Array], state: State) -> None:
        lengths = self._named(arrays)
        for port in self._distinct_states:
            name, shape = port.name, state.shapes[port.name]
            feeds.require_within(shape, port, self._program.max_lengths)
            for axis, size in zip(port.shape or (), shape, strict=False):
                if isinstance(axis, str) and lengths.get(axis, size) != size:
                    raise InputError(
                        f"The inputs have {axis} = {lengths[axis]}, but the state {name!r} has "
                        f"{size} from earlier calls. Call reset_state() first."
                    )

    def _named(self, arrays: Mapping[str, Array]) -> dict[str, int]:
        """The length of each free axis that these inputs have."""
        axes = (zip(self._ports[n].shape or (), x.shape, strict=False) for n, x in arrays.items())
        return {axis: size for own in axes for axis, size in own if isinstance(axis, str)}

    def _zeros(self, name: str, lengths: Mapping[str, int], other: int) -> Array:
        _, dtype, declared = self._ports[name]
        shape: Shape = tuple(
            n if isinstance(n, int) else lengths.get(n, other) for n in declared or ()
        )
        require_size(shape)
        return np.zeros(shape, dtype)

    def _filled(self, arrays: dict[str, Array], state: State) -> dict[str, Array]:
        """With keys for any draws, and zeros for the dummies that were left out.

        Both have as many rows as the first input.
        """
        if len(arrays) + len(state.shapes) == len(self._ports) and not self._keys:
            return arrays
        shapes = {name: array.shape for name, array in arrays.items()} | {**state.shapes}
        ranked = (shapes[port.name] for port in self._program.real_inputs if port.shape)
        rows = (*next(ranked, ()), 1)[0]
        arrays |= {name: self._zeros(name, {}, rows) for name in self._ports if name not in shapes}
        if self._keys:
            (count,) = self._keys.shape or (1,)
            size = count if isinstance(count, int) else rows
            arrays[KEYS] = np.random.default_rng().random(size, np.float32)
        return arrays


def _has_nan(arrays: Mapping[str, Array]) -> bool:
    return any(x.dtype.kind == "f" and np.isnan(x.max(initial=0)) for x in arrays.values())
