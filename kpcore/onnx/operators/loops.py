"""Loop and Scan. Their bodies are unrolled, so the device sees ordinary operators."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.lengths import Constrained, agree
from kpcore.graph.value import Value, apply
from kpcore.onnx.operators.limits import MOST_NODES, require_size
from kpcore.onnx.operators.lowering import converted, count_operators
from kpcore.onnx.operators.program import Body, Port
from kpcore.onnx.operators.table import converts
from kpcore.onnx.operators.tensor import (
    INDEX,
    NeedsNumpy,
    Tensor,
    join,
    known,
    resized,
    where,
    worst,
)

MOST_NODES_RUN = 1_000_000
"""By numpy, over all the turns of a loop and of the loops within it. A turn counts as one too."""
MOST_MASKED_TURNS = 256
"""If the data decide when a loop ends, the device takes every turn that it might."""


@dataclass
class _Work:
    """What a loop and the loops within it have done so far."""

    nodes: int = 0
    operators: set[Value] = field(default_factory=set)


_work = ContextVar[_Work | None]("work", default=None)


class _Turns:
    """Runs a body again and again, and keeps what each turn adds to the scan outputs."""

    def __init__(
        self, body: Body, outer: Sequence[Tensor], carried: int, work: _Work, final: bool
    ) -> None:
        self._body, self._carried, self._work, self._final = body, carried, work, final
        self._outer = dict(zip(body.captured, outer, strict=True))
        self._scanned = [list[Tensor]() for _ in body.outputs[carried:]]

    def require_room(self, turns: int) -> None:
        nodes = self._work.nodes + turns * (len(self._body.steps) + 1)
        if not self._final and nodes > MOST_NODES:
            raise NeedsNumpy(f"its turns come to more than {MOST_NODES:,} nodes")
        if nodes > MOST_NODES_RUN:
            raise InputError(
                f"Its turns come to more than the limit of {MOST_NODES_RUN:,} nodes. Check that "
                "it ends, or give it a shorter sequence."
            )

    def take(self, *inputs: Tensor) -> list[Tensor]:
        """One turn. It gives the outputs that the next one takes."""
        self.require_room(1)
        self._work.nodes += len(self._body.steps) + 1
        tensors = self._outer | dict(zip(self._body.inputs, inputs, strict=True))
        for step in self._body.steps:
            tensors.update(made := converted(step, tensors, self._final))
            count_operators(made.values(), self._work.operators)
        results = [tensors[port.name] for port in self._body.outputs]
        for parts, part in zip(self._scanned, results[self._carried :], strict=True):
            parts.append(part)
            require_size((len(parts), *part.shape), "What its turns add up to")
        return results[: self._carried]

    def scanned(self, axes: Sequence[int] = (), backwards: Sequence[int] = ()) -> list[Tensor]:
        ports = self._body.outputs[self._carried :]
        zeros = [0] * len(ports)
        columns = zip(self._scanned, ports, axes or zeros, backwards or zeros, strict=True)
        return [
            _stacked(parts[::-1] if reverse else parts, port, axis)
            for parts, port, axis, reverse in columns
        ]


@contextlib.contextmanager
def _turns_of(body: Body, outer: Sequence[Tensor], carried: int, final: bool) -> Iterator[_Turns]:
    if not 0 <= carried <= len(body.outputs):
        raise InputError("Its body does not give back each value that it carries.")
    token = _work.set(work := _work.get() or _Work())
    try:
        yield _Turns(body, outer, carried, work, final)
    finally:
        _work.reset(token)


def _stacked(parts: Sequence[Tensor], port: Port, axis: int) -> Tensor:
    if not parts:
        lengths = [n if isinstance(n, int) else 0 for n in port.shape or ()]
        return known(np.zeros((0, *lengths)), port.dtype).move(0, axis)
    axis = parts[0].axis(axis, 1)
    return join([x.reshape(*x.shape[:axis], 1, *x.shape[axis:]) for x in parts], axis)


@converts("Scan")
def _scan(
    *inputs: Tensor,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
    final: bool,
) -> list[Tensor]:
    own, carried = len(body.inputs), len(body.inputs) - num_scan_inputs
    state, sequences = list(inputs[:carried]), inputs[carried:own]
    zeros = [0] * len(sequences)
    axes = [x.axis(axis) for x, axis in zip(sequences, scan_input_axes or zeros, strict=True)]
    columns = list(zip(sequences, axes, scan_input_directions or zeros, strict=True))
    count, *others = (x.shape[axis] for x, axis, _ in columns)
    if not all(agree(other, count) for other in others):
        raise InputError("The sequences that it scans must be equally long.")
    with _turns_of(body, inputs[own:], carried, final) as turns:
        turns.require_room(count)
        for turn in range(count):
            items = (
                _item(x, axis, count - 1 - turn if back else turn) for x, axis, back in columns
            )
            state = turns.take(*state, *items)
        return [*state, *turns.scanned(scan_output_axes, scan_output_directions)]


def _item(x: Tensor, axis: int, index: int) -> Tensor:
    return x.slice(axis, index, index + 1).reshape(*resized(x.shape, axis))


@converts("Loop")
def _loop(
    trips: Tensor | None = None,
    condition: Tensor | None = None,
    /,
    *inputs: Tensor,
    body: Body,
    final: bool,
) -> list[Tensor]:
    own = len(body.inputs) - 2
    going, state = known(True) if condition is None else condition, list(inputs[:own])
    # PyTorch writes a while loop with the largest trip count there is.
    most = np.iinfo(INDEX).max if trips is None else int(trips.setting.item())
    with _turns_of(body, inputs[own:], own + 1, final) as turns:
        if going.known and going.setting.item() and _keeps_going(body):
            turns.require_room(most)
        for turn in range(most):
            if not going.known:
                if most - turn > MOST_MASKED_TURNS or len(body.outputs) > own + 1:
                    raise NeedsNumpy("the data decide how many turns it takes", going.value)
                return _masked(turns, range(turn, most), going, state)
            if not going.setting.item():
                break
            going, *state = turns.take(known(turn, INDEX), going, *state)
        return [*state, *turns.scanned()]


def _keeps_going(body: Body) -> bool:
    """Whether it hands its condition back, as the body of a plain `for` does."""
    copies = {body.inputs[1]}
    for step in body.steps:
        if step.op == "Identity" and step.inputs[0] in copies:
            copies.add(step.outputs[0])
    return body.outputs[0].name in copies


def _masked(turns: _Turns, left: range, going: Tensor, state: list[Tensor]) -> list[Tensor]:
    """The loop runs on past its end, and the results keep the state that it had there."""
    alive, results, condition = going.reshape(), state, going.value
    for turn in left:
        went, before = going, state
        try:
            going, *state = turns.take(known(turn, INDEX), known(True).expand(*going.shape), *state)
        except Constrained:
            raise
        except InputError as error:
            raise NeedsNumpy("a turn that it may never take would fail", condition) from error
        if [x.shape for x in state] != [x.shape for x in results]:
            raise NeedsNumpy("the data decide the shapes of its results", condition)
        results = [
            where(alive, _flagged_while(alive, new, old), result)
            for new, old, result in zip(state, before, results, strict=True)
        ]
        if going.known and not going.setting.item():
            break
        alive = alive & _flagged_while(alive, going.reshape(), went)
    return results


def _flagged_while(alive: Tensor, new: Tensor, old: Tensor) -> Tensor:
    """A bad index or an overflow does not count in a turn after the end."""
    flags = new.inexact_flags - old.inexact_flags
    counted = [apply("mask", worst(flags), alive.value)] if flags else []
    return replace(new, inexact_flags=frozenset(counted))
