"""Turns a plan into the blobs of a baked file, and back."""

from __future__ import annotations

import functools
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kpcore.bake import checks
from kpcore.bake.file import Baked, as_json
from kpcore.compiler.format import Contents, Dispatch, Plan, Span
from kpcore.vk.hazards import Access, Hazards
from kpcore.vk.spirv import Decoration, Module, Op


@dataclass(frozen=True)
class BakedDispatch(Dispatch):
    """It runs the file's own SPIR-V, whatever this version's kernel of that name does."""

    code: bytes = b""

    @property
    def spirv(self) -> bytes:
        return self.code


@dataclass(frozen=True)
class BakedPlan(Plan):
    facts: Mapping[str, Any]
    """Where its inputs and results lie."""


def add_plan(baked: Baked, name: str, plan: Plan, facts: Mapping[str, Any]) -> None:
    contents = []
    for buffer, offset, data in plan.contents:
        # Plans for several batch sizes hold the same constants.
        blob = f"data/{hashlib.sha256(data).hexdigest()[:16]}"
        baked.blobs[blob] = data
        contents.append((buffer, offset, blob))
    programs = {
        key: [
            _step(baked, dispatch, waits)
            for dispatch, waits in zip(program, _barriers(plan, program), strict=True)
        ]
        for key, program in plan.programs.items()
    }
    baked.blobs[f"plan/{name}"] = as_json(
        {
            "buffers": plan.buffers,
            "inputs": sorted(plan.inputs),
            "contents": contents,
            "programs": programs,
            "facts": facts,
        }
    )


class Plans(Mapping[str, BakedPlan]):
    """A file's plans by name. Each is read and checked when asked for, since there are hundreds."""

    def __init__(self, baked: Baked, file_name: str) -> None:
        self._baked, self._file_name = baked, file_name
        self._texts = {
            name.removeprefix("plan/"): blob
            for name, blob in baked.blobs.items()
            if name.startswith("plan/")
        }

    def __getitem__(self, name: str) -> BakedPlan:
        text = self._texts[name]
        with checks.reading(self._file_name):
            plan = _plan(self._baked, json.loads(text))
            checks.require_in_bounds(plan)
        return plan

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __len__(self) -> int:
        return len(self._texts)


def fields_of(record: np.dtype[Any], start: int = 0) -> dict[str, tuple[int, str]]:
    """The byte offset and the type, "u" or "f", of each number in a record and its records."""
    found: dict[str, tuple[int, str]] = {}
    for name, (kind, offset, *_) in (record.fields or {}).items():
        if kind.names:
            found |= fields_of(kind, start + offset)
        else:
            found[name] = start + offset, kind.base.kind
    return found


def _step(baked: Baked, dispatch: Dispatch, waits: bool) -> dict[str, Any]:
    kernel = f"{dispatch.kernel}.{dispatch.variant}".rstrip(".")
    baked.blobs[f"kernel/{kernel}"] = dispatch.spirv
    types = _constant_types(dispatch.spirv)
    return {
        "kernel": kernel,
        "buffers": dispatch.buffers,
        "writes": dispatch.writes,
        "groups": dispatch.groups,
        "constants": list(dispatch.constants.values()),
        "types": "".join(types.get(index, "-") for index in range(len(dispatch.constants))),
        "push": dispatch.push,
        "spans": dispatch.spans,
        "waits": waits,
    }


def _barriers(plan: Plan, program: Sequence[Dispatch]) -> Iterator[bool]:
    """Whether each dispatch must wait for those before it."""
    hazards, numbers = Hazards(), {name: index for index, name in enumerate(plan.buffers)}
    before = None
    for dispatch in program:
        spanned = {span.buffer for span in dispatch.spans}
        whole = [
            Span(name, 0, plan.buffers[name], name in dispatch.writes)
            for name in dispatch.buffers
            if name not in spanned
        ]
        accesses = [Access(numbers[name], *rest) for name, *rest in (*dispatch.spans, *whole)]  # type: ignore[arg-type]
        # Between two barriers, Godot remembers only the first way in which a buffer was used.
        usage = dispatch.buffers, dispatch.writes
        if usage != before:
            hazards.clear()
        yield hazards.needs_barrier(accesses) or usage != before
        before = usage


@functools.cache
def _constant_types(spirv: bytes) -> dict[int, str]:
    """Godot wants each specialisation constant as what it is: "b", "i" or "f"."""
    module, types = Module(spirv, ()), {}
    letters: dict[int, str] = {Op.TYPE_BOOL: "b", Op.TYPE_INT: "i", Op.TYPE_FLOAT: "f"}
    for op in (Op.SPEC_TRUE, Op.SPEC_FALSE, Op.SPEC_CONSTANT):
        for kind, result, *_ in module.declarations[op]:
            if Decoration.SPEC_ID in module.decorations[result]:
                index = module.decorations[result][Decoration.SPEC_ID]
                types[index] = letters[module.types[kind][0]]
    return types


def _plan(baked: Baked, data: Mapping[str, Any]) -> BakedPlan:
    return BakedPlan(
        data["buffers"],
        frozenset(data["inputs"]),
        {
            name: tuple(_dispatch(baked, step) for step in program)
            for name, program in data["programs"].items()
        },
        data["facts"],
        contents=tuple(
            Contents(buffer, offset, baked.blobs[blob]) for buffer, offset, blob in data["contents"]
        ),
    )


def _dispatch(baked: Baked, step: Mapping[str, Any]) -> BakedDispatch:
    kernel, _, variant = step["kernel"].partition(".")
    return BakedDispatch(
        kernel,
        variant,
        tuple(step["buffers"]),
        tuple(step["writes"]),
        tuple(step["groups"]),
        {str(index): value for index, value in enumerate(step["constants"])},
        tuple(step["push"]),
        tuple(Span(*span) for span in step["spans"]),
        code=baked.blobs[f"kernel/{step['kernel']}"],
    )
