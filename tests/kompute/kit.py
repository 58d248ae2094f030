"""Shaders and short cuts that the tests of Kompute's interface share."""

import dataclasses
import subprocess

import pytest

import kpcore as kp


def shader(body, *arrays, head="", local_size="local_size_x = 1"):
    """GLSL in which each of `arrays`, such as "float a", is bound in turn, and `i` is the index."""
    buffers = "".join(
        f"layout(std430, binding = {binding}) buffer B{binding} {{ {array}[]; }};\n"
        for binding, array in enumerate(arrays)
    )
    return (
        f"#version 450\n{head}\nlayout({local_size}) in;\n{buffers}"
        f"void main() {{\nuint i = gl_GlobalInvocationID.x;\n{body}\n}}\n"
    )


INCREMENT = shader("a[i] += 1;", "float a")
COPY = shader("b[i] = a[i];", "float a", "float b")
# Adds 1 to a[0], after work that cannot be optimised away and that outlasts a few Python calls.
SLOW = shader(
    "float x = a[0]; for (int n = 0; n < 60000; n++) x = sin(x + i); if (i == 0) a[0] += 1;"
    "if (x > 2) a[0] = x;",
    "float a",
)


def run(manager, objects, *arguments, **keywords):
    """Upload, dispatch, read back, and return the last object's data."""
    algorithm = manager.algorithm(objects, *arguments, **keywords)
    sequence = manager.sequence().record(kp.OpSyncDevice(objects))
    sequence.record(kp.OpAlgoDispatch(algorithm)).record(kp.OpSyncLocal(objects)).eval()
    return objects[-1].data()


def slow_sequence(manager, tensor, queue_index=0, count=8):
    """A recorded sequence that adds `count` to the first element on the device, slowly."""
    dispatch = kp.OpAlgoDispatch(manager.algorithm([tensor], SLOW, [8]))
    sequence = manager.sequence(queue_index)
    for _ in range(count):
        sequence.record(dispatch)
    return sequence


def lower_limits(manager, **limits):
    device = manager._context.device
    lowered = dataclasses.replace(device.adapter.limits, **limits)
    device.adapter = dataclasses.replace(device.adapter, limits=lowered)


def require_features(manager, *names):
    if missing := set(names) - manager._context.enabled.features:
        pytest.skip(f"the device lacks {missing}")


def spirv_tool(name, *options, given):
    command = [name, *options, "-", "-o", "-"]
    return subprocess.run(command, input=given, capture_output=True, check=True).stdout
