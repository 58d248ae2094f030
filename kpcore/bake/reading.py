"""Turns the blobs of a baked file back into plans."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kpcore.bake import checks
from kpcore.bake.file import Baked
from kpcore.compiler.format import Contents, Dispatch, Plan, Span
from kpcore.compiler.ports import Bounds, Place, Port, Role


@dataclass(frozen=True)
class BakedDispatch(Dispatch):
    """It runs the file's own SPIR-V, whatever this version's kernel of that name does."""

    code: bytes = b""

    @property
    def stays_in_bounds(self) -> bool:
        return False

    @property
    def spirv(self) -> bytes:
        return self.code


class Plans(Mapping[str, Plan]):
    """A file's plans by key. Each is read and checked when asked for, since there are hundreds."""

    def __init__(self, baked: Baked, file_name: str) -> None:
        self._baked, self._file_name = baked, file_name
        self._texts = {
            name.removeprefix("plan/"): blob
            for name, blob in baked.blobs.items()
            if name.startswith("plan/")
        }

    def __getitem__(self, key: str) -> Plan:
        text = self._texts[key]
        with checks.reading(self._file_name):
            plan = _plan(self._baked, json.loads(text))
            checks.require_in_bounds(plan)
        return plan

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __len__(self) -> int:
        return len(self._texts)


def kernel_of(baked: Baked, blob: str) -> bytes:
    recipe = json.loads(baked.blobs[blob])
    words = np.frombuffer(b"".join(baked.blobs[part] for part in recipe["parts"]), "<u4").copy()
    words[recipe["patches"][::2]] = recipe["patches"][1::2]
    return words.tobytes()


def _plan(baked: Baked, data: Mapping[str, Any]) -> Plan:
    return Plan(
        data["buffers"],
        frozenset(data["inputs"]),
        {
            name: tuple(_dispatch(baked, step) for step in program)
            for name, program in data["programs"].items()
        },
        {name: _port(**port) for name, port in data["ports"].items()},
        tuple(Contents(name, offset, baked.blobs[blob]) for name, offset, blob in data["contents"]),
        data["sizes"],
        frozenset(data["shared"]),
    )


def _port(role: str, shape: Any, places: Any, bounds: Any = None, **rest: Any) -> Port:
    placed = tuple(Place(*place) for place in places)
    return Port(Role(role), tuple(shape), placed, bounds=bounds and Bounds(*bounds), **rest)


def _dispatch(baked: Baked, step: Mapping[str, Any]) -> BakedDispatch:
    return BakedDispatch(
        step["name"],
        "",
        tuple(step["buffers"]),
        tuple(step["writes"]),
        tuple(step["groups"]),
        {},
        tuple(step["push"]),
        tuple(Span(*span) for span in step["spans"]),
        code=kernel_of(baked, step["kernel"]),
    )
