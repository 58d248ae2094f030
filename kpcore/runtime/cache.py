"""`PlanCache`: keeps a graph's compiled plans, and remembers which one serves which calls."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from typing import Any, Generic, NamedTuple, TypeVar

from kpcore.errors import DeviceError
from kpcore.runtime import backends, trials
from kpcore.runtime.backends import Backend
from kpcore.vk.instance import after_fork

MOST_ROUTES = 4096
P = TypeVar("P")
R = TypeVar("R")


class PlanRequest(NamedTuple, Generic[P]):
    """A plan that a call needs, before its device is chosen."""

    key: Callable[[Backend], Hashable]
    """Equal for calls that can share a plan on that device."""
    compile: Callable[[Backend], P]
    seconds_saved: float
    """What a GPU should gain on the call."""
    is_timed: bool = True
    """Whether "auto" settles a close choice by timing both sides."""


class PlanCache(Generic[P]):
    """A route is whatever describes a call, such as its device and its number of rows.

    Any number of threads may use it. A copy or a pickle of it starts empty.
    """

    def __init__(self, most_plans: int = 64) -> None:
        self._most_plans = most_plans
        self._plans: dict[Hashable, P] = {}
        self.routes: dict[Hashable, P] = {}
        _caches.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return PlanCache, (self._most_plans,)

    def run(self, route: Hashable, use: Callable[[P], R]) -> R | None:
        """Make a call that has been made before. None means that it needs `start`."""
        if (plan := self.routes.get(route)) is not None:
            try:
                return use(plan)
            except DeviceError:
                self.clear()
        return None

    def clear(self) -> None:
        self._plans, self.routes = {}, {}

    def start(
        self, route: Hashable, device: object, request: PlanRequest[P], use: Callable[[P], R]
    ) -> R:
        """Choose the device, compile a plan unless one is kept, and make the call."""

        def attempt(backend: Backend) -> tuple[P, R]:
            key = request.key(backend), backend.reason
            # It goes back in only after it has worked, so a failed device is not used again.
            plan = self._plans.pop(key, None) or request.compile(backend)
            result = use(plan)
            if len(self._plans) >= self._most_plans:
                self._plans, self.routes = dict(list(self._plans.items())[1:]), {}
            self._plans[key] = plan
            return plan, result

        saved = request.seconds_saved
        if request.is_timed:
            saved = trials.seconds_saved(device, saved, attempt)
        plan, result = backends.start_on(device, saved, attempt)
        self.add_route(route, plan)
        return result

    def add_route(self, route: Hashable, plan: P | None) -> None:
        if len(self.routes) >= MOST_ROUTES:
            self.routes = {}
        if plan is not None:
            self.routes[route] = plan


def _clear_all() -> None:
    """A forked process must not write to the device memory that its parent has mapped."""
    for cache in list(_caches):
        cache.clear()


_caches = weakref.WeakSet[PlanCache[Any]]()
after_fork(_clear_all)
