"""Builds small ONNX models, and compares kpcore with ONNX Runtime."""

import io
import math

import numpy as np
import onnx
import onnxruntime
import pytest
from support import ROOT

import kpcore
from kpcore.errors import InputError
from kpcore.onnx.operators.forms import general_form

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


def tied(words=200, width=128):
    """A model with large weights. Its last matrix is its embedding, stored again transposed."""
    table, hidden = normal(words, width) * 0.3, normal(width, 2 * width) / width**0.5
    text = f"""(int64[batch] ids) => (float[batch, {words}] scores) {{
        rows = Gather(table, ids)
        wide = MatMul(rows, up)
        bent = Tanh(wide)
        narrow = Gemm<transB = 1>(bent, down, bias)
        scores = MatMul(narrow, head)
    }}"""
    return model_of(
        text, table=table, up=hidden, down=hidden[::-1], bias=normal(width), head=table.T
    )


def stylizing(sides="24, 23"):
    """A layer of a style-transfer network: upsampling, reflection padding and instance norm."""
    text = f"""(float[n, 2, {sides}] x) => (float[n, 3, ?, ?] y) {{
        large = Resize <mode = "nearest"> (x, , scales)
        padded = Pad <mode = "reflect"> (large, pads)
        made = Conv (padded, w)
        y = InstanceNormalization (made, gain, bias)
    }}"""
    settings = {"scales": np.float32([1, 1, 2, 2]), "pads": np.array([0, 0, 1, 1] * 2)}
    return model_of(text, w=normal(3, 2, 3, 3), gain=normal(3), bias=normal(3), **settings)


def quantized_files():
    """By name: a model with large weights as other tools compress them, and inputs for it."""
    random, x = np.random.default_rng(0), {"x": normal(3, 200)}
    ends = "(float[n, 200] x) => (float[n, 170] y)"

    def codes(dtype, *shape):
        return random.integers(256, size=shape).astype(dtype)

    def scales(*shape):
        return np.float32(random.uniform(1e-3, 2e-3, shape))

    def n_bits(bits, **zeros):
        node = f"com.microsoft.MatMulNBits<K = 200, N = 170, bits = {bits}, block_size = 32>"
        text = f"{ends} {{ z = {node}(x, {', '.join(['w', 's', *zeros])}) y = Add(z, bias) }}"
        tensors = {"w": codes(np.uint8, 170, 7, 4 * bits), "s": scales(170 * 7), **zeros}
        model = model_of(text, bias=normal(170), **tensors)
        model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
        return model, x

    def dequantized(attributes, *shape):
        text = f"{ends} {{ m = DequantizeLinear<{attributes}>(w, s, z) y = MatMul(x, m) }}"
        tensors = {"w": codes(np.int8, 200, 170), "s": scales(*shape), "z": codes(np.int8, *shape)}
        return model_of(text, 21, **tensors), x

    def nibbles(name, kind, *shape):
        data = codes(np.uint8, (math.prod(shape) + 1) // 2).tobytes()
        return onnx.helper.make_tensor(name, kind, shape, data, raw=True)

    def narrow(kind, attributes, *shape):
        text = f"{ends} {{ m = DequantizeLinear<{attributes}>(w, s, z) y = MatMul(x, m) }}"
        model = model_of(text, 21, s=scales(*shape))
        model.graph.initializer.extend([nibbles("w", kind, 200, 170), nibbles("z", kind, *shape)])
        return model, x

    lookup = "{ y = com.microsoft.GatherBlockQuantized<block_size = 32>(w, x, s) }"
    lookup = model_of(f"(int64[n] x) => (float[n, 170] y) {lookup}", 21, s=scales(200, 6))
    lookup.graph.initializer.append(nibbles("w", onnx.TensorProto.INT4, 200, 170))
    lookup.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    dynamic = """(int64[n] x) => (float[n, 170] y) {
        rows = Gather(table, x)
        floats = DequantizeLinear(rows, table_scale, table_zero)
        a, a_scale, a_zero = DynamicQuantizeLinear(floats)
        sums = MatMulInteger(a, w, a_zero, z)
        unscaled = Cast<to = 1>(sums)
        both = Mul(a_scale, s)
        y = Mul(unscaled, both)
    }"""
    table = {"table": codes(np.uint8, 90, 200), "table_scale": scales(), "table_zero": np.uint8(99)}
    matrix = {"w": codes(np.uint8, 200, 170), "s": scales(170), "z": codes(np.uint8, 170)}
    halves = {"w": np.float16(normal(200, 170) / 14), "b": np.float16(normal(170))}
    half = ends.replace("float", "float16") + "{ y = Gemm(x, w, b) }"
    return {
        "float16": (model_of(half, **halves), {"x": np.float16(x["x"])}),
        "dynamic": (model_of(dynamic, 11, **table, **matrix), {"x": np.array([0, 89, 5])}),
        "by column": dequantized("axis = 1", 170),
        "by row": dequantized("axis = 0", 200),
        "blocks down": dequantized("axis = 0, block_size = 48", 5, 170),
        "blocks across": dequantized("axis = 1, block_size = 3", 200, 57),
        "4 bits": n_bits(4, zeros=codes(np.uint8, 170 * 4)),
        "4 bits, symmetric": n_bits(4),
        "4 bits, float zeros": n_bits(4, zeros=scales(170 * 7) * 5000),
        "int4 blocks": narrow(onnx.TensorProto.INT4, "axis = 0, block_size = 32", 7, 170),
        "uint4 by row": narrow(onnx.TensorProto.UINT4, "axis = 0", 200),
        "uint4 by column": narrow(onnx.TensorProto.UINT4, "axis = -1", 170),
        "int4 table": (lookup, {"x": np.array([0, 199, 5])}),
        "8 bits": n_bits(8, zeros=codes(np.uint8, 170 * 7)),
    }


def loaded(model, device="cpu", **options):
    return kpcore.onnx.load(io.BytesIO(as_bytes(model)), device, **options)


def exported(model, **names):
    kpcore.onnx.export(model, file := io.BytesIO(), **names)
    onnx.checker.check_model(file.getvalue(), full_check=True)
    return file.getvalue()


def by_runtime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # Left alone, it turns a DequantizeLinear and a MatMul into one that rounds its activations.
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "0")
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


def first_output(model, rows=1):
    """As a value of the device's graph, with `rows` for every free length."""
    structure = model._network.structure
    program = structure.source
    shapes = {
        name: tuple(rows if isinstance(n, str) else n for n in shape)
        for name, _, shape in program.real_inputs
    }
    lowered = general_form(program, structure.tensors(), shapes).lowered
    for reason in lowered.tail.values():
        raise InputError(reason)
    return lowered.tensors[program.outputs[0].name].value
