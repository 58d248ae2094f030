"""Turns plans into the blobs of a baked file. reading.py turns them back."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from kpcore.bake.file import Baked, as_json
from kpcore.compiler.format import Dispatch, Plan, Span
from kpcore.compiler.freezing import frozen
from kpcore.compiler.network.kernels import ARENA
from kpcore.compiler.ports import Port
from kpcore.compiler.target import Target
from kpcore.errors import InputError, OutOfMemoryError
from kpcore.graph.value import Value, ancestry
from kpcore.vk.hazards import Access, Hazards

PORTABLE = Target()
FAST = Target(most_invocations=256, busy_groups=256, fused_bytes=48 << 10)
"""For desktop GPUs."""
MODEST_SHARED_BYTES = 32 << 10
"""All that Direct3D 12, Metal and many Vulkan devices offer."""
# What a dispatch takes on a modest GPU. The addon paces by this until it has measured better.
DISPATCH_MICROSECONDS = 4.0
BYTES_A_MICROSECOND = 20e3
PRODUCTS_A_MICROSECOND = 50e3


def add_variants(
    baked: Baked, name: str, compile_for: Callable[[Target], Plan], **sizes: int
) -> None:
    """Add the portable plan, and ahead of it any faster ones that ask more of the device."""
    portable = compile_for(PORTABLE)
    for room in (FAST.fused_bytes, MODEST_SHARED_BYTES):
        with contextlib.suppress(OutOfMemoryError):
            fast = compile_for(replace(FAST, fused_bytes=room))
            needs = _needs(fast)
            if any(needs.values()):
                add_plan(baked, name, fast, f"fused{room >> 10}", **sizes)
            if needs["shared_bytes"] <= MODEST_SHARED_BYTES:
                break
    add_plan(baked, name, portable, "", **sizes)


def add_plan(baked: Baked, name: str, plan: Plan, variant: str = "", **sizes: int) -> None:
    """`sizes` are what a call must fit within. With `name`, they make up the plan's key."""
    key = " ".join([name, *map(str, sizes.values()), variant]).strip()
    programs = {
        program: [
            _step(baked, dispatch, waits)
            for dispatch, waits in zip(dispatches, _barriers(plan, dispatches), strict=True)
        ]
        for program, dispatches in plan.programs.items()
    }
    baked.plans.append({"key": key, "name": name, "sizes": sizes, "needs": _needs(plan)})
    baked.blobs[f"plan/{key}"] = as_json(
        {
            "buffers": plan.buffers,
            "inputs": sorted(plan.inputs),
            "shared": sorted(plan.shared),
            "contents": [(*item[:2], baked.add_blob(item.data)) for item in plan.contents],
            "programs": programs,
            "ports": ports_json(plan.ports),
            "sizes": plan.sizes,
        }
    )


def add_kernel(baked: Baked, dispatch: Dispatch) -> bytes:
    """Store a dispatch's SPIR-V, with its constants fixed. It returns a recipe for the module.

    Hundreds of kernels differ only in those constants. So the recipe names the `parts` of a module
    that they share, and lists `patches`: the index of a word, then its value.
    """
    parts, patches = _parts_and_patches(dispatch.spirv, tuple(dispatch.constants.values()))
    return as_json({"parts": list(map(baked.add_blob, parts)), "patches": patches})


@functools.lru_cache(maxsize=512)
def _parts_and_patches(spirv: bytes, constants: tuple[int, ...]) -> tuple[Sequence[bytes], Any]:
    shared = frozen(spirv, ())
    words = np.frombuffer(frozen(spirv, constants)[0], "<u4")
    changed = np.flatnonzero(words != np.frombuffer(shared[0], "<u4"))
    return shared, np.column_stack([changed, words[changed]]).ravel().tolist()


@contextlib.contextmanager
def noting_problems(baked: Baked, name: str) -> Iterator[None]:
    """If the plans of this name cannot be compiled, the file says why instead."""
    try:
        yield
    except (InputError, OutOfMemoryError) as error:
        baked.problems[name] = str(error)


def graph_json(outputs: Mapping[str, Value], store: Callable[[Any], Any]) -> dict[str, Any]:
    """A program for the script executor. `store` gives what stands for a constant's data."""
    names: dict[Value, str] = {}
    nodes, constants, variables = [], {}, {}
    for value in ancestry(outputs.values()):
        names[value] = value.attributes["name"] if value.op == "variable" else f"%{len(names)}"
        if value.op == "constant":
            constants[names[value]] = {"shape": value.shape, **store(value.attributes["data"])}
        elif value.op == "variable":
            variables[names[value]] = value.shape
        else:
            inputs = [names[source] for source in value.inputs]
            node = {"op": value.op, "inputs": inputs, "output": names[value]}
            nodes.append(node | {"attributes": value.attributes})
    written = {port: names[value] for port, value in outputs.items()}
    return {"variables": variables, "constants": constants, "nodes": nodes, "outputs": written}


def ports_json(ports: Mapping[str, Port]) -> dict[str, Any]:
    """A field that has its default is left out, except for the type."""
    usual = {field.name: field.default for field in fields(Port)} | {"type": None}
    return {
        name: {key: value for key, value in vars(port).items() if value != usual[key]}
        for name, port in ports.items()
    }


def _needs(plan: Plan) -> dict[str, int]:
    """What it asks of a device, beyond what every device offers."""
    dispatches = [dispatch for program in plan.programs.values() for dispatch in program]
    quads = [dispatch.constants.get("SHARED", 0) for dispatch in dispatches]
    shared = 16 * max(quads, default=0)
    is_fused = any(dispatch.calls for dispatch in dispatches)
    is_wide = any(d.variant == "wide" or d.constants.get("GROUP") == 256 for d in dispatches)
    return {
        "shared_bytes": shared if is_fused or shared > PORTABLE.shared_bytes else 0,
        "invocations": 256 if is_wide else 0,
    }


def _step(baked: Baked, dispatch: Dispatch, waits: bool) -> dict[str, Any]:
    touched = sum(span.end - span.start for span in dispatch.spans)
    work = touched / BYTES_A_MICROSECOND + dispatch.work / PRODUCTS_A_MICROSECOND
    return {
        "name": dispatch.kernel,
        "kernel": baked.add_blob(add_kernel(baked, dispatch)),
        "buffers": dispatch.buffers,
        "writes": dispatch.writes,
        "groups": dispatch.groups,
        "push": dispatch.push,
        "spans": dispatch.spans,
        "waits": waits,
        "cost": round(DISPATCH_MICROSECONDS + work),
    }


def _barriers(plan: Plan, program: Sequence[Dispatch]) -> Iterator[bool]:
    """Whether each dispatch must wait for those before it."""
    hazards, numbers = Hazards(), {name: index for index, name in enumerate(plan.buffers)}
    # Between two barriers, Godot remembers only the first way in which each buffer was declared.
    declared: dict[str, bool] = {}
    for index, dispatch in enumerate(program):
        spanned = {span.buffer for span in dispatch.spans}
        whole = [
            Span(name, 0, plan.buffers[name], name in dispatch.writes)
            for name in dispatch.buffers
            if name not in spanned
        ]
        accesses = [Access(numbers[name], *rest) for name, *rest in (*dispatch.spans, *whole)]  # type: ignore[arg-type]
        usage = {name: name == ARENA or name in dispatch.writes for name in dispatch.buffers}
        differs = any(declared.get(name, writes) != writes for name, writes in usage.items())
        if differs:
            hazards.clear()
        waits = hazards.needs_barrier(accesses) or differs or index == 0
        declared = usage if waits else declared | usage
        yield waits
