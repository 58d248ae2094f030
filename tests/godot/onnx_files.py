"""Small ONNX files for the tests in Godot."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx_kit import loaded, model_of


def save(path, nodes, inputs, outputs, weights=None, **options):
    def ports(shapes):
        kinds = {"count": TensorProto.INT64, "best": TensorProto.INT64}
        return [
            helper.make_tensor_value_info(name, kinds.get(name, TensorProto.FLOAT), shape)
            for name, shape in shapes.items()
        ]

    tensors = [numpy_helper.from_array(np.float32(w), n) for n, w in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", ports(inputs), ports(outputs), tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)])
    onnx.save(model, path, **options)


def save_policy(path, state="state_ins", is_recurrent=False, **options):
    """It gives its five observations back, as Godot RL Agents' exporters lay a policy out."""
    nodes = [
        helper.make_node("Identity", [state], ["state_outs"]),
        helper.make_node("MatMul", ["obs", "weight"], ["scores"]),
        helper.make_node("Add", ["scores", state if is_recurrent else "bias"], ["output"]),
    ]
    memory = ["batch", 5] if is_recurrent else ["batch"]
    inputs, outputs = {state: memory, "obs": ["batch", 5]}, {"output": ["batch", 5]}
    weights = {"weight": np.eye(5)} | ({} if is_recurrent else {"bias": np.zeros(5)})
    save(path, nodes, inputs, outputs | {"state_outs": memory}, weights, **options)


def save_all(folder):
    save_policy(folder / "policy.onnx")
    outside = {"save_as_external_data": True, "location": "renamed.data", "size_threshold": 0}
    save_policy(folder / "renamed.onnx", "hidden/0", **outside)
    save_policy(folder / "recurrent.onnx", "memory", is_recurrent=True)
    nodes = [
        helper.make_node("Cast", ["count"], ["factor"], to=TensorProto.FLOAT),
        helper.make_node("Mul", ["place", "factor"], ["scaled"]),
        helper.make_node("ArgMax", ["scaled"], ["best"], axis=1, keepdims=0),
    ]
    inputs = {"place": ["n", 2], "count": ["n", 1]}
    save(folder / "pair.onnx", nodes, inputs, {"scaled": ["n", 2], "best": ["n"]})
    nodes = [helper.make_node("Transpose", ["image"], ["turned"])]
    save(folder / "free.onnx", nodes, {"image": ["h", "w"]}, {"turned": ["w", "h"]})


# Each takes "x" and gives "y".
SMALL_MODELS = {
    "constant_first": """(float[n, 2] x) => (float[1] version, float[n, 1] y)
        <float[2, 1] w = {-0.25, -0.25}, float[1] three = {3}>
        { version = Identity(three) y = MatMul(x, w) }""",
    "successor": "(int64[n, 1] x) => (int64[n, 1] y) <int64[1] one = {1}> { y = Add(x, one) }",
    "larger": "(int32[n, 2] x) => (int32[n, 1] y) { y = ReduceMax<axes = [1]>(x) }",
    "gap": """(int64[n, 1] x) => (int64[n, 1] y)
        { square = Mul(x, x) more = Add(square, x) y = Sub(more, square) }""",
    "passing": """(int64[n, 1] x) => (float[n, 1] y, int64[n, 1] same)
        { y = Cast<to = 1>(x) same = Identity(x) }""",
    "wide": "(double[n] x) => (double[n] y) { y = Add(x, x) }",
    "blocks": "(float[n, 2, 3] x) => (float[n, 2, 3] y) { y = Add(x, x) }",
    "turning": "(float[h, w] x) => (float[w, h] y) { y = Transpose(x) }",
}


def imported(graph):
    return loaded(model_of(graph, opset=13))


def save_small_models(folder):
    for name, graph in SMALL_MODELS.items():
        imported(graph).save(folder / f"{name}.kpmodel")
    return [folder / f"{name}.kpmodel" for name in SMALL_MODELS]
