"""ONNX Runtime gives the same outputs from what kpcore exports."""

import json

import numpy as np
import onnx
import pytest
from graph_cases import BACKWARD, CASES
from graph_kit import assert_close, exact
from onnx_kit import assert_same, by_runtime, exported, loaded, model_of, normal, shared
from support import reopened

import kpcore
from kpcore import nn, rl
from kpcore.errors import InputError, MissingFileError, NotFittedError
from kpcore.graph.stored import Graph
from kpcore.graph.value import OPERATORS, ancestry, apply, constant
from kpcore.onnx.translation import from_graph
from kpcore.onnx.writing import written

NOT_IN_LAYERS = ("noise", "conv2d_filters", "scatter", "widen", *BACKWARD)


@pytest.mark.parametrize("op", OPERATORS)
def test_every_operator(op):
    random = np.random.default_rng(0)
    results = [
        apply(op, *map(constant, case.draw(random)), **case.attributes) for case in CASES[op]
    ]
    # A stored graph holds no tensor without axes.
    results = [y for y in results if all(value.shape for value in (y, *y.inputs))]
    if op == "gru":
        # ONNX's GRU cannot reset its state between steps.
        with pytest.raises(InputError, match="reset"):
            from_graph(*Graph.of([], results[2:3]), [], ["y"])
        results = [y for y in results if len(y.inputs) == 3]
    names = [f"y{index}" for index in range(len(results))]
    if op in NOT_IN_LAYERS:
        with pytest.raises(InputError, match=op):
            from_graph(*Graph.of([], results), [], names)
        return
    found = by_runtime(written(*from_graph(*Graph.of([], results), [], names), {}), {})
    assert results
    for array, expected in zip(found.values(), exact(results, {}), strict=True):
        assert_close(array, expected)


def residual(x):
    y = nn.LayerNorm(6)(nn.Linear(5, 6)(x))
    return nn.Softmax()(nn.concatenate(y + nn.GELU()(nn.Linear(6, 6)(y)), x))


def images():
    layers = [nn.Conv2d(2, 4, 3, padding=1), nn.LeakyReLU(), nn.MaxPool2d(), nn.Upsample()]
    layers += [nn.Conv2d(4, 3, 2, stride=2), nn.SiLU(), nn.AvgPool2d(), nn.Flatten()]
    return nn.Sequential(*layers, nn.Dropout(0.2), nn.Linear(12, 3), input_shape=(2, 8, 8))


NETWORKS = {
    "dense": lambda: nn.mlp([5, 16, 3], "tanh"),
    "images": images,
    "residual": lambda: nn.Model(residual, 5),
    "sequences": lambda: nn.Sequential(
        nn.Conv1d(3, 4, 2, padding=1), nn.LSTM(4, 5, True), nn.GRU(5, 6), input_shape=(7, 3)
    ),
    "fourier": lambda: nn.Sequential(nn.FourierFeatures(2, 8), nn.Softplus(), input_shape=2),
}


@pytest.mark.parametrize("kind", NETWORKS)
def test_a_trained_network(kind):
    model = NETWORKS[kind]()
    x = 3 + normal(20, *model.input_shape)
    if model.get_weights():
        nn.Trainer(model, "mse", normalize=True).fit(x, normal(20, *model.output_shape), 2)
    content = exported(model)
    for rows in (x[:1], x):
        assert_same(by_runtime(content, {"x": rows}), model.run({"x": rows}))
    again = loaded(content)
    assert_same(again.run({"x": x}), {"y": model.predict(x)})
    learned = {name for name in model.get_weights() if name.endswith((".weight", ".bias"))}
    assert again.get_weights().keys() >= learned


def test_a_recurrent_layer_becomes_one_node_that_holds_its_projection():
    model = nn.Sequential(nn.GRU(3, 64, True), nn.LSTM(64, 64), input_shape=(7, 3))
    content = exported(model)
    ops = [node.op_type for node in onnx.load_from_string(content).graph.node]
    assert [op for op in ops if op in ("GRU", "LSTM", "MatMul")] == ["GRU", "LSTM"]
    assert len(content) < 1.1 * sum(data.nbytes for data in model.get_weights().values())
    imported = loaded(content)._network.structure.output_for(2)
    assert [v.op for v in ancestry([imported]) if v.op in ("gru", "lstm")] == ["gru", "lstm"]


