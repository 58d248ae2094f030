"""What a plan is made of."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources
from typing import NamedTuple

from kpcore.compiler.linking import Call, link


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

    @property
    def uses_subgroups(self) -> bool:
        return "subgroups" in self.variant or "mixed" in self.kernel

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
    contents: tuple[Contents, ...] = field(default=(), kw_only=True)
    """Constants, which the executor writes before anything runs."""


@functools.cache
def _read_spirv(name: str) -> bytes:
    return (resources.files("kpcore") / "spirv" / f"{name}.spv").read_bytes()
