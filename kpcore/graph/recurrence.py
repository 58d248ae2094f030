"""A GRU and an LSTM over whole sequences. Their codes are those of shaders/network/scan.comp.

The equations and the order of the gates are PyTorch's. Only the part that must go step by step is
an operator. Projecting the input, and the weights' gradients, are ordinary products.
"""

from __future__ import annotations

import numpy as np

from kpcore.errors import InputError
from kpcore.graph import cells
from kpcore.graph.movement import padded
from kpcore.graph.value import Array, Operator, Shape, Value, apply


def gru(
    gates: Value, weight: Value, bias: Value, keep: Value | None = None, start: Value | None = None
) -> Value:
    """The state after each step, (batch, steps, H).

    `gates` is the input's projection with its bias, (batch, steps, 3H). `weight`, (H, 3H), and
    `bias`, (3H,), are the recurrent ones. Before step t the state is
    `keep[:, t] * previous + start[:, t]`, where `previous` is zero at the first step. `keep` is
    (batch, steps), and ones if it is left out. `start` is (batch, steps, H), or else zeros.
    """
    if keep is None and start is None:
        return apply("gru", gates, weight, bias)
    # These take their shapes from `gates`, so that the graph fits any number of rows.
    zeros = apply("mask", _columns(gates, 0, weight.shape[0]), 0.0)
    ones = _columns(zeros, 0, 1).reshape(-1, gates.shape[1]) + 1.0
    return apply("gru", gates, weight, bias, keep or ones, start or zeros)


def gru_step(gates: Value, weight: Value, bias: Value, state: Value) -> Value:
    """The next state, from `gates`, (rows, 3H), and `state`, (rows, H):

    r = sigmoid(x_r + h @ W_r + b_r)
    z = sigmoid(x_z + h @ W_z + b_z)
    n = tanh(x_n + r * (h @ W_n + b_n))
    h = (1 - z) * n + z * h
    """
    size, recurrent = weight.shape[0], state @ weight + bias
    x_r, x_z, x_n = (_columns(gates, gate * size, size) for gate in range(3))
    h_r, h_z, h_n = (_columns(recurrent, gate * size, size) for gate in range(3))
    new = apply("tanh", x_n + apply("sigmoid", x_r + h_r) * h_n)
    return new + apply("sigmoid", x_z + h_z) * (state - new)


def lstm(gates: Value, weight: Value) -> Value:
    """The output h after each step, (batch, steps, H), from h = c = 0.

    `gates` is the input's projection with all the biases, (batch, steps, 4H). `weight` is (H, 4H).

    i, f, g, o = x + h @ W
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    h = sigmoid(o) * tanh(c)
    """
    return apply("lstm", gates, weight)


def _columns(a: Value, first: int, count: int) -> Value:
    return apply("slice", a, axis=len(a.shape) - 1, start=first, stop=first + count)


def _states_shape(gates: Shape, weight: Shape, count: int) -> Shape:
    weight = tuple(map(int, weight))  # The size of the state cannot be free.
    if len(gates) != 3 or len(weight) != 2 or not int(gates[2]) == weight[1] == count * weight[0]:
        raise InputError(
            f"Gates of shape {gates} do not fit a recurrent weight of shape {weight}. "
            f"Give (batch, steps, {count}H) and (H, {count}H)."
        )
    return *gates[:2], weight[0]


def _gru_shape(gates: Shape, weight: Shape, *rest: Shape) -> Shape:
    states = _states_shape(gates, weight, 3)
    if rest not in ((gates[2:],), (gates[2:], gates[:2], states)):
        raise InputError(
            f"Gates of shape {gates} take a bias of shape {gates[2:]}, and perhaps `keep` of shape "
            f"{gates[:2]} and `start` of shape {states}. They were given {rest}."
        )
    return states


def _lstm_shape(gates: Shape, weight: Shape) -> Shape:
    return _states_shape(gates, weight, 4)


def _slopes_shape(g: Shape, states: Shape, count: int) -> Shape:
    if g != states:
        raise InputError(f"A gradient of shape {g} does not fit states of shape {states}.")
    return *g[:2], count * g[2]


def _tape_for(g: Array) -> Array:
    return np.empty((g.shape[1], cells.TAPE_PLANES, len(g), g.shape[2]), g.dtype)


def _gru_slopes(g: Array, gates: Array, weight: Array, bias: Array, *resets: Array) -> Array:
    cells.gru_forward(gates, weight, bias, *resets, tape=(tape := _tape_for(g)))
    return cells.gru_backward(g, tape, weight, *resets[:1])


def _lstm_slopes(g: Array, gates: Array, weight: Array) -> Array:
    cells.lstm_forward(gates, weight, tape=(tape := _tape_for(g)))
    return cells.lstm_backward(g, tape, weight)


def _delayed(states: Value) -> Value:
    """The state that each step follows."""
    if (steps := states.shape[1]) == 1:
        return apply("mask", states, 0.0)
    return padded(apply("slice", states, axis=1, start=0, stop=steps - 1), 1, 1, 0)


def _flat(a: Value) -> Value:
    return a.reshape(-1, a.shape[2])


def _weight_gradient(before: Value, slopes: Value) -> Value:
    return _flat(before).transpose(1, 0) @ _flat(slopes)


def _gru_gradient(g: Value, y: Value, *inputs: Value) -> list[Value]:
    size, slopes = y.shape[2], apply("gru_backward", g, *inputs)
    by_gates, by_recurrent = _columns(slopes, 0, 3 * size), _columns(slopes, 3 * size, 3 * size)
    before, by_resets = _delayed(y), []
    if resets := inputs[3:]:
        (keep, start), by_start = resets, _columns(slopes, 6 * size, size)
        by_resets = [(by_start * before).sum(2).reshape(keep.shape), by_start]
        before = keep.reshape(*keep.shape, 1) * before + start
    return [by_gates, _weight_gradient(before, by_recurrent), by_recurrent, *by_resets]


def _lstm_gradient(g: Value, y: Value, gates: Value, weight: Value) -> list[Value]:
    slopes = apply("lstm_backward", g, gates, weight)
    return [slopes, _weight_gradient(_delayed(y), slopes)]


def _no_gradient(*_: Value) -> list[Value]:
    raise InputError("A recurrence has no second derivative here. Differentiate it once.")


TABLE = {
    "gru": Operator(_gru_shape, cells.gru_forward, _gru_gradient, "scan", 0),
    "lstm": Operator(_lstm_shape, cells.lstm_forward, _lstm_gradient, "scan", 1),
    # These take the states' gradient, and then the inputs of the forward pass. A plan does not
    # repeat that pass as the references do, but keeps its tape.
    "gru_backward": Operator(
        lambda g, *inputs: _slopes_shape(g, _gru_shape(*inputs), 6 if len(inputs) == 3 else 7),
        _gru_slopes,
        _no_gradient,
        "scan",
        2,
    ),
    "lstm_backward": Operator(
        lambda g, *inputs: _slopes_shape(g, _lstm_shape(*inputs), 4),
        _lstm_slopes,
        _no_gradient,
        "scan",
        3,
    ),
}
