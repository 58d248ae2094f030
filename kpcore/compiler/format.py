"""What a plan is made of."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import resources
from typing import NamedTuple

from kpcore.compiler.linking import Call, link
from kpcore.compiler.ports import Port


class Span(NamedTuple):
    """Bytes of a buffer that a dispatch reads, or may also write."""

    buffer: str
    start: int
    end: int
    writes: bool


class Contents(NamedTuple):
    buffer: str
    offset: int
    data: bytes


@dataclass(frozen=True)
class Dispatch:
    kernel: str
    """The shader's path under shaders/, without its suffix."""
    variant: str
    buffers: tuple[str, ...]
    """In binding order."""
    writes: tuple[str, ...]
    """The buffers that it changes. Barriers follow from these."""
    groups: tuple[int, int, int]
    constants: Mapping[str, int]
    """The specialisation constants, in the order of their ids."""
    push: tuple[int, ...] = ()
    spans: tuple[Span, ...] = ()
    """For the buffers that these name, barriers follow from them rather than from `writes`."""
    calls: tuple[Call, ...] = ()
    """The program, for a kernel that is linked."""
    note: str = field(default="", kw_only=True)
    """What it computes, for people who read a profile."""
    work: int = field(default=0, kw_only=True)
    """About how many multiply-adds it does."""

    @property
    def uses_subgroups(self) -> bool:
        return "subgroups" in self.variant or "mixed" in self.kernel + self.variant

    @property
    def stays_in_bounds(self) -> bool:
        """Whether it is certain to touch nothing outside its buffers."""
        return True

    @property
    def spirv(self) -> bytes:
        spirv = _read_spirv(f"{self.kernel}.{self.variant}".rstrip("."))
        return link(spirv, self.calls) if self.calls else spirv


@dataclass(frozen=True)
class Plan:
    buffers: Mapping[str, int]
    """The size of each buffer in bytes."""
    inputs: frozenset[str]
    """The buffers that start with any contents, for the host to fill. The rest start as zeros."""
    programs: Mapping[str, tuple[Dispatch, ...]]
    """Lists of dispatches, each to be run any number of times."""
    ports: Mapping[str, Port]
    contents: tuple[Contents, ...] = ()
    """Constants and the ports' first values, which the executor writes before anything runs."""
    sizes: Mapping[str, int] = field(default_factory=dict)
    """What it was compiled for, such as the rows of a batch."""
    shared: frozenset[str] = frozenset()
    """The buffers that each hold one tensor of the model, or some rows of it, and that no program
    writes. Plans that have such a buffer of the same name may use the same one."""

    def with_values(self, values: Mapping[str, float]) -> Plan:
        """The same plan, in which these ports of one number start with these values."""
        contents = [
            Contents(*port.places[0][:2], port.dtype.type(values[name]).tobytes())
            for name, port in self.ports.items()
            if name in values
        ]
        return replace(self, contents=(*self.contents, *contents))


@functools.cache
def _read_spirv(name: str) -> bytes:
    return (resources.files("kpcore") / "spirv" / f"{name}.spv").read_bytes()
