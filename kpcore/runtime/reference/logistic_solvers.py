"""The twins of the logistic kernels that turn a gradient into the next weights."""

from __future__ import annotations

from typing import Any

import numpy as np

from kpcore.compiler.format import Dispatch
from kpcore.compiler.logistic.layout import (
    ACCEPTED,
    ANCHOR,
    GRADIENT,
    LOSSES,
    MODEL,
    SCALE,
    STEPS,
    TRIAL,
    Action,
    Status,
)
from kpcore.runtime.reference.logistic_views import (
    BIAS,
    LOSS,
    WEIGHT,
    Bytes,
    Floats,
    control_of,
    vectors_of,
)


def reduce(dispatch: Dispatch, partials: Bytes) -> None:
    slots = vectors_of(dispatch, partials)
    slots[0] = slots.sum(axis=0)


def _penalised(summed: Floats, weights: Floats, l2: float) -> tuple[float, Floats]:
    """The mean loss with its penalty, and the gradient of that."""
    gradient = summed / summed[0, WEIGHT]
    loss = gradient[0, LOSS]
    gradient[:, LOSS:] = 0
    if l2 > 0:
        gradient[:, :BIAS] += l2 * weights[:, :BIAS]
        loss += 0.5 * l2 * np.square(weights[:, :BIAS]).sum()
    return loss, gradient


def _log_pass(record: Any) -> None:
    state = record["state"]
    if state["status"] == Status.RUNNING and state["passes"] >= record["settings"]["iterations"]:
        state["status"] = Status.EXHAUSTED
    record["losses"][state["passes"] % LOSSES] = state["loss"]
    state["passes"] += 1


def descend(dispatch: Dispatch, control: Bytes, vectors: Bytes, partials: Bytes) -> None:
    record, vector = control_of(control), vectors_of(dispatch, vectors)
    settings, state = record["settings"], record["state"]
    if state["status"] != Status.RUNNING:
        return
    summed = vectors_of(dispatch, partials)[0]
    loss, gradient = _penalised(summed, vector[TRIAL], settings["l2"])
    state["loss"] = loss
    if state["passes"] == 0:
        state["ceiling"] = 1.01 * max(loss, np.log(settings["classes"]))
    last = state["passes"] >= settings["iterations"]
    if not np.isfinite(loss) or (last and loss > state["ceiling"]):
        state["status"] = Status.DIVERGED
    else:
        vector[MODEL] = vector[TRIAL]
        vector[TRIAL] -= settings["learning_rate"] * gradient
    _log_pass(record)


def _objective(settings: Any, vector: Floats, summed: Floats) -> tuple[float, Floats]:
    loss, gradient = _penalised(summed, vector[TRIAL], settings["l2"])
    drift = vector[TRIAL] - vector[ANCHOR]
    pull = settings["pull"]
    return loss + 0.5 * pull * np.vdot(drift, drift), gradient + pull * drift


def products(dispatch: Dispatch, control: Bytes, vectors: Bytes, partials: Bytes) -> None:
    record, vector = control_of(control), vectors_of(dispatch, vectors)
    memory = dispatch.constants["memory"]
    loss, gradient = _objective(record["settings"], vector, vectors_of(dispatch, partials)[0])
    g, y = gradient.ravel(), (gradient - vector[GRADIENT]).ravel()
    s = (vector[TRIAL] - vector[ACCEPTED]).ravel()
    steps, changes = vector[STEPS:].reshape(2, memory, -1)
    found = record["products"]
    found[:memory] = np.column_stack([steps @ g, changes @ g, steps @ y, changes @ y])
    found[record["state"]["head"]] = s @ g, y @ g, s @ y, y @ y
    found[memory] = loss, g @ g, vector[GRADIENT].ravel() @ s, 0


