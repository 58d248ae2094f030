"""The files that ONNX Runtime's quantiser writes."""

import numpy as np
import onnx
import pytest
from onnx_kit import assert_matches, by_runtime, exported, first_output, loaded, model_of, normal
from onnxruntime import quantization
from support import reopened

from kpcore.onnx.operators.table import CONVERTERS

NETWORK = """(float[n, 3, 8, 8] x) => (float[n, 5] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
    b = LeakyRelu<alpha = 0.1>(a)
    c = Conv<group = 4, pads = [1, 1, 1, 1]>(b, w2)
    d = Add(b, c)
    e = GlobalAveragePool(d)
    f = Sigmoid(e)
    g = Mul(d, f)
    h = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(g)
    i = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(g)
    j = Concat<axis = 1>(h, i)
    k = Reshape(j, flat)
    l = Gemm<transB = 1>(k, w3, b3)
    m = Where(chosen, l, other)
    o = MatMul(m, w4)
    y = Softmax(o)
}"""
WEIGHTS = {
    **{"w1": normal(4, 3, 3, 3) / 4, "b1": normal(4), "w2": normal(4, 1, 3, 3) / 3},
    **{"w3": normal(6, 128) / 9, "b3": normal(6), "w4": normal(6, 5) / 2, "other": normal(6)},
    **{"flat": np.int64([-1, 128]), "chosen": np.arange(6) > 0},
}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([{"x": normal(16, 3, 8, 8)}])

    def get_next(self):
        return next(self.batches, None)


def statically_quantized(folder, kind, per_channel):
    quantization.quantize_static(
        model_of(NETWORK, **WEIGHTS),
        path := folder / "model.onnx",
        Calibration(),
        quantization.QuantFormat.QOperator,
        per_channel=per_channel,
        reduce_range=True,  # Some processors saturate in ONNX Runtime's sums otherwise.
        activation_type=quantization.QuantType[kind],
        extra_options={"ForceQuantizeNoInputCheck": True},
    )
    return onnx.load(path)


@pytest.mark.parametrize(("kind", "per_channel"), [("QUInt8", True), ("QInt8", False)])
def test_each_node_is_within_one_step_of_onnx_runtime(kind, per_channel, tmp_path):
    """Each gets ONNX Runtime's inputs, since a number that rounds the other way would spread."""
    proto = statically_quantized(tmp_path, kind, per_channel)
    graph, given = proto.graph, {"x": normal(4, 3, 8, 8, seed=1)}
    nodes, seen = list(graph.node), set()
    graph.output.extend(
        map(onnx.helper.make_empty_tensor_value_info, (n.output[0] for n in nodes[:-1]))
    )
    given |= by_runtime(proto, given)

    def described(names):
        kind_of = onnx.helper.np_dtype_to_tensor_dtype
        return [onnx.helper.make_tensor_value_info(n, kind_of(given[n].dtype), None) for n in names]

    for node in nodes[:-1]:
        inputs = {name: given[name] for name in node.input if name in given}
        one = onnx.helper.make_graph(
            [node], "one", described(inputs), described(node.output), graph.initializer
        )
        (found,) = (
            loaded(onnx.helper.make_model(one, opset_imports=proto.opset_import))
            .run(inputs)
            .values()
        )
        gaps = np.abs(np.float32(found) - given[node.output[0]])
        assert gaps.max() <= 1, node.op_type
        assert gaps.mean() < 0.06, node.op_type
        seen.add(f"{node.domain}.{node.op_type}".lstrip("."))
    assert seen >= {op for op in CONVERTERS if "QLinear" in op or "QGemm" in op}


def test_a_whole_model_runs_on_the_device_and_survives_both_files(slow_device, tmp_path):
    proto, inputs = statically_quantized(tmp_path, "QUInt8", True), {"x": normal(5, 3, 8, 8)}
    model = assert_matches(proto, inputs, slow_device, 0.02, reopened(loaded(proto), slow_device))
    assert first_output(model, 2).shape == (2, 5)
    assert not any("scale" in name for name in model.get_weights())
    assert (by_runtime(exported(model), inputs)["y"] == by_runtime(proto, inputs)["y"]).all()


def test_a_sum_of_integers_beyond_float32_is_still_exact(slow_device):
    text = "(uint8[n, 301, 1, 2] x) => (int32[n, 1, 1, 2] y) { y = ConvInteger(x, w) }"
    model = loaded(model_of(text, w=np.full((1, 301, 1, 1), 255, np.uint8)), slow_device)
    for value in (3, 255):
        found = model.run({"x": np.full((1, 301, 1, 2), value)})["y"]
        assert found.ravel().tolist() == [301 * 255 * value] * 2
        assert model.device_.startswith("cpu" if value == 255 else slow_device)
