"""The fused operators of ONNX Runtime, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_kit import assert_matches, assert_same, by_runtime, loaded, model_of, normal
from support import reopened

import kpcore
from kpcore.onnx.operators.forms import declared_shapes, general_form

ANGLES = np.arange(12)[:, None] * 0.7 ** np.arange(8)
COS, SIN = np.float32(np.cos(ANGLES)), np.float32(np.sin(ANGLES))
X = (2, 3, 64)


def fused(op, *inputs, outputs=("y",), **attributes):
    """A tuple is the shape of an input, a list holds its integers, and an array is a constant."""
    names = ["" if x is None else f"i{at}" for at, x in enumerate(inputs)]
    given, fixed = {}, []
    for at, (name, x) in enumerate(zip(names, inputs, strict=True)):
        if isinstance(x, tuple | list):
            given[name] = normal(*x, seed=at) if isinstance(x, tuple) else np.int32(x)
        elif name:
            fixed.append(numpy_helper.from_array(np.asarray(x), name))
    domain = "" if op.startswith("Simplified") else "com.microsoft"
    kind = helper.np_dtype_to_tensor_dtype
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs, domain=domain, **attributes)],
        op,
        [helper.make_tensor_value_info(name, kind(x.dtype), x.shape) for name, x in given.items()],
        [helper.make_tensor_value_info(name, 1, None) for name in outputs if name],
        fixed,
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return pytest.param(helper.make_model(graph, ir_version=10, opset_imports=opsets), given, id=op)


def grouped(tokens, past, last, total, *more, packed=False, **attributes):
    widths = [128, None, None] if packed else [64, 32, 32]
    new = [width and (len(last), tokens, width) for width in widths]
    old = [(len(last), 2, past, 16)] * 2
    heads = {"num_heads": 4, "kv_num_heads": 2, "outputs": ("y", "keys", "values")}
    return fused(
        "GroupQueryAttention", *new, *old, last, np.int32(total), *more, **heads, **attributes
    )


def multi_head(*inputs, **attributes):
    return fused("MultiHeadAttention", *inputs, num_heads=4, **attributes)


WITH_SUM, POSITIONS = ("y", "", "", "sum"), np.int64([[0, 1, 2], [7, 4, 11]])
CASES = [
    fused("SimplifiedLayerNormalization", X, normal(64), epsilon=0.1),
    fused("SkipLayerNormalization", X, X, normal(64), (64,), (64,), outputs=WITH_SUM),
    fused("SkipLayerNormalization", X, (1, 3, 64), normal(64)),
    fused("SkipSimplifiedLayerNormalization", X, X, normal(64), outputs=WITH_SUM, epsilon=0.1),
    fused("Gelu", X),
    fused("BiasGelu", X, normal(64)),
    fused("FastGelu", X, normal(64)),
    fused("QuickGelu", X),
    fused("RotaryEmbedding", X, POSITIONS, COS, SIN),
    fused("RotaryEmbedding", (2, 4, 3, 16), np.int64([5]), COS, SIN, interleaved=1),
    fused("RotaryEmbedding", X, POSITIONS, COS, SIN, num_heads=2, rotary_embedding_dim=16),
    multi_head(X, (2, 5, 64), (2, 5, 32), normal(160), [5, 2], scale=0.3),
    multi_head(X, (2, 4, 5, 16), (2, 4, 5, 16), None, [[1, 1, 0, 1, 0]] * 2, (1, 4, 3, 5)),
    multi_head(X, X, X, None, None, None, *[(2, 4, 5, 16)] * 2, unidirectional=1, outputs="ykv"),
    grouped(3, 0, [2, 2], 3),
    grouped(3, 4, [6], 7, COS, SIN, do_rotary=1, softcap=2.0),
    grouped(1, 4, [4, 4], 5, COS, SIN, do_rotary=1, rotary_interleaved=1, packed=True),
    grouped(3, 4, [6], 7, None, None, None, (1, 4, 3, 7), local_window_size=2, scale=0.1),
    grouped(1, 9, [4, 2], 5, COS, SIN, do_rotary=1),
]


@pytest.mark.parametrize(("proto", "inputs"), CASES)
def test_it_matches_and_survives_both_files(proto, inputs, tmp_path):
    model = assert_matches(proto, inputs, "cpu", model=reopened(loaded(proto)))
    assert "overflowed" not in model.device_reason_
    kpcore.onnx.export(model, tmp_path / "again.onnx")
    assert_same(by_runtime(onnx.load(tmp_path / "again.onnx"), inputs), by_runtime(proto, inputs))


def test_on_each_device(slow_device):
    for case in CASES:
        assert_matches(*case.values, slow_device)


def test_sequences_of_unequal_lengths():
    assert_matches(*grouped(1, 4, [4, 2], 5, COS, SIN, do_rotary=1).values, "cpu")


LANGUAGE = """(int64[n, new] ids, int64[n, total] mask, float[n, 2, past, 16] keys,
        float[n, 2, past, 16] values)
    => (float[n, new, 64] y, float[n, 2, total, 16] all_keys, float[n, 2, total, 16] all_values)
    <int64[1] ones = {1}, int64 one = {1}> {
    counts = ReduceSum(mask, ones) less = Sub(counts, ones) last = Cast<to = 6>(less)
    shape = Shape(mask) length = Gather(shape, one) longest = Cast<to = 6>(length)
    x = Gather(embedding, ids)
    a = SimplifiedLayerNormalization(x, gain)
    packed = MatMul(a, projection)
    b, all_keys, all_values = com.microsoft.GroupQueryAttention
        <num_heads = 4, kv_num_heads = 2, do_rotary = 1>
        (packed, "", "", keys, values, last, longest, cos, sin)
    y = com.microsoft.SkipSimplifiedLayerNormalization(b, x, gain)
}"""


def test_a_language_model_keeps_its_lengths_free():
    weights = {"embedding": normal(9, 64), "gain": normal(64), "projection": normal(64, 128) / 8}
    proto = model_of(LANGUAGE, cos=COS, sin=SIN, **weights)
    proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    model, ids = loaded(proto), np.int64([[3, 1, 4, 1, 5, 8, 2]])
    model.carry = {"all_keys": "keys", "all_values": "values"}
    empty = dict.fromkeys(["keys", "values"], np.zeros((1, 2, 0, 16), np.float32))
    wanted = by_runtime(proto, {"ids": ids, "mask": np.ones_like(ids), **empty})["y"]
    for start, stop in [(0, 4), (4, 5), (5, 7)]:
        found = model.run({"ids": ids[:, start:stop], "mask": np.ones((1, stop))})["y"]
        np.testing.assert_allclose(found, wanted[:, start:stop], atol=2e-5)
        assert "overflowed" not in model.device_reason_
    assert set(model.get_weights()) == set(weights)
    program, tensors = model._network.structure.source, model._network.structure.tensors()
    form = general_form(program, tensors, declared_shapes(program, ["keys", "values"]))
    assert form.lowered.tail == {}
