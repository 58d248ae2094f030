"""The buffer that steers training. It mirrors shaders/network/control.glsl, which explains it."""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from kpcore.compiler.ports import record_ports

HISTORY = 1024
"""How many epochs' losses the device remembers."""


class Phase(IntEnum):
    TRAINING = 0
    VALIDATING = 1
    FINISHED = 2
    STALLED = 3
    DIVERGED = 4


class Action(IntEnum):
    NONE = 0
    STEP = 1
    ROLL_BACK = 2
    KEEP_BEST = 3


def _record(whole: str, real: str) -> np.dtype[np.void]:
    return np.dtype([(n, "<u4") for n in whole.split()] + [(n, "<f4") for n in real.split()])


SETTINGS = _record(
    "rows validation_rows split_rows last_epoch patience seed warmup cosine_steps decay_every",
    "rate final_rate decay_factor momentum first_gain second_gain epsilon penalty prior "
    "shrinkage clip_norm",
)
STATE = _record(
    "phase action step epoch cursor epoch_rows waited",
    "loss loss_sum best_loss step_rate gradient_scale first_mass second_mass",
)
CONTROL = np.dtype([("settings", SETTINGS), ("state", STATE), ("history", "<f4", (HISTORY, 2))])
PORTS = record_ports(CONTROL, "control", names={"phase": tuple(p.name.lower() for p in Phase)})
