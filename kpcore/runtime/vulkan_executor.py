"""Runs a plan on a Vulkan device."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kpcore.compiler.format import Dispatch, Plan, Span
from kpcore.compiler.network.kernels import GRID_WIDTH, spread
from kpcore.compiler.sizes import round_up
from kpcore.runtime.executor import as_bytes, merged
from kpcore.runtime.shared_buffers import SharedBuffer, shared_buffers
from kpcore.vk.allocator import Memory
from kpcore.vk.buffer import Buffer
from kpcore.vk.device import Batch
from kpcore.vk.hazards import Access
from kpcore.vk.pipeline import Pipeline, PipelineCache, PipelineSpec
from kpcore.vk.recording import Binding, Recording
from kpcore.vk.stream import Stream

QUAD_BYTES = 16
COPY = Dispatch("runtime/copy", "", ("from", "to"), ("to",), (1, 1, 1), {}, (0, 0, 0, 0))


class VulkanExecutor:
    """One that `shares` makes no buffers for `plan.shared`, and runs once it holds them all."""

    def __init__(self, plan: Plan, pipelines: PipelineCache, shares: bool = False) -> None:
        device, self._plan = pipelines.device, plan
        self._stream = Stream(device, largest_transfer=max(plan.buffers.values()))
        own = (name for name in plan.buffers if not (shares and name in plan.shared))
        self._buffers = {name: Buffer(device, plan.buffers[name]) for name in own}
        self._shared: dict[str, SharedBuffer] = {}
        specs = {name: list(map(_spec, program)) for name, program in plan.programs.items()}
        compiled = pipelines.get_all(chain([_spec(COPY)], *specs.values()))
        self._copying = compiled[_spec(COPY)]
        self._pipelines = {name: [compiled[spec] for spec in own] for name, own in specs.items()}
        pipelines.save()
        self._programs: dict[str, list[tuple[Binding, Dispatch]]] = {}
        self._recordings: dict[tuple[str, int | None, int], Recording] = {}
        self._bind_all()
        self._costs: dict[tuple[str, int | None], float] = {}
        clearing = self._stream.record()
        for name in plan.buffers.keys() - plan.inputs:
            clearing.zero(self._buffers[name])
        self._stream.run([clearing.end()])
        for buffer, offset, data in merged(plan.contents):
            self.write(buffer, data, offset)

    @property
    def busy_seconds(self) -> float:
        return self._stream.busy_seconds

    @property
    def lost(self) -> bool:
        return self._stream.device.lost

    def hold(self, tensors: Mapping[str, NDArray[Any]]) -> bool:
        """Use shared buffers for these ports. It returns whether that outdates any round trips."""
        shared = dict(self._shared)
        for name, data in tensors.items():
            shared |= shared_buffers(self._stream, self._plan.ports[name], data)
        if is_new := shared != self._shared:
            self._shared = {}  # If binding is interrupted, the next call does it again.
            self._buffers |= {name: item.buffer for name, item in shared.items()}
            self._bind_all()
            self._shared = shared
        return is_new

    def write(self, buffer: str, data: NDArray[Any], offset: int = 0) -> None:
        self._stream.upload(self._buffers[buffer], offset, as_bytes(data))

    def read(self, buffer: str, dtype: DTypeLike, count: int, offset: int = 0) -> NDArray[Any]:
        data = np.empty(count, dtype)
        self._stream.download(self._buffers[buffer], offset, as_bytes(data))
        return data

    def run(self, program: str, repeats: int = 1) -> None:
        self._repeat(program, None, repeats)

    def run_dispatch(self, program: str, index: int, repeats: int = 1) -> None:
        self._repeat(program, index, repeats)

    def round_trip(
        self, program: str, spans: Sequence[Span]
    ) -> tuple[Batch, list[NDArray[np.uint8]]]:
        """One submission that sends the spans that it `writes`, runs, and fetches the rest.

        Also gives the host's copy of each span, which is valid only while the batch lives. Spans go
        in whole quads, as the arena lays ports out.
        """
        device = self._stream.device
        # The host writes to the device's memory quickly, where it can, but reads its own faster.
        hosts = [
            Buffer(
                device, round_up(end - start, QUAD_BYTES), Memory.SHARED if sends else Memory.HOST
            )
            for _, start, end, sends in spans
        ]
        pairs = list(zip(spans, hosts, strict=True))
        sending = [self._copy(span, host) for span, host in pairs if span.writes]
        fetching = [self._copy(span, host) for span, host in pairs if not span.writes]
        recording = self._record([*sending, *self._programs[program], *fetching])
        windows = [host.mapped()[: span.end - span.start] for span, host in pairs]
        return self._stream.batch([recording]), windows

    def _copy(self, span: Span, host: Buffer) -> tuple[Binding, Dispatch]:
        own = self._buffers[span.buffer]
        first, count = span.start // QUAD_BYTES, host.size // QUAD_BYTES
        buffers, starts = ([host, own], (0, first)) if span.writes else ([own, host], (first, 0))
        dispatch = replace(COPY, groups=spread(count), push=(count, *starts, GRID_WIDTH))
        touched = Access(own.key, span.start, span.start + host.size, span.writes)
        return Binding(self._copying, buffers, [False, True], [touched]), dispatch

    def _bind_all(self) -> None:
        if self._buffers.keys() == self._plan.buffers.keys():
            self._recordings.clear()
            for name, program in self._plan.programs.items():
                bindings = map(self._bind, program, self._pipelines[name])
                self._programs[name] = list(zip(bindings, program, strict=True))

    def _bind(self, dispatch: Dispatch, pipeline: Pipeline) -> Binding:
        buffers = [self._buffers[name] for name in dispatch.buffers]
        writes = [name in dispatch.writes for name in dispatch.buffers]
        ranges = [
            Access(self._buffers[span.buffer].key, span.start, span.end, span.writes)
            for span in dispatch.spans
        ]
        return Binding(pipeline, buffers, writes, ranges)

    def _repeat(self, program: str, index: int | None, repeats: int) -> None:
        # Recordings of 1, 2, 4... repeats make up any count, so no count is recorded twice.
        sizes = [1 << bit for bit in range(repeats.bit_length()) if repeats >> bit & 1]
        for size in sizes:
            if (program, index, size) not in self._recordings:
                whole = self._programs[program]
                dispatches = whole if index is None else [whole[index]]
                self._recordings[program, index, size] = self._record(dispatches * size)
        began, expected = self.busy_seconds, repeats * self._costs.get((program, index), 0.0)
        self._stream.run([self._recordings[program, index, size] for size in sizes], expected)
        self._costs[program, index] = (self.busy_seconds - began) / max(repeats, 1)

    def _record(self, dispatches: Sequence[tuple[Binding, Dispatch]]) -> Recording:
        recording = self._stream.record()
        for binding, dispatch in dispatches:
            recording.dispatch(binding, dispatch.groups, _words(dispatch.push))
        return recording.end()


def _spec(dispatch: Dispatch) -> PipelineSpec:
    return PipelineSpec(
        dispatch.spirv,
        bindings=len(dispatch.buffers),
        push_bytes=4 * len(dispatch.push),
        constants=tuple(_words([value]) for value in dispatch.constants.values()),
        full_subgroups=dispatch.uses_subgroups,
        stays_in_bounds=dispatch.stays_in_bounds,
    )


def _words(values: Sequence[int]) -> bytes:
    return struct.pack(f"{len(values)}I", *values)
