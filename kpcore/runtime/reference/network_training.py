"""Twins of the kernels around a training step: batch, decide and update."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from kpcore.compiler.format import Dispatch
from kpcore.compiler.network.control import CONTROL, HISTORY, Action, Phase
from kpcore.graph.elementwise import scramble
from kpcore.graph.value import Array
from kpcore.runtime.reference.network_math import Work, floats

KEYS_AT_ONCE = 4096
# A field of a ctypes structure is read several times as fast as one of a numpy record.
_Control: Any = np.ctypeslib.as_ctypes_type(CONTROL)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=4)
def epoch_order(count: int, seed: int, epoch: int) -> Array:
    """The order in which an epoch visits `count` records."""
    bits = ((max(count, 2) - 1).bit_length() - 1) // 2 + 1
    mask, key = (1 << bits) - 1, _mixed(seed, epoch)
    # The network is run for every position at once, so that a walk is only look-ups.
    halves = np.arange(mask + 1, dtype=np.uint32)
    high: Array = halves[:, None]
    low: Array = halves
    for turn in range(4):
        noise = scramble(halves ^ scramble((key + turn) & 0xFFFFFFFF)) & mask
        high, low = low, high ^ noise.take(low)
    moved = (high << bits | low).ravel()
    order = moved[:count].copy()
    waiting = np.flatnonzero(order >= count)
    while len(waiting):
        order[waiting] = positions = moved.take(order[waiting])
        waiting = waiting[positions >= count]
    return np.asarray(order, np.int64)


@functools.lru_cache(maxsize=4)
def _row_keys(seed: int, block: int, size: int) -> Array:
    """Each row's random key, for a block of steps. numpy is slow to hash a few numbers."""
    count = max(1, KEYS_AT_ONCE // size)
    steps = int(scramble(seed ^ 0xFFFFFFFF)) + block * count + np.arange(count)
    slots = scramble(steps & 0xFFFFFFFF)[:, None] + np.arange(size)
    return (scramble(slots & 0xFFFFFFFF) >> 8).astype(np.float32)


def _mixed(first: int, second: int) -> int:
    return int(scramble((int(scramble(first)) + second) & 0xFFFFFFFF))


def _parts(control: Array) -> tuple[Any, Any, Array]:
    record = _Control.from_buffer(control)
    return record.settings, record.state, control.view(CONTROL)[0]["history"]


def _phase_rows(settings: Any, state: Any, validating: int) -> int:
    if validating:
        return int(settings.validation_rows)
    return int(state.epoch_rows if state.cursor else settings.rows)


def batch(dispatch: Dispatch, arena: Array, control: Array, chunk: Array) -> Work:
    validating, size, width, first, held, leads, field, marks, keys = dispatch.push[:9]
    settings, state, _ = _parts(control)
    records = floats(chunk, 0, held, width)
    out, slots = floats(arena, field, size, width), np.arange(size)
    are_live, row_keys = (floats(arena, at if leads else field, size) for at in (marks, keys))

    def work() -> None:
        if state.phase != validating:
            return
        count, cursor, seed = _phase_rows(settings, state, validating), state.cursor, settings.seed
        live = min(size, count - cursor)
        rows = cursor + (slots if live == size else np.minimum(slots, live - 1))
        skipped = 0 if validating else settings.validation_rows
        if not validating:
            rows = skipped + epoch_order(count, seed, state.epoch)[rows]
        if split := settings.split_rows:
            rows = np.where(
                rows < split, epoch_order(split, seed, -1).take(rows, mode="clip"), rows
            )
        if first == 0 and max(skipped + count, split) <= held:
            records.take(rows, 0, out, "clip")
        else:
            here = (rows >= first) & (rows < first + held)
            out[here] = records[rows[here] - first]
        if leads:
            are_live[:live], are_live[live:] = 1, 0
            block, place = divmod(state.step, max(1, KEYS_AT_ONCE // size))
            row_keys[:] = _row_keys(seed, block, size)[place]

    return work


def _scheduled_rate(settings: Any, step: int) -> float:
    rate: float = settings.rate
    warmup: int = settings.warmup
    if step < warmup:
        return rate * (step + 1) / warmup
    if steps := settings.cosine_steps:
        height = 0.5 + 0.5 * math.cos(math.pi * min((step - warmup) / steps, 1))
        return height * rate + (1 - height) * float(settings.final_rate)
    every: int = settings.decay_every
    return rate * float(settings.decay_factor) ** ((step - warmup) // every) if every else rate


def decide(dispatch: Dispatch, arena: Array, control: Array) -> Work:
    validating, size, loss, norm, parts, pitch = dispatch.push[:6]
    losses = floats(arena, loss, (parts - 1) * pitch + 1)[:: pitch or 1]
    squares, (settings, state, history) = floats(arena, norm, 1), _parts(control)

    def work() -> None:
        state.action = Action.NONE
        if state.phase != validating:
            return
        count = _phase_rows(settings, state, validating)
        live = min(size, count - state.cursor)
        mean, squared = np.add.reduce(losses) / live, squares[0]
        if not (math.isfinite(mean) and (validating or math.isfinite(squared))):
            state.loss, state.phase, state.action = mean, Phase.DIVERGED, Action.ROLL_BACK
            return
        if not validating:
            state.loss, state.epoch_rows, state.action = mean, count, Action.STEP
            state.step_rate = _scheduled_rate(settings, state.step)
            clip, length = np.float32(settings.clip_norm), math.sqrt(squared) / live
            state.gradient_scale = min(1, float(clip / (length + 1e-6)) if clip else 1) / live
            state.first_mass += settings.first_gain * (1 - np.float32(state.first_mass))
            state.second_mass += settings.second_gain * (1 - np.float32(state.second_mass))
            state.step += 1
        state.loss_sum += mean * (live / count)
        state.cursor += live
        if state.cursor == count:
            history[state.epoch % HISTORY, validating] = state.loss_sum
            _end_phase(settings, state, validating)

    return work


def _end_phase(settings: Any, state: Any, validating: int) -> None:
    if validating:
        state.waited += 1
        if state.loss_sum < state.best_loss:
            state.best_loss, state.waited = state.loss_sum, 0
            state.action = Action.KEEP_BEST
    state.cursor = state.loss_sum = 0
    if not validating and settings.validation_rows:
        state.phase = Phase.VALIDATING
        return
    state.epoch += 1
    if 0 < settings.patience <= state.waited:
        state.phase = Phase.STALLED
    else:
        more = state.epoch < settings.last_epoch
        state.phase = Phase.TRAINING if more else Phase.FINISHED


def update(dispatch: Dispatch, arena: Array, control: Array) -> Work:
    count, adaptive, *offsets = dispatch.push
    gradient, weights, first, second, best, backup = (floats(arena, at, count) for at in offsets)
    parts = floats(arena, offsets[0], dispatch.constants["PARTS"], count)
    settings, state, _ = _parts(control)
    slope, direction, scratch = np.empty((3, count), np.float32)

    def step() -> None:
        """It works in place, since new arrays would take as long as the arithmetic."""
        np.multiply(state.gradient_scale, parts.sum(0) if len(parts) > 1 else gradient, slope)
        if penalty := settings.penalty + settings.prior * np.float32(state.loss):
            _add_scaled(slope, penalty, weights, scratch)
        if adaptive:
            _add_scaled(first, settings.first_gain, np.subtract(slope, first, scratch), scratch)
            np.subtract(np.square(slope, scratch), second, scratch)
            _add_scaled(second, settings.second_gain, scratch, scratch)
            spread = np.sqrt(np.divide(second, state.second_mass, scratch), scratch)
            spread += settings.epsilon
            np.divide(np.divide(first, state.first_mass, direction), spread, direction)
        else:
            first[:] = np.add(np.multiply(settings.momentum, first, direction), slope, direction)
        # A finite sum of squares is the quickest proof that each weight is finite.
        is_sound = math.isfinite(weights.dot(weights))
        np.copyto(backup, weights, where=is_sound or np.isfinite(weights))
        if settings.shrinkage:
            _add_scaled(direction, settings.shrinkage, weights, scratch)
        _add_scaled(weights, -state.step_rate, direction, scratch)

    def work() -> None:
        if state.action == Action.STEP:
            step()
        elif state.action == Action.ROLL_BACK:
            weights[:] = backup
        elif state.action == Action.KEEP_BEST:
            best[:] = weights

    return work


def _add_scaled(total: Array, factor: float, values: Array, scratch: Array) -> None:
    total += np.multiply(factor, values, scratch)
