"""Runs graphs through compiled plans, and checks them against float64."""

from dataclasses import replace

import numpy as np

from kpcore.graph.value import evaluate
from kpcore.plan.network.inference import compile_inference
from kpcore.plan.network.kernels import ARENA
from kpcore.runtime import backends


def compiled(outputs, arrays, device, **limits):
    """The outputs from a plan, which runs twice so that it meets its own leftovers."""
    backend = backends.choose(device, 0.0)
    assert backend.id.startswith(device)
    plan = compile_inference(outputs, replace(backend.target, **limits))
    executor = backend.load(plan)
    for name, offset in plan.variables.items():
        executor.write(ARENA, np.asarray(arrays[name], np.float32), offset)
    executor.run("predict", 2)
    return [
        executor.read(ARENA, np.float32, value.size, offset).reshape(value.shape)
        for value, offset in zip(outputs, plan.outputs, strict=True)
    ]


def exact(outputs, arrays):
    with np.errstate(all="ignore"):
        return evaluate(outputs, {name: np.float64(data) for name, data in arrays.items()})


def assert_close(found, expected, tolerance=2e-5, note=""):
    """Within `tolerance` of the largest finite number expected, or of 1."""
    assert found.shape == expected.shape, note
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1.0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale, err_msg=note)


def assert_plan_agrees(outputs, arrays, device, tolerance=2e-5, **limits):
    found = compiled(outputs, arrays, device, **limits)
    for index, pair in enumerate(zip(found, exact(outputs, arrays), strict=True)):
        assert_close(*pair, tolerance, f"output {index}, {outputs[index]}, on {device}")
