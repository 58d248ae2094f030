"""Ports: the named tensors through which a host talks to a plan, without knowing an offset."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from kpcore.graph.value import Shape

TYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(name) for name in ("float32", "int32", "uint32", "float16", "int8", "uint8")
}
"""Only weights have the last three."""
TENSOR = "tensor/"
"""Goes before the name of a model's tensor, so that it cannot clash with the plan's own ports."""


class Role(StrEnum):
    INPUT = "input"
    OUTPUT = "output"
    PARAMETER = "parameter"
    STATE = "state"
    SETTING = "setting"


class Place(NamedTuple):
    """Where some consecutive rows of a port lie."""

    buffer: str
    offset: int
    """In bytes."""
    rows: int


class Bounds(NamedTuple):
    """The values that an input may hold. `noun` is what a message calls one."""

    noun: str
    low: float
    high: float
    whole: bool = False

    @classmethod
    def within(cls, noun: str, largest: float) -> Bounds:
        return cls(noun, -largest, largest)

    @classmethod
    def indices(cls, noun: str, count: int) -> Bounds:
        return cls(noun, 0, count - 1, whole=True)


@dataclass(frozen=True)
class Port:
    role: Role
    shape: Shape
    """Its first axis counts its rows."""
    places: tuple[Place, ...]
    """In the order of the rows. A port that is too large for one buffer has several."""
    type: str = "float32"
    pitch: int = 0
    """The bytes from one row to the next, if other data lies between them."""
    length: str = ""
    """The name of its first axis, if that is free. `shape` then gives the bound."""
    changes: bool = False
    """Whether this is a parameter that the plan's programs write."""
    bounds: Bounds | None = None
    names: tuple[str, ...] = ()
    """What each value stands for, if it is an enumeration."""
    repeats: str = ""
    """For an output with no place: the input that it hands back."""

    @classmethod
    def at(cls, role: Role, shape: Shape, buffer: str, offset: int, **details: Any) -> Port:
        shape = shape or (1,)
        return cls(role, shape, (Place(buffer, offset, shape[0]),), **details)

    @property
    def dtype(self) -> np.dtype[Any]:
        return TYPES[self.type]

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def extent(self, rows: int) -> int:
        """The bytes from the start of a row to the end of the last of `rows`."""
        return (rows - 1) * (self.pitch or self.row_bytes) + self.row_bytes


def record_ports(
    record: np.dtype[Any],
    buffer: str,
    hidden: Collection[str] = (),
    names: Mapping[str, tuple[str, ...]] | None = None,
) -> dict[str, Port]:
    """A port for each field of a record's "settings" and "state", and for its other arrays."""
    ports = {}
    for section, (kind, start, *_) in (record.fields or {}).items():
        role = Role.SETTING if section == "settings" else Role.STATE
        for name, (field, offset, *_) in (kind.fields or {section: (kind, 0)}).items():
            if name not in hidden:
                details = {"type": field.base.name, "names": (names or {}).get(name, ())}
                ports[name] = Port.at(role, field.shape, buffer, start + offset, **details)
    return ports
