"""Checks a plan without running it."""

import struct

from kpcore.compiler.target import MOST_GROUPS
from kpcore.vk.reflect import reflect


def shader_of(dispatch):
    constants = tuple(struct.pack("I", value) for value in dispatch.constants.values())
    return reflect(dispatch.spirv, constants)


def dispatches(plan):
    return [dispatch for program in plan.programs.values() for dispatch in program]


def assert_in_bounds(plan, target):
    assert all(0 < size <= target.buffer_bytes for size in plan.buffers.values())
    for buffer, offset, data in plan.contents:
        assert 0 <= offset <= plan.buffers[buffer] - len(data)
    for port in plan.ports.values():
        for buffer, offset, rows in port.places:
            assert 0 <= offset <= plan.buffers[buffer] - port.extent(rows)
    for dispatch in dispatches(plan):
        assert all(0 < count <= MOST_GROUPS for count in dispatch.groups), dispatch.kernel
        words = [*dispatch.push, *dispatch.constants.values()]
        assert all(0 <= word < 2**32 for word in words), dispatch.kernel
        for buffer, start, end, _ in dispatch.spans:
            assert 0 <= start < end <= plan.buffers[buffer], dispatch.kernel
