"""Gathers agents' decisions into flat rollouts, each record linked to its agent's next."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from kpcore.compiler.rl.estimates import LEFT, TERMINATED
from kpcore.compiler.rl.updates import Sizes
from kpcore.graph.value import Array

SPARE = -1
"""A slot after the last reward and link. It takes the writes for agents that are not followed."""
PATIENCE = 64
"""While others wait for a place, an agent that skips about this many decisions loses its own."""


class Rollouts:
    _count: int
    _idle_below: int
    _turned_away: int
    _records: Array
    _rewards: Array
    _links: Array

    def __init__(self, sizes: Sizes, record_width: int) -> None:
        self._sizes, self._width = sizes, record_width
        self.full: dict[str, Array] | None = None
        """The latest full rollout, by the plan's names. A newer one replaces it."""
        self.latest: dict[int, int] = {}
        """The open record of each agent that is being followed."""
        self._begin()

    def add(self, agents: Sequence[int], records: Array, last: bool = False) -> None:
        """Link on a record for each agent. `last` ones only lend their values, and end a chain."""
        if self._turned_away >= PATIENCE * self._sizes.followed:
            self._release_idle()
        before = self._open_records(agents)
        room = 0 if last else self._sizes.followed - len(self.latest)
        if len(agents) > room and np.count_nonzero(new := before == SPARE) > room:
            kept = np.flatnonzero(~new | (new.cumsum() <= room))
            self._turned_away += 0 if last else min(len(agents) - len(kept), self._sizes.followed)
            agents = [agents[row] for row in kept.tolist()]
            records, before = records[kept], before[kept]
        first, self._count = self._count, self._count + len(agents)
        self._links[before] = np.arange(first, self._count)
        if last:
            self.cut(agents)
        else:
            self.latest.update(zip(agents, range(first, self._count), strict=True))
        self._records[first : self._count] = records
        if self._count >= self._sizes.rows:
            self.full = self.so_far()
            self._carry_over(self._records, self._rewards)

    def reward(self, agents: Sequence[int], amounts: Array) -> None:
        self._rewards[self._open_records(agents)] += amounts

    def terminate(self, agents: Sequence[int]) -> None:
        self._end(agents, TERMINATED)

    def leave(self, agents: Sequence[int]) -> None:
        """End chains whose last rewards count, though what came next was not seen."""
        self._end(agents, LEFT)

    def cut(self, agents: Iterable[int]) -> None:
        """Leave their last records open, so that those before are judged by these ones' values."""
        for agent in self.latest.keys() & agents:
            del self.latest[agent]

    def so_far(self) -> dict[str, Array]:
        """The rollout that is being gathered, by the plan's names."""
        rewards, links = self._rewards[:SPARE], self._links[:SPARE]
        return {"records": self._records, "rewards": rewards, "links": links}

    def _open_records(self, agents: Sequence[int]) -> Array:
        """A loop in Python would slow a crowd down."""
        return np.fromiter(map(self.latest.get, agents, itertools.repeat(SPARE)), int, len(agents))

    def _end(self, agents: Sequence[int], link: int) -> None:
        for agent in self.latest.keys() & agents:
            self._links[self.latest.pop(agent)] = link

    def _release_idle(self) -> None:
        """Stop following those that have not decided since this was last called."""
        self.leave([agent for agent, row in self.latest.items() if row < self._idle_below])
        self._idle_below, self._turned_away = self._count, 0

    def _begin(self) -> None:
        self._idle_below = self._turned_away = 0
        capacity, self._count = self._sizes.capacity, 0
        self._records = np.zeros((capacity, self._width), np.float32)
        self._rewards, self._links = np.zeros((2, capacity + 1), np.float32)

    def _carry_over(self, records: Array, rewards: Array) -> None:
        self._begin()
        rows, self._count = list(self.latest.values()), len(self.latest)
        self._records[: len(rows)], self._rewards[: len(rows)] = records[rows], rewards[rows]
        self.latest = {agent: index for index, agent in enumerate(self.latest)}
