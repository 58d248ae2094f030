"""Every network is baked as a policy too, so one that cannot be a policy must only say why."""

import io

import onnx
import pytest

import kpcore.onnx
from kpcore.bake import bake
from kpcore.bake.file import Baked


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        ("() => (float[1] y) { y = Constant<value = float[1] {2}>() }", "not a policy"),
        ("(float[n, 2] x) => (int64[2] y) { y = Shape(x) }", "not a policy"),
        ("(double[n, 2] x) => (double[n, 2] y) { y = Add(x, x) }", "float64"),
        ("(float[n, 2] x) => (int64[2, m] y) { y = NonZero(x) }", "only in numpy"),
        ("(float[n, 257] x) => (float[n, 257] y) { y = Neg(x) }", "can have 256"),
    ],
)
def test_a_model_that_cannot_play_says_why(graph, cause):
    model = onnx.parser.parse_model(f'<ir_version: 7, opset_import: ["": 13]> test {graph}')
    content = io.BytesIO()
    kpcore.onnx.load(io.BytesIO(model.SerializeToString()), device="cpu").save(content)
    baked = Baked.from_bytes(bake({"kind": "predict"}, content.getvalue()), "The file")
    assert cause in baked.problems["play"]