def decide(dispatch: Dispatch, control: Bytes) -> None:
    record, memory = control_of(control), dispatch.constants["memory"]
    state = record["state"]
    state["action"] = Action.REST
    if state["status"] != Status.RUNNING:
        return
    loss, squared_norm, slope, _ = record["products"][memory]
    end_slope, _, curvature, change = record["products"][state["head"]]
    norm, gain = np.sqrt(squared_norm), state["loss"] - loss
    first, finite = state["passes"] == 0, np.isfinite(loss + norm)
    better = gain >= -1e-4 * slope or (gain >= -1e-6 * state["loss"] and end_slope <= -0.8 * slope)
    if first and not finite:
        state["status"] = Status.DIVERGED
    elif first or (finite and slope < 0 and better):
        state["action"], state["loss"] = Action.ACCEPT, loss
        state["stalls"] = 0 if first or gain > 1e-7 * loss else state["stalls"] + 1
        if not first and curvature > 1e-30 and change > 1e-30:
            _find_direction(record, memory)
        else:
            _forget(record, norm)
        if norm <= 1e-5 * loss + 1e-9 or state["stalls"] >= 5:
            state["status"] = Status.CONVERGED
    elif np.isfinite(slope) and slope < 0:
        state["action"] = Action.BACKTRACK
        state["factor"] = np.clip(0.5 * slope / (gain + slope), 0.1, 0.5) if finite else 0.1
    else:
        state["action"] = Action.RESTART
        state["status"] = Status.RUNNING if state["pairs"] else Status.CONVERGED
        _forget(record, 0.0)
    if first:
        state["ceiling"] = 1.01 * loss
    _log_pass(record)


def _forget(record: Any, gradient_norm: float) -> None:
    settings, state = record["settings"], record["state"]
    state["pairs"] = state["head"] = 0
    state["factor"] = -1 / max(gradient_norm, 1 + settings["l2"] + settings["pull"])


def _find_direction(record: Any, memory: int) -> None:
    state, dots = record["state"], record["products"][:memory]
    gram = record["gram"][: memory * memory].reshape(memory, memory, 2)
    newest, pairs = int(state["head"]), min(int(state["pairs"]) + 1, memory)
    gram[:, newest], gram[newest, :, 1] = dots[:, 2:], dots[:, 3]
    state["head"], state["pairs"] = (newest + 1) % memory, pairs
    order = np.arange(newest + 1 - pairs, newest + 1) % memory
    table = gram[order][:, order].astype(np.float64)
    # The two loops of the recursion are a triangular solve each.
    upper, gamma = np.triu(table[..., 0]), dots[newest, 2] / dots[newest, 3]
    alpha = np.linalg.solve(upper, dots[order, 0])
    rest = gamma * (dots[order, 1] - table[..., 1] @ alpha)
    along_steps = np.linalg.solve(upper.T, upper.diagonal() * alpha - rest)
    record["shares"][order] = np.column_stack([-along_steps, gamma * alpha])
    state["factor"] = -gamma


def move(dispatch: Dispatch, control: Bytes, vectors: Bytes, partials: Bytes) -> None:
    record, vector = control_of(control), vectors_of(dispatch, vectors)
    state, memory = record["state"], dispatch.constants["memory"]
    if state["action"] == Action.REST:
        return
    if state["action"] == Action.BACKTRACK:
        vector[TRIAL] = vector[ACCEPTED] + state["factor"] * (vector[TRIAL] - vector[ACCEPTED])
        return
    pairs = state["pairs"]
    steps, changes = vector[STEPS:].reshape(2, memory, -1)
    if state["action"] == Action.ACCEPT:
        _, reached = _objective(record["settings"], vector, vectors_of(dispatch, partials)[0])
        if pairs:
            newest = int(state["head"]) - 1
            steps[newest] = (vector[TRIAL] - vector[ACCEPTED]).ravel()
            changes[newest] = (reached - vector[GRADIENT]).ravel()
        vector[ACCEPTED], vector[GRADIENT] = vector[TRIAL], reached
        vector[MODEL] = vector[ACCEPTED] * vector[SCALE]
    shares = record["shares"][:pairs]
    remembered = shares[:, 0] @ steps[:pairs] + shares[:, 1] @ changes[:pairs]
    direction = state["factor"] * vector[GRADIENT] + remembered.reshape(vector.shape[1:])
    vector[TRIAL] = vector[ACCEPTED] + direction
