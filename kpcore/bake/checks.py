"""Checks what a `.kpplan` says, since anyone can make its digest."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Iterable, Iterator

from kpcore.compiler.format import Dispatch, Plan
from kpcore.compiler.target import MOST_GROUPS, Target
from kpcore.errors import KomputeError, ModelFileError
from kpcore.vk.reflect import reflect

LARGEST_BODY = 1 << 30


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except KomputeError:
        raise
    except (
        AttributeError,
        LookupError,
        OverflowError,
        RecursionError,
        TypeError,
        ValueError,
        zlib.error,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ModelFileError(f"{name} is damaged: {cause}. Bake it again.") from error


def inflated(packed: bytes, size: int) -> bytes:
    if not 0 < size <= LARGEST_BODY:
        raise ValueError(f"it claims {size:,} bytes, and the limit is {LARGEST_BODY:,}")
    body = zlib.decompressobj().decompress(packed, size + 1)
    if len(body) != size:
        raise ValueError("it is not of the size that it claims")
    return body


def require_in_bounds(plan: Plan) -> None:
    """The kernels themselves are code, so a plan is only as safe as its source."""
    _require("a buffer's size", plan.buffers.values(), 1, Target().buffer_bytes)
    if not plan.buffers or not plan.inputs | plan.shared <= plan.buffers.keys():
        raise ValueError("a plan lacks its buffers")
    for buffer, offset, data in plan.contents:
        _require("a constant's place", [offset], 0, plan.buffers[buffer] - len(data))
    for port in plan.ports.values():
        _require("a port's length", port.shape, 1, 2**31)
        _require("a port's pitch", [port.pitch], 0, 2**31)
        for buffer, offset, rows in port.places:
            _require("a port's rows", [rows], 1, port.shape[0])
            _require("a port's place", [offset], 0, plan.buffers[buffer] - port.extent(rows))
    for program in plan.programs.values():
        for dispatch in program:
            _require_dispatch(plan, dispatch)


def _require_dispatch(plan: Plan, dispatch: Dispatch) -> None:
    _require("a count of workgroups", dispatch.groups, 1, MOST_GROUPS)
    _require("a constant", dispatch.push, 0, 2**32 - 1)
    for buffer, start, end, _ in dispatch.spans:
        _require("a span", [start], 0, plan.buffers[buffer])
        _require("a span", [end], start + 1, plan.buffers[buffer])
    shader, bound = reflect(dispatch.spirv, ()), dispatch.buffers
    fits = (
        len(dispatch.groups) == 3
        and {*dispatch.writes} <= {*bound} <= plan.buffers.keys()
        and all(slot.binding < len(bound) for slot in shader.slots if slot.used)
        and (shader.push.size if shader.push else 0) <= 4 * len(dispatch.push) <= 128
    )
    if not fits:
        raise ValueError(f"a dispatch does not fit the kernel {dispatch.kernel}")


def _require(noun: str, numbers: Iterable[object], least: int, most: int) -> None:
    for number in numbers:
        if type(number) is not int or not least <= number <= most:
            raise ValueError(f"{noun} is {number!r:.40}, outside {least} to {most}")
