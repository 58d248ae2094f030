"""The latest demonstrations, kept for behaviour cloning."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from kpcore.graph.value import Array


class Examples:
    """A ring of rows, each with the distance to the next of its episode."""

    def __init__(self, capacity: int, width: int) -> None:
        self._rows, self._gaps = np.zeros((0, width), np.float32), np.zeros(capacity, np.float32)
        self._added = 0
        self._latest: dict[int, int] = {}
        """How many had been added before each agent's last one."""

    def __len__(self) -> int:
        return min(self._added, len(self._gaps))

    def add(self, agents: Sequence[int], rows: Array) -> None:
        capacity = len(self._gaps)
        if not len(self._rows):
            self._rows = np.zeros((capacity, rows.shape[1]), np.float32)
        for agent, row in zip(agents, rows, strict=True):
            serial, self._added = self._added, self._added + 1
            before = self._latest.get(agent, -capacity)
            if serial - before < capacity:
                self._gaps[before % capacity] = serial - before
            self._latest[agent] = serial
            self._rows[serial % capacity], self._gaps[serial % capacity] = row, 0

    def cut(self, agents: Iterable[int]) -> None:
        """End these agents' episodes."""
        for agent in self._latest.keys() & agents:
            del self._latest[agent]

    def ports(self) -> dict[str, Array]:
        """By the plan's names, oldest first."""
        slots = np.arange(self._added - len(self), self._added) % len(self._gaps)
        count = np.array([len(self)], np.float32)
        return {"examples": self._rows[slots], "gaps": self._gaps[slots], "count": count}
