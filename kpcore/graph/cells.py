"""A GRU and an LSTM over a sequence in numpy, as shaders/network/scan.comp computes them.

The forward pass fills a tape, (steps, 5, batch, H), with what the backward pass needs of each step.
"""

from __future__ import annotations

import numpy as np

from kpcore.graph.value import Array

TAPE_PLANES = 5


def gru_forward(
    gates: Array, weight: Array, bias: Array, *resets: Array, tape: Array | None = None
) -> Array:
    """`resets` is nothing, or `keep` and `start`. The tape has r, z, n, h @ W_n + b_n, and h."""
    (batch, steps, _), size = gates.shape, len(weight)
    states = np.empty((batch, steps, size), gates.dtype)
    state = np.zeros((batch, size), gates.dtype)
    for step in range(steps):
        if resets:
            state = resets[0][:, step, None] * state + resets[1][:, step]
        given, recurrent = _by_gate(gates[:, step], size), _by_gate(state.dot(weight) + bias, size)
        reset, update = _sigmoid(given[:2] + recurrent[:2])
        new = np.tanh(given[2] + reset * recurrent[2])
        if tape is not None:
            _record(tape[step], reset, update, new, recurrent[2], state)
        states[:, step] = state = new + update * (state - new)
    return states


def gru_backward(slopes: Array, tape: Array, weight: Array, keep: Array | None = None) -> Array:
    """The gradients of `gates` and of `h @ weight + bias`, side by side. With `keep`, that of
    `start` follows them."""
    batch, steps, size = slopes.shape
    found = np.empty((batch, steps, 6 if keep is None else 7, size), slopes.dtype)
    carried, turned = np.zeros((batch, size), slopes.dtype), np.ascontiguousarray(weight.T)
    for step in reversed(range(steps)):
        reset, update, new, recurrent, state = tape[step]
        own, slope = found[:, step], slopes[:, step] + carried
        carried = slope * update
        slope -= carried
        own[:, 1] = own[:, 4] = slope * update * (state - new)
        own[:, 2] = slope = slope * (1 - new * new)
        own[:, 5] = slope = slope * reset
        own[:, 0] = own[:, 3] = slope * recurrent * (1 - reset)
        carried += own[:, 3:6].reshape(batch, -1) @ turned
        if keep is not None:
            own[:, 6] = carried
            carried *= keep[:, step, None]
    return found.reshape(batch, steps, -1)


def lstm_forward(gates: Array, weight: Array, *, tape: Array | None = None) -> Array:
    """The tape has i, f, g, o, and c from before the step."""
    (batch, steps, _), size = gates.shape, len(weight)
    states = np.empty((batch, steps, size), gates.dtype)
    state = cell = np.zeros((batch, size), gates.dtype)
    for step in range(steps):
        total = _by_gate(state.dot(weight) + gates[:, step], size)
        (write, forget), new, show = _sigmoid(total[:2]), np.tanh(total[2]), _sigmoid(total[3])
        if tape is not None:
            _record(tape[step], write, forget, new, show, cell)
        cell = forget * cell + write * new
        states[:, step] = state = show * np.tanh(cell)
    return states


def lstm_backward(slopes: Array, tape: Array, weight: Array) -> Array:
    """The gradient of `gates`."""
    batch, steps, size = slopes.shape
    found = np.empty((batch, steps, 4, size), slopes.dtype)
    carried = by_cell = np.zeros((batch, size), slopes.dtype)
    turned = np.ascontiguousarray(weight.T)
    for step in reversed(range(steps)):
        write, forget, new, show, cell = tape[step]
        own, slope = found[:, step], (slopes[:, step] + carried) * show
        shown = np.tanh(forget * cell + write * new)
        own[:, 3] = slope * shown * (1 - show)
        by_cell = by_cell + slope * (1 - shown * shown)
        slope = by_cell * write
        own[:, 0] = slope * new * (1 - write)
        own[:, 2] = slope * (1 - new * new)
        by_cell *= forget
        own[:, 1] = by_cell * cell * (1 - forget)
        carried = own.reshape(batch, -1) @ turned
    return found.reshape(batch, steps, -1)


def _by_gate(rows: Array, size: int) -> Array:
    """(gates, batch, H)."""
    return rows.reshape(len(rows), -1, size).swapaxes(0, 1)


def _sigmoid(a: Array) -> Array:
    return np.asarray(np.tanh(a * 0.5) * 0.5 + 0.5)


def _record(planes: Array, *values: Array) -> None:
    for plane, value in zip(planes, values, strict=True):
        plane[:] = value
