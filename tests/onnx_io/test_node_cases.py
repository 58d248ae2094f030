"""ONNX's own node tests. A case passes or is refused at load: none may fail as it runs."""

import functools
import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx_kit import model_of, normal

import kpcore
from kpcore.errors import InputError, ModelFileError
from kpcore.onnx.functions import EXPANDED
from kpcore.onnx.operators.sampling import DRAWS
from kpcore.onnx.operators.table import CONVERTERS

backend = kpcore.onnx.backend
LEAST_PASSED = 800
SUBSET = {"cpu": 700, "vulkan": 90}
"""The cases of the short suite. On Vulkan each costs the driver a compilation."""


@functools.cache
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = load_model_tests(kind="node")
    return sorted(found, key=lambda case: case.name)


def as_array(item):
    is_proto = isinstance(item, onnx.TensorProto)
    return onnx.numpy_helper.to_array(item) if is_proto else np.asarray(item)


def outcome(case, device):
    """The device that passed it, "refused", or "random" if it expects one generator's draws."""
    try:
        prepared = backend.prepare(case.model, device)
    except ModelFileError as error:
        if "does not support" not in str(error):
            raise
        return "refused"
    # These expect 1.9e-7 where the answer is 0: the rounding of the FFT that made them.
    atol = 2e-7 if case.name.startswith("test_dft_inverse") else case.atol
    draws = any(node.op_type in DRAWS for node in case.model.graph.node)
    for inputs, outputs in case.data_sets:
        results = prepared.run([as_array(item) for item in inputs])
        for found, expected in zip(results, map(as_array, outputs), strict=True):
            assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
            if draws:
                return "random"
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(found, expected, case.rtol, atol)
            else:
                np.testing.assert_array_equal(found, expected)
    return prepared.model.device_.partition(":")[0]


def outcomes(chosen, device):
    counts, failures = Counter(), {}
    for case in chosen:
        try:
            counts[outcome(case, device)] += 1
        except Exception as error:
            failures[case.name] = str(error)[:300]
    print(f"{device}: {dict(counts)} of {len(chosen)}")
    assert failures == {}
    return counts


@pytest.mark.timeout(1200)
def test_enough_pass_and_none_is_wrong(device, full):
    order = np.random.default_rng(0).permutation(len(cases()))[: None if full else SUBSET[device]]
    counts = outcomes([cases()[index] for index in order], device.upper())
    # On Vulkan, only those that the GPU took part in count here.
    assert counts[device] >= LEAST_PASSED * len(order) / len(cases())
    assert not full or counts["cpu"] + counts["vulkan"] >= 1800


def test_every_operator_has_a_case_that_is_not_refused():
    left = {op for op in (*CONVERTERS, *EXPANDED) if onnx.defs.has(op)}
    for case in cases():
        used = {node.op_type for node in case.model.graph.node}
        if used & left and backend.is_compatible(case.model):
            left -= used
    # No case can hold random numbers. test_running.py checks their distributions.
    assert left == {"Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform"}


def test_the_interface(device):
    name = device.upper()
    model = model_of("(float[n] a, float[n] b) => (float[n] y) { y = Sub(a, b) }")
    a, b = normal(3), normal(3, seed=1)
    assert backend.supports_device(name)
    np.testing.assert_allclose(backend.run_model(model, [a, b], name)["y"], a - b, 1e-6)
    np.testing.assert_allclose(backend.prepare(model, name).run({"b": b, "a": a})[0], a - b, 1e-6)
    (less,) = backend.run_node(onnx.helper.make_node("Less", ["a", "b"], ["y"]), [a, b], name)
    assert less.tolist() == (a < b).tolist()
    assert not backend.supports_device("CUDA")
    assert not backend.supports_device("VULKAN:99")
    with pytest.raises(InputError, match="CUDA"):
        backend.prepare(model, "CUDA")
    with pytest.raises(InputError, match="3 inputs"):
        backend.run_model(model, [a, a, a], name)
