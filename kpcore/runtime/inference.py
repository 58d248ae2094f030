"""`Inference`: a graph that is ready to run many times, on one device or spread over several."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kpcore.compiler.format import Plan
from kpcore.compiler.network.inference import compile_inference, output_port
from kpcore.compiler.network.placement import Cutter, Stage, name_of
from kpcore.compiler.network.weights import kept_apart
from kpcore.compiler.target import Target
from kpcore.errors import OutOfMemoryError
from kpcore.graph.value import Array, Value, ancestry, variables_in
from kpcore.runtime.backends import Backend
from kpcore.runtime.direct import Direct
from kpcore.runtime.profile import Profile
from kpcore.runtime.resident import Resident


class Inference:
    """One thread at a time may use it. Arrays go in and come out as float32.

    The last outputs are not returned, but become the next values of the variables `carried`.
    `weights` names the model's tensors. A GPU keeps one copy of the large ones for all its plans.
    """

    def __init__(
        self,
        outputs: Sequence[Value],
        backend: Backend,
        carried: Sequence[str] = (),
        weights: Collection[str] = (),
    ) -> None:
        names, count = tuple(map(name_of, outputs)), len(outputs) - len(carried)
        self._names = names[:count]
        self._passed = dict(zip(carried, names[count:], strict=True))
        self._state: dict[str, Array] = {}
        self._rows = outputs[0].shape[0] if outputs[0].shape else 1
        self._stages: list[tuple[Direct | Resident, Sequence[str]]] = []
        self.placement: dict[str, str] = {}
        """The device that first needs each variable."""
        self.devices: list[str] = []
        """Where it runs, in order."""
        # Only a graph that is in one piece on a GPU can keep its state there.
        kept = {source: name for name, source in self._passed.items()}
        kept = kept if len({*names}) == len(names) else {}
        for place, stage, plan in _place(outputs, backend, weights, kept):
            runner = Resident(stage.outputs, plan, place) if plan else Direct(stage.outputs)
            given = [
                n for i, n in enumerate(stage.names) if not plan or output_port(i) in plan.ports
            ]
            self._passed = self._passed if len(given) == len(stage.names) else {}
            self._stages.append((runner, tuple(given)))
            self.devices += [place.id] * (place.id not in self.devices)
            for name in variables_in(stage.outputs):
                self.placement.setdefault(name, place.id)

    def set(self, tensors: Mapping[str, Array]) -> None:
        """Give the variables that stay from run to run. Those that it does not use are ignored."""
        self._state |= {name: tensors[name] for name in self._passed if name in tensors}
        for runner, _ in self._stages:
            runner.set(tensors)

    def get(self, name: str) -> Array:
        """A carried variable's value."""
        runner, _ = self._stages[0]
        return self._state[name] if self._passed or isinstance(runner, Direct) else runner.get(name)

    def record(self, inputs: Collection[str]) -> None:
        """Do now what the first run with these inputs would have to."""
        if isinstance(runner := self._stages[0][0], Resident):
            runner.record(inputs)

    def run(self, inputs: Mapping[str, Array]) -> list[Array]:
        """The outputs, from the other variables, each in its own shape."""
        known = dict(inputs)
        for runner, names in self._stages:
            results = runner.run(known)
            if isinstance(runner, Direct):
                results = [np.array(result, np.float32) for result in results]
            known.update(zip(names, results, strict=True))
        if self._passed:
            self.set({name: known[source] for name, source in self._passed.items()})
        return [known[name] for name in self._names]

    def run_rows(self, inputs: Mapping[str, Array]) -> list[Array]:
        """Like `run`, for any number of rows.

        Every input and output must have rows along its first axis, and rows must be independent.
        """
        first, names = self._stages[0]
        if isinstance(first, Resident) and len(self._stages) == 1:
            if names == self._names:
                return first.run_rows(inputs)
            found = dict(zip(names, first.run_rows(inputs), strict=True))
            return [found[name] for name in self._names]
        count, size = len(next(iter(inputs.values()))), self._rows
        passes = [
            self.run({name: _padded(data[top : top + size], size) for name, data in inputs.items()})
            for top in range(0, count, size)
        ]
        return [np.concatenate(parts)[:count] for parts in zip(*passes, strict=True)]

    def profiles(self) -> list[Profile]:
        """One for each stage that runs on a GPU."""
        stages = (runner for runner, _ in self._stages if isinstance(runner, Resident))
        return [runner.profile(self._rows) for runner in stages]


def _padded(rows: Array, count: int) -> Array:
    return rows if len(rows) == count else np.resize(rows, (count, *rows.shape[1:]))


def _place(
    outputs: Sequence[Value], backend: Backend, weights: Collection[str], carried: Mapping[str, str]
) -> Iterator[tuple[Backend, Stage, Plan | None]]:
    """Fill each device in turn. One device takes several stages if it has more than one buffer."""
    if backend.adapter and not backend.overflow:
        _require_room(outputs, backend, weights)
    cutter = Cutter(outputs)
    for place in (backend, *backend.overflow):
        if place.adapter is None:
            if not cutter.done and (rest := cutter.take(lambda stage: stage)):
                yield place, rest[0], None
            return
        room = place.room
        while not cutter.done:
            target = replace(place.target, buffer_bytes=min(place.target.buffer_bytes, room))
            if not (
                taken := cutter.take(partial(_plan_if_it_fits, target, room, weights, carried))
            ):
                break
            yield place, *taken
            carried = {}
            room -= sum(taken[1].buffers.values())
    if not cutter.done:
        raise OutOfMemoryError(
            f"The network does not fit on {backend.id}, which gives it {backend.room >> 20:,} MiB "
            f'and {backend.target.buffer_bytes >> 20:,} MiB a layer. Use device="auto", which '
            "spreads it over other GPUs and the CPU."
        )


def _require_room(outputs: Sequence[Value], backend: Backend, weights: Collection[str]) -> None:
    """If the weights alone are too large, there is no need to try any plan."""
    variables, apart = variables_in(outputs), kept_apart(ancestry(outputs), weights)
    needed = sum(variables[n].size * np.dtype(own.type).itemsize for n, own in apart.items())
    if needed > backend.room:
        raise OutOfMemoryError(
            f"The network does not fit on {backend.id}: its weights take {needed >> 20:,} MiB, and "
            f'it may use {backend.room >> 20:,}. Use device="auto", which spreads it over other '
            'GPUs and the CPU, or import it with weights="int8" or "int4".'
        )


def _plan_if_it_fits(
    target: Target, room: int, weights: Collection[str], carried: Mapping[str, str], stage: Stage
) -> Plan | None:
    own = {index: carried[name] for index, name in enumerate(stage.names) if name in carried}
    try:
        plan = compile_inference(stage.outputs, target, weights, own if stage.is_last else {})
    except OutOfMemoryError:
        return None
    return plan if sum(plan.buffers.values()) <= room else None