def test_an_embedding_with_names_and_labels():
    model = nn.Sequential(nn.Embedding(9, 4), nn.Flatten(), nn.Linear(12, 2), input_shape=3)
    model.labels, x = ["fire", "ice"], np.float32([[0, 8, 3], [1, 1, 2]])
    content = exported(model, input_name="words", output_name="spell")
    assert_same(by_runtime(content, {"words": x}), {"spell": model.predict(x)})
    (labels,) = onnx.load_from_string(content).metadata_props
    assert json.loads(labels.value) == ["fire", "ice"]


@pytest.mark.parametrize("classes", [[3, 7], ["a", "b", "c"]])
def test_a_logistic_regression(classes):
    x = 1000 + normal(60, 4)
    labels = np.array(classes)[np.argmax(x[:, : len(classes)] + normal(60, len(classes)), 1)]
    model = kpcore.LogisticRegression(device="cpu").fit(x, labels)
    content = exported(model)
    assert_same(by_runtime(content, {"x": x}), {"probabilities": model.predict_proba(x)})
    assert json.loads(onnx.load_from_string(content).metadata_props[0].value) == classes


def test_a_policy_has_the_ports_of_godot_rl_agents():
    actions = {"move": rl.Continuous(2), "spell": rl.Discrete(5)}
    policy, x = rl.Policy({"rays": 6, "speed": 2}, actions, device="cpu"), normal(40, 8)
    content = exported(policy)
    found = by_runtime(content, {"obs": x, "state_ins": np.zeros(1, np.float32)})
    assert list(found) == ["output", "state_outs"]
    assert_close(found["output"], policy.predict(x))
    assert_close(loaded(content).predict(x), policy.predict(x))
    facts = {item.key: item.value for item in onnx.load_from_string(content).metadata_props}
    assert list(json.loads(facts["actions"])) == ["move", "spell"]


@pytest.mark.parametrize("name", ["flyby.onnx", "mnist-12.onnx", "mnist_conv_fp16.onnx"])
def test_an_imported_model_after_fine_tuning(name):
    model = kpcore.onnx.load(shared(name), "cpu")
    x = normal(8, *model.input_shape)
    nn.Trainer(model, "mse", normalize=True).fit(x, normal(8, *model.output_shape), 2)
    inputs = {port.name: np.zeros(1, port.dtype) for port in model.inputs}
    inputs[model.inputs[0].name] = x[:1].astype(model.inputs[0].dtype)
    found = by_runtime(exported(reopened(model)), inputs)
    assert_same(found, model.run(inputs), 3e-3 if "fp16" in name else 2e-5)


@pytest.mark.parametrize("flag", [True, False])
def test_branches_and_fillings_are_written_back(flag):
    proto = model_of("""(bool flag, float[n] x) => (float[n] y, float[n] z) {
        size = Shape(x)
        twos = ConstantOfShape<value = float[1] {2}>(size)
        y = If(flag) <then_branch = a () => (float[n] t) { t = Mul(x, twos) },
                      else_branch = b () => (float[n] t) { t = Neg(x) }>
        z = If(flag) <then_branch = a () => (float[n] t) { t = Exp(y) },
                      else_branch = b () => (float[n] t) { t = Identity(twos) }>
    }""")
    inputs = {"flag": np.array(flag), "x": normal(3)}
    assert_same(by_runtime(exported(loaded(proto)), inputs), by_runtime(proto, inputs))


def test_what_cannot_be_exported_leaves_the_old_file(tmp_path):
    path, model = tmp_path / "model.onnx", nn.mlp([2, 2])
    path.write_bytes(b"old")
    for error, message, given, names in [
        (InputError, "give a network", "text", {}),
        (NotFittedError, "fit", kpcore.LogisticRegression(), {}),
        (InputError, "not empty", model, {"input_name": ""}),
        (InputError, "'a' is given twice", model, {"input_name": "a", "output_name": "a"}),
        (InputError, "given twice", model, {"input_name": "linear_1.bias"}),
        (InputError, "its own names", loaded(exported(model)), {"input_name": "a"}),
    ]:
        with pytest.raises(error, match=message):
            kpcore.onnx.export(given, path, **names)
    assert path.read_bytes() == b"old"
    with pytest.raises(MissingFileError):
        kpcore.onnx.export(model, tmp_path / "none" / "model.onnx")
