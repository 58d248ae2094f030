"""What a graph costs, and how many of its rows a device takes in one pass."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from kpcore.compiler.sizes import clamp, power_of_two_above
from kpcore.errors import OutOfMemoryError
from kpcore.graph.value import Array, Value, ancestry, descendants
from kpcore.runtime.backends import Backend
from kpcore.runtime.direct import Direct
from kpcore.runtime.inference import Inference

# What a GPU gains on each multiply-add, and loses on each float that must cross to it or back.
PRODUCT_SECONDS = 0.03e-9
TRANSFER_SECONDS = 0.5e-9
FEWEST_ROWS = 16
WIDEST_FLOATS = 1 << 22
"""Bounds the largest tensor of a pass. More rows take more passes."""
SENT_FLOATS = 1 << 18
"""Bounds a pass's input, so that copying one pass overlaps with computing another."""


class Cost(NamedTuple):
    """For one row."""

    products: int
    """Multiply-adds."""
    widest: int
    """The most floats that it has at any point."""
    sent: int
    returned: int

    @classmethod
    def of(cls, outputs: Sequence[Value], inputs: Collection[str], rows: int = 1) -> Cost:
        order = ancestry(outputs)
        given = (v for v in order if v.op == "variable" and v.attributes["name"] in inputs)
        flowing = descendants(given, order)
        totals = (
            sum(map(_products, flowing)),
            max((value.size for value in flowing), default=1),
            sum(value.size for value in flowing if not value.inputs),
            sum(value.size for value in outputs),
        )
        return cls(*(-(-total // rows) for total in totals))

    @property
    def gain(self) -> float:
        """The seconds that a GPU saves."""
        return PRODUCT_SECONDS * self.products - TRANSFER_SECONDS * (self.sent + self.returned)

    def most_rows(self, backend: Backend) -> int:
        most = WIDEST_FLOATS // self.widest
        if backend.adapter is not None:
            target = backend.target
            in_time = target.longest_dispatch * target.products_per_second / (self.products + 1)
            most = min(most, int(in_time), SENT_FLOATS // max(self.sent, 1))
        return max(most, 1)


def _products(value: Value) -> int:
    if value.op in ("matmul", "gru", "lstm"):
        return value.size * value.inputs[0].shape[-1]
    if value.op in ("conv2d", "conv2d_images"):
        small, filters = value if value.op == "conv2d" else value.inputs[0], value.inputs[1]
        return small.size * filters.size // filters.shape[0]
    return 0


@dataclass(eq=False)
class Compiled:
    """A graph that is compiled for one device and one number of rows."""

    runner: Direct | Inference | None
    """None if the graph leaves a device nothing to do."""
    backend: Backend
    rows: int
    """In one pass."""
    lock: threading.Lock = field(default_factory=threading.Lock)
    _parameters: Mapping[str, Array] | None = None

    def hold(self, parameters: Mapping[str, Array]) -> None:
        """Give the runner these, unless it has them. Call it under the lock."""
        if self.runner and self._parameters is not parameters:
            self._parameters = None
            self.runner.set(parameters)
            self._parameters = parameters


def prepare(
    build: Callable[[int], Sequence[Value]],
    most: int,
    wanted: range,
    backend: Backend,
    carried: Sequence[str] = (),
    weights: Collection[str] = (),
) -> Compiled:
    """Compile `build` for a power of two of rows: within `wanted`, and up to `most` if it can."""
    rows = clamp(power_of_two_above(most + 1) // 2, wanted[0], wanted[-1])
    while True:
        # Fewer rows in a pass cost less than a slower device, so the model spreads only if it must.
        allowed = replace(backend, overflow=()) if rows > FEWEST_ROWS else backend
        try:
            inference = Inference(build(rows), allowed, carried, weights)
            break
        except OutOfMemoryError:
            if rows == wanted[0]:
                raise
            rows //= 2
    if inference.devices != [backend.id]:
        reason = f"{' and then '.join(inference.devices)}, because it does not fit on {backend.id}."
        reason += " Its GPUs use mixed precision where they can." * backend.mixed
        backend = replace(backend, id=inference.devices[0], reason=reason)
    return Compiled(inference, backend, rows)
