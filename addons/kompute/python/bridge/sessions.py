"""The Python executor's sessions: a plan that is compiled for its device, and batches of work."""

from __future__ import annotations

import json
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpcore.bake.catalog import Request, order_for
from kpcore.bake.plans import ports_json
from kpcore.compiler.ports import Port
from kpcore.runtime import backends
from kpcore.runtime.pacer import Sliced
from kpcore.runtime.session import Session

from .dispatch import BadInputError
from .models import opened
from .objects import objects

Array = NDArray[Any]


class Worker:
    """Does one batch at a time, a slice in each turn that the addon's scheduler grants."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._slices: Sliced | None = None
        self._reads: list[str] = []

    def advance(self, batch: dict[str, Any] | None, budget_ms: float) -> dict[str, Any]:
        """Begin a batch, or go on with the last. The answer has "parts" once it is done."""
        session = self._session
        if batch is not None:
            self._slices, self._reads = _slices(session, batch), batch["reads"]
        assert self._slices is not None
        began, session.pacer.budget_seconds = session.executor.busy_seconds, budget_ms / 1000
        session.pacer.begin_slice()
        answer: dict[str, Any] = {}
        if next(self._slices, True):
            found = session.read(*self._reads)
            answer["parts"] = {name: data.ravel().view(np.uint8) for name, data in found.items()}
        return answer | {"device_ms": 1000 * (session.executor.busy_seconds - began)}


def open_session(handle: int, given: dict[str, Any]) -> str:
    device, failure = given["device"], given["gpu_failure"]
    names = "name", "file", "sizes", "programs", "budget_ms"
    order = order_for(Request(*(given[name] for name in names)), opened(given["model"]))

    def start(backend: backends.Backend) -> Session:
        backend = backend.at(given["precision"])
        return Session(order.compile(backend.target), backend)

    if failure:
        session = start(backends.Backend("cpu", f"numpy, because the GPU failed: {failure}"))
    else:
        session = backends.start_on(device, order.seconds_saved, start)
    objects[handle] = Worker(session)
    plan, backend = session.plan, session.backend
    about = {"ports": ports_json(plan.ports), "sizes": plan.sizes}
    return json.dumps(about | {"device": backend.id, "device_reason": backend.reason})


def advance(handle: int, batch: dict[str, Any] | None, budget_ms: float) -> dict[str, Any]:
    worker: Worker = objects[handle]
    return worker.advance(batch, budget_ms)


def require_within(port: Port, values: Array) -> None:
    if port.bounds and values.size:
        _, low, high, whole = port.bounds
        # A NaN fails both comparisons.
        inside = low <= float(values.min()) and float(values.max()) <= high
        if not inside or (whole and (values != np.floor(values)).any()):
            raise BadInputError("A value is outside the bounds of its port.")


def _slices(session: Session, batch: dict[str, Any]) -> Sliced:
    ports, pacer = session.plan.ports, session.pacer
    # Writes from the first row go together, so that those that adjoin take one transfer.
    groups: list[tuple[int, dict[str, Array]]] = []
    for name, data, first_row, width in batch["writes"]:
        values = data.view(ports[name].dtype)
        require_within(ports[name], values)
        if not groups or groups[-1][0] != first_row or name in groups[-1][1]:
            groups.append((first_row, {}))
        groups[-1][1][name] = values.reshape(-1, width or math.prod(ports[name].shape[1:]))
    for first_row, group in groups:
        yield from session.write_paced(group, first_row)
    for program, turns in batch["runs"]:
        while turns > 0 and session.plan.programs[program]:
            turns -= yield from pacer.run(program, turns)
    is_first = True
    for program, turns in batch["repeats"]:
        while turns > 0 and (is_first or pacer.has_room(program)):
            turns -= yield from pacer.run(program, turns)
            is_first = False
        if turns > 0:
            break
    for program, turns in batch["closing"]:
        session.run(program, turns)


OPERATIONS = {"open": open_session, "advance": advance}
