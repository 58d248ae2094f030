"""RNN, GRU and LSTM, unrolled over the sequence unless the table's scan can do it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, cast

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.lengths import all_agree, has_free
from kpcore.onnx.operators.arithmetic import clip as clipped
from kpcore.onnx.operators.products import matmul
from kpcore.onnx.operators.table import CONVERTERS, parameters_of
from kpcore.onnx.operators.tensor import Tensor, join, known, op, padded, places, where

Direction = Literal["forward", "reverse", "bidirectional"]
Activation = Callable[[Tensor], Tensor]

LONGEST = 4096
GATE_ORDERS = {"gru": [1, 0, 2], "lstm": [0, 3, 1, 2]}
"""Where each of ONNX's gates is among PyTorch's."""
ACTIVATIONS = (
    *("Relu", "Tanh", "Sigmoid", "LeakyRelu", "ThresholdedRelu"),
    *("HardSigmoid", "Elu", "Softsign", "Softplus"),
)


class _Pass(NamedTuple):
    """What one direction works with."""

    recurrence: Tensor
    """(hidden, gates * hidden)."""
    bias: Tensor
    """The recurrence's."""
    activations: Sequence[Activation]
    peepholes: Tensor | None
    resets_late: bool


_Cell = Callable[[_Pass, Tensor, list[Tensor]], list[Tensor]]
"""From one step's share of the gates and the states, to the next states."""


def _part(x: Tensor, index: int, width: int, count: int = 1) -> Tensor:
    return x.slice(x.rank - 1, index * width, (index + count) * width)


def _row(x: Tensor, index: int) -> Tensor:
    return x.slice(0, index, index + 1).reshape(*x.shape[1:])


def _activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[Activation]:
    """Each takes the next alpha and the next beta, if it has a use for them."""
    waiting, found = {"alpha": list(alphas), "beta": list(betas)}, []
    for name in names:
        taken = [key for key, left in waiting.items() if left and key in parameters_of(name)]
        converter = cast(Callable[..., Tensor], CONVERTERS[name])
        found.append(functools.partial(converter, **{key: waiting[key].pop(0) for key in taken}))
    return list(found)


def _bounded(function: Activation, bound: float) -> Activation:
    return lambda x: function(clipped(x, -bound, bound))


def _recurrent(
    cell: _Cell, usual: Sequence[str], count: int, scan: str = ""
) -> Callable[..., list[Tensor]]:
    """The converter for a cell with these default activations, and `count` states. `scan` is the
    operator for its plain kind."""

    def convert(
        x: Tensor,
        w: Tensor,
        r: Tensor,
        b: Tensor | None = None,
        lengths: Tensor | None = None,
        first_h: Tensor | None = None,
        first_c: Tensor | None = None,
        peepholes: Tensor | None = None,
        /,
        *,
        direction: Direction = "forward",
        hidden_size: int = 0,
        layout: int = 0,
        activations: Sequence[str] = (),
        activation_alpha: Sequence[float] = (),
        activation_beta: Sequence[float] = (),
        clip: float | None = None,
        linear_before_reset: int = 0,
        input_forget: Literal[0] = 0,
    ) -> list[Tensor]:
        ways, x = 1 + (direction == "bidirectional"), x.move(0, 1) if layout else x
        if x.rank != 3 or w.shape[0] != ways:
            raise InputError(f"Shape {x.shape} is no sequence for weights of shape {w.shape}.")
        (_, batch, _), (gates, width) = x.shape, r.shape[1:]
        if not has_free(x.shape[0]) and not 0 < x.shape[0] <= LONGEST:
            raise InputError(f"Give it from 1 to {LONGEST:,} steps, and carry its state along.")
        zeros = known(0, x.dtype).expand(ways, batch, width)
        firsts = [zeros if s is None else s.move(0, layout) for s in (first_h, first_c)[:count]]
        if not all(all_agree(first.shape, zeros.shape) for first in firsts):
            raise InputError(f"Its states must be for {batch} rows, with {width} numbers each.")
        names = activations or [*usual] * ways
        functions = _activations(names, activation_alpha, activation_beta)
        if clip is not None:
            # LSTM's third activation reads the memory, which is no gate and is not clipped.
            functions = [
                function if index % len(usual) == 2 else _bounded(function, clip)
                for index, function in enumerate(functions)
            ]
        is_plain = (
            (scan == "lstm" or (scan == "gru" and linear_before_reset))
            and list(names) == [*usual] * ways
            and all(extra is None for extra in (lengths, peepholes, clip))
            and (scan == "gru" or all(first.is_zero for first in firsts))
        )
        results = []
        for way in range(ways):
            bias = known(0, x.dtype).expand(2 * gates) if b is None else _row(b, way)
            order = -1 if way or direction == "reverse" else 1
            if is_plain and x.shape[0] != 1 and x.size:
                start = None if firsts[0].is_zero else _row(firsts[0], way)
                results.append(_scanned(scan, x, _row(w, way), _row(r, way), bias, order, start))
                continue
            own = _Pass(
                _row(r, way).transpose(1, 0),
                _part(bias, 1, gates),
                functions[way * len(usual) :][: len(usual)],
                None if peepholes is None else _row(peepholes, way),
                bool(linear_before_reset),
            )
            # The inputs' share of every step is one product.
            shares = matmul(x, _row(w, way).transpose(1, 0)) + _part(bias, 0, gates)
            states = [_row(first, way) for first in firsts]
            results.append(_unrolled(cell, own, shares, states, lengths, order))
        y, *lasts = (join(parts, parts[0].rank - 3) for parts in zip(*results, strict=True))
        return [y.move(2, 0), *(last.move(1, 0) for last in lasts)] if layout else [y, *lasts]

    return convert


