"""The memory that the logistic kernels share. shaders/logistic/layout.glsl says what it means."""

from __future__ import annotations

import enum
from dataclasses import dataclass

import numpy as np

from kpcore.compiler.format import Dispatch
from kpcore.compiler.sizes import divide_up

GROUP = 128
LOSSES = 2048
MOST_MEMORY = 24


class Status(enum.IntEnum):
    RUNNING = 0
    CONVERGED = 1
    EXHAUSTED = 2
    DIVERGED = 3


class Action(enum.IntEnum):
    REST = 0
    BACKTRACK = 1
    RESTART = 2
    ACCEPT = 3


TRIAL, MODEL, ACCEPTED, GRADIENT, ANCHOR, SCALE, STEPS = range(7)
EARLIER, CURRENT, SHARES = range(3)

SETTINGS = np.dtype(
    [(name, "u4") for name in ("rows", "classes", "iterations")]
    + [(name, "f4") for name in ("learning_rate", "l2", "pull")]
)
STATE = np.dtype(
    [("status", "u4"), ("passes", "u4"), ("loss", "f4"), ("ceiling", "f4")]
    + [(name, "u4") for name in ("pairs", "head", "stalls", "action")]
    + [("factor", "f4"), ("padding", "u4")]
)
PROGRESS = np.dtype([("settings", SETTINGS), ("state", STATE), ("losses", "f4", LOSSES)])
"""The start of the control buffer, which is all that the host reads."""
CONTROL = np.dtype(
    [
        *PROGRESS.descr,
        ("products", "f4", (MOST_MEMORY + 1, 4)),
        ("gram", "f4", (MOST_MEMORY * MOST_MEMORY, 2)),
        ("shares", "f4", (MOST_MEMORY, 2)),
        ("odd_state", STATE),
    ]
)


def output_count(classes: int) -> int:
    return 1 if classes == 2 else classes


@dataclass(frozen=True)
class Layout:
    """The shape of a model in memory: the constants that all kernels of one plan have in common."""

    stride: int
    outputs: int
    weighted: bool = False
    memory: int = 0

    @classmethod
    def of(cls, dispatch: Dispatch) -> Layout:
        given = dispatch.constants
        return cls(given["stride"], given["outputs"], bool(given["weighted"]), given["memory"])

    @property
    def quads(self) -> int:
        return divide_up(self.stride, 4)

    @property
    def columns(self) -> int:
        return self.outputs * (self.quads + 1)

    @property
    def vector_shape(self) -> tuple[int, int]:
        """A vector as floats. Each output's bias is at index -4."""
        return self.outputs, 4 * (self.quads + 1)

    @property
    def vector_bytes(self) -> int:
        return 16 * self.columns

    @property
    def row_bytes(self) -> int:
        """What a row takes in a chunk, with its label and its sample weight."""
        return 4 * (self.stride + 1 + self.weighted)

    def dispatch(
        self,
        kernel: str,
        buffers: str,
        groups: int,
        *,
        groups_y: int = 1,
        push: tuple[int, ...] = (),
        slots: int = 1,
        lanes: int = 1,
        tile: int = 1,
        column_lanes: int = 1,
        subgroup_size: int = 1,
    ) -> Dispatch:
        """`kernel` is "name" or "name.variant". In `buffers`, a + marks those that it writes."""
        name, _, variant = kernel.partition(".")
        bound = buffers.split()
        constants = {
            "stride": self.stride,
            "outputs": self.outputs,
            "weighted": int(self.weighted),
            "memory": self.memory,
            "slots": slots,
            "lanes": lanes,
            "tile": tile,
            "column_lanes": column_lanes,
            "subgroup_size": subgroup_size,
        }
        return Dispatch(
            kernel=f"logistic/{name}",
            variant=variant,
            buffers=tuple(buffer.removeprefix("+") for buffer in bound),
            writes=tuple(buffer[1:] for buffer in bound if buffer.startswith("+")),
            groups=(groups, groups_y, 1),
            constants=constants,
            push=(*push, groups) if push else (),
            # Only a pass over a chunk has push constants, and they begin with its rows.
            work=8 * self.columns * (push[0] if push else max(self.memory, 1)),
        )
