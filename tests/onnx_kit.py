"""Builds small ONNX models, and compares kpcore with ONNX Runtime."""

import io

import numpy as np
import onnx
import onnxruntime
import pytest
from support import ROOT

import kpcore

onnxruntime.set_default_logger_severity(4)


def shared(name):
    path = ROOT.parent / "shared" / "onnx" / name
    if not path.exists():
        pytest.skip(f"{name} is someone else's model, and is not in ../shared/onnx")
    return path


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def model_of(text, opset=17, **tensors):
    """From a graph in ONNX's text syntax, without its name, and its initializers."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> main {text}')
    for name, data in tensors.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(data), name))
    return model


def as_bytes(model):
    return model if isinstance(model, bytes) else model.SerializeToString()


def loaded(model, device="cpu"):
    return kpcore.onnx.load(io.BytesIO(as_bytes(model)), device)


def reopened(model, device="cpu"):
    model.save(file := io.BytesIO())
    return kpcore.load(io.BytesIO(file.getvalue()), device)


def exported(model, **names):
    kpcore.onnx.export(model, file := io.BytesIO(), **names)
    onnx.checker.check_model(file.getvalue(), full_check=True)
    return file.getvalue()


def by_runtime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(as_bytes(model), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def assert_same(found, expected, tolerance=2e-5):
    assert list(found) == list(expected)
    for name, array in expected.items():
        assert (found[name].dtype, found[name].shape) == (array.dtype, array.shape), name
        if array.dtype.kind == "f":
            scale = float(np.abs(array[np.isfinite(array)]).max(initial=1))
            np.testing.assert_allclose(found[name], array, 0, tolerance * scale, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], array, name)


def assert_matches(proto, inputs, device, tolerance=2e-5, model=None):
    """The model gives what ONNX Runtime does, on the device that was asked for."""
    model = model or loaded(proto, device)
    assert_same(model.run(inputs), by_runtime(proto, inputs), tolerance)
    assert model.device_.startswith(device)
    return model