def _scanned(
    scan: str, x: Tensor, w: Tensor, r: Tensor, bias: Tensor, order: int, start: Tensor | None
) -> list[Tensor]:
    """What `_unrolled` gives. Only a GRU may `start` from other than zeros."""
    (steps, batch, _), (gates, width) = x.shape, r.shape
    at = places(steps)

    def reordered(a: Tensor) -> Tensor:
        return join([_part(a, int(i), width) for i in np.argsort(GATE_ORDERS[scan])], a.rank - 1)

    def in_order(a: Tensor) -> Tensor:
        return a if order == 1 else op("gather", a, op("subtract", steps - 1, at, bounded=True))

    first, recurrence = (reordered(matrix.transpose(1, 0)) for matrix in (w, r))
    first_bias, second_bias = (reordered(_part(bias, half, gates)) for half in (0, 1))
    products = matmul(in_order(x).move(0, 1), first)
    if scan == "gru":
        resets = []
        if start is not None:
            at_first = op("mask", start.reshape(batch, 1, width), places(steps, 0, 2).equals(0))
            resets = [known(1, x.dtype).expand(batch, steps), at_first]
        states = op(scan, products + first_bias, recurrence, second_bias, *resets)
        lasts = []
    else:
        states = op(scan, shares := products + (first_bias + second_bias), recurrence)
        # The scan does not give the last memory. This costs nothing unless that is used.
        levels = (matmul(padded(states, 1, 1, -1), recurrence) + shares).move(1, 0)
        written = op("sigmoid", _part(levels, 0, width)) * op("tanh", _part(levels, 2, width))
        # What a step wrote fades by the forget gates of all later steps.
        fading = op("softplus", -_part(levels, 1, width)).reshape(steps, batch * width)
        later = (at > places(steps, 0, 2)).retyped(x.dtype)
        lasts = [(written * op("exp", -matmul(later, fading)).reshape(*written.shape)).sum(0)]
    y = states.move(1, 0)
    return [in_order(y).reshape(steps, 1, batch, width), y.slice(0, steps - 1, steps), *lasts]


def _unrolled(
    cell: _Cell,
    own: _Pass,
    shares: Tensor,
    states: list[Tensor],
    lengths: Tensor | None,
    order: int,
) -> list[Tensor]:
    """Every step's output, and the last states. A row stands still beyond its length."""
    seen = []
    for step in range(shares.shape[0])[::order]:
        new = cell(own, _row(shares, step), states)
        output = new[0]
        if lengths is not None:
            live = lengths.reshape(-1, 1) > step
            output = op("mask", output, live)
            new = [where(live, *pair) for pair in zip(new, states, strict=True)]
        states = new
        seen.append(output.reshape(1, 1, *output.shape))
    return [join(seen[::order], 0), *(state.reshape(1, *state.shape) for state in states)]


def _plain(own: _Pass, share: Tensor, states: list[Tensor]) -> list[Tensor]:
    return [own.activations[0](matmul(states[0], own.recurrence) + own.bias + share)]


def _gated(own: _Pass, share: Tensor, states: list[Tensor]) -> list[Tensor]:
    (h,), (gate, squash) = states, own.activations
    width = h.shape[1]

    def recurred(x: Tensor, first: int, count: int) -> Tensor:
        weights, bias = (_part(item, first, width, count) for item in (own.recurrence, own.bias))
        return matmul(x, weights) + bias

    fed = recurred(h, 0, 3 if own.resets_late else 2)
    update, reset = (gate(_part(fed, i, width) + _part(share, i, width)) for i in (0, 1))
    kept = reset * _part(fed, 2, width) if own.resets_late else recurred(reset * h, 2, 1)
    return [(1 - update) * squash(kept + _part(share, 2, width)) + update * h]


def _long_term(own: _Pass, share: Tensor, states: list[Tensor]) -> list[Tensor]:
    (h, c), (gate, squash, finish) = states, own.activations
    fed, width = matmul(h, own.recurrence) + own.bias + share, h.shape[1]

    def opened(index: int, memory: Tensor) -> Tensor:
        level = _part(fed, index, width)
        return gate(
            level if own.peepholes is None else level + _part(own.peepholes, index, width) * memory
        )

    c = opened(2, c) * c + opened(0, c) * squash(_part(fed, 3, width))
    return [opened(1, c) * finish(c), c]


CONVERTERS.update(
    RNN=_recurrent(_plain, ["Tanh"], 1),
    GRU=_recurrent(_gated, ["Sigmoid", "Tanh"], 1, "gru"),
    LSTM=_recurrent(_long_term, ["Sigmoid", "Tanh", "Tanh"], 2, "lstm"),
)
