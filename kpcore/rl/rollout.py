"""Gathers agents' decisions into flat rollouts, each record linked to its agent's next."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kpcore.graph.value import Array
from kpcore.plan.rl.estimates import TERMINATED
from kpcore.plan.rl.learning import Sizes


class Rollouts:
    def __init__(self, sizes: Sizes, record_width: int) -> None:
        self._sizes, self._width = sizes, record_width
        self.full: dict[str, Array] | None = None
        """The latest full rollout, by the plan's names. A newer one replaces it."""
        self.latest: dict[int, int] = {}
        """The open record of each agent that is being followed."""
        self._begin()

    def add(self, agents: Sequence[int], records: Array, last: bool = False) -> None:
        """Link on a record for each agent. `last` ones only lend their values, and end a chain."""
        latest = self.latest
        room = 0 if last else self._sizes.followed - len(latest)
        new = [row for row, agent in enumerate(agents) if agent not in latest]
        if len(new) > room:
            kept = np.delete(np.arange(len(agents)), new[room:]).tolist()
            agents, records = [agents[row] for row in kept], records[kept]
        first = self._count
        for index, agent in enumerate(agents, first):
            if agent in latest:
                self._links[latest.pop(agent)] = index
            if not last:
                latest[agent] = index
        self._count += len(agents)
        self._records[first : self._count] = records
        if self._count >= self._sizes.rows:
            self.full = {"records": self._records, "rewards": self._rewards, "links": self._links}
            self._carry_over(self._records, self._rewards)

    def reward(self, agent: int, amount: float) -> None:
        if agent in self.latest:
            self._rewards[self.latest[agent]] += amount

    def terminate(self, agent: int) -> None:
        if agent in self.latest:
            self._links[self.latest.pop(agent)] = TERMINATED

    def cut(self, agent: int) -> None:
        """Leave its last record open, so that the one before is judged by that record's value."""
        self.latest.pop(agent, None)

    def _begin(self) -> None:
        capacity, self._count = self._sizes.capacity, 0
        self._records = np.zeros((capacity, self._width), np.float32)
        self._rewards, self._links = np.zeros((2, capacity), np.float32)

    def _carry_over(self, records: Array, rewards: Array) -> None:
        self._begin()
        rows, self._count = list(self.latest.values()), len(self.latest)
        self._records[: len(rows)], self._rewards[: len(rows)] = records[rows], rewards[rows]
        self.latest = {agent: index for index, agent in enumerate(self.latest)}
