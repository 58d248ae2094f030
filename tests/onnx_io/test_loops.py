"""Loop and Scan, and the opsets before 9."""

import numpy as np
import onnx
import pytest
from onnx_kit import (
    assert_matches,
    assert_same,
    by_runtime,
    exported,
    first_output,
    loaded,
    model_of,
    normal,
)
from support import FIXTURES, reopened

import kpcore
from kpcore import nn
from kpcore.errors import InputError, ModelFileError

RECURRENT = """(float[n, 5, 3] x, float[n, 3] h) => (float[n, 3] last, float[n, 3, 5] all) {
    last, all = Scan(h, x) <
        num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
        scan_output_axes = [-1], scan_output_directions = [1],
        body = turn (state, item) => (next, shown) <float[3] b = {1, 0, -1}> {
            p = MatMul(state, w) s = Sum(p, item, b) next = Tanh(s) shown = Neg(next)
        }>
}"""
NESTED = """(float[n, 3] x) => (float[n, 3] y) <int64 three = {3}, bool go = {1}> {
    y = Loop(three, go, x) <body = outer (int64 i, bool c, float[n, 3] v) => (bool d, u) {
        d = Identity(c)
        one = Constant<value = int64 {1}>()
        is_second = Equal(i, one)
        start = If(is_second) <
            then_branch = a () => (float[n, 3] r) { r = MatMul(v, w) },
            else_branch = b () => (float[n, 3] r) { r = Sin(v) }>
        u = Loop(i, "", start) <body = inner (int64 j, bool e, float[n, 3] t) => (bool f, s) {
            f = Identity(e) s = Add(t, x)
        }>
    }>
}"""
DOUBLING = """(float[1] x) => (float[1] y, int64 turns, float picked)
    <int64 zero = {0}, int64 one = {1}, float nothing = {0}, float top = {50}> {
    go = Less(x, top)
    y, turns, picked = Loop(most, go, x, zero, nothing) <
        body = b (int64 i, bool[1] c, v, k, p) => (bool[1] d, u, m, q) {
            u = Add(v, v) d = Less(u, top) m = Add(k, one)
            whole = Cast<to = 7>(v) index = Squeeze(whole) q = Gather(table, index)
        }>
}"""
GROWING = """(float[1] x) => (float[k, 1] all) <float top = {50}> {
    go = Less(x, top)
    y, all = Loop("", go, x) <body = b (int64 i, bool[1] c, v) => (bool[1] d, u, float[1] s) {
        u = Add(v, v) d = Less(u, top) s = Identity(v)
    }>
}"""


@pytest.mark.parametrize("text", [RECURRENT, NESTED], ids=["scan", "nested"])
def test_a_known_number_of_turns_runs_on_the_device_and_survives_both_files(text, slow_device):
    proto = model_of(text, w=normal(3, 3))
    inputs = {"x": normal(6, 5, 3), "h": normal(6, 3)} if text is RECURRENT else {"x": normal(6, 3)}
    model = assert_matches(proto, inputs, slow_device, model=reopened(loaded(proto), slow_device))
    assert first_output(model, 4).shape == (4, 3)  # Only what needs no numpy can be baked.
    again = exported(model)
    assert_same(by_runtime(again, inputs), by_runtime(proto, inputs))
    assert_matches(proto, inputs, "cpu", model=loaded(again))


def test_weights_in_a_loop_are_trained_but_settings_are_not():
    model = loaded(model_of(NESTED, w=normal(3, 3)))
    trainer = nn.Trainer(model, "mse", nn.Adam(0.05), device="cpu")
    trainer.fit(normal(64, 3), normal(64, 3) * 2, epochs=5)
    assert trainer.loss_history_[-1] < trainer.loss_history_[0]
    text = """(float[1, 1, 2, 2] x) => (float[1, 1, 8, 8] y) <int64 two = {2}> {
        y = Loop(two, "", x) <body = b (i, c, v) => (c, u) { u = Resize(v, "", scales) }>
    }"""
    assert loaded(model_of(text, scales=np.float32([1, 1, 2, 2]))).get_weights() == {}


def test_a_condition_on_the_data_is_masked_if_the_turns_are_few(slow_device):
    """After the end, the index would be beyond the table."""
    proto = model_of(DOUBLING, most=np.int64(5), table=normal(50))
    model = loaded(proto, slow_device)
    for start in (60, 30, 7, 0):
        assert_matches(proto, {"x": np.float32([start])}, slow_device, model=model)
        assert "overflowed" not in model.device_reason_
    assert first_output(model, 1).shape == (1,)
    with pytest.raises(InputError, match="Index -80 is outside"):
        model.run({"x": [-10]})


@pytest.mark.parametrize("start", [60, 30, 0.001])
def test_other_loops_end_when_the_data_say(start):
    endless = model_of(DOUBLING, most=np.int64(2**63 - 1), table=normal(50))
    for proto in (endless, model_of(GROWING)):
        inputs = {"x": np.float32([start])}
        model = assert_matches(proto, inputs, "cpu")
        with pytest.raises(InputError, match="the data decide how many turns"):
            first_output(model)


def test_a_loop_that_never_ends_is_stopped(monkeypatch):
    monkeypatch.setattr("kpcore.onnx.operators.loops.MOST_NODES", 100)
    monkeypatch.setattr("kpcore.onnx.operators.loops.MOST_NODES_RUN", 1000)
    nested = """(float[1] x) => (float[1] y) <int64 n = {40}> {
        y = Loop(n, "", x) <body = a (i, c, v) => (c, u) {
            u = Loop(n, "", v) <body = b (j, e, t) => (e, t) {}>
        }>
    }"""
    for text in (GROWING, nested):
        with pytest.raises(InputError, match=r"limit of 1,000 nodes\. Check that it ends"):
            loaded(model_of(text)).run({"x": [0]})


def loop_and_tree():
    """What loops-and-trees-v1.kpmodel was made from."""
    text = """(float[n, 2] x) => (float[n, 2] y)
        <int64 three = {3}, float[2, 2] w = {1, 1, 0, 2}> {
        z = Loop(three, "", x) <body = b (int64 i, bool c, v) => (d, u) {
            d = Identity(c) u = MatMul(v, w)
        }>
        leaf = ai.onnx.ml.TreeEnsembleRegressor<
            n_targets = 1, nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2],
            nodes_modes = ["BRANCH_LT", "LEAF", "LEAF"], nodes_featureids = [1, 0, 0],
            nodes_values = [7.0, 0.0, 0.0], nodes_truenodeids = [1, 0, 0],
            nodes_falsenodeids = [2, 0, 0], target_treeids = [0, 0], target_nodeids = [1, 2],
            target_ids = [0, 0], target_weights = [100.0, 200.0]>(z)
        y = Add(z, leaf)
    }"""
    proto = model_of(text)
    proto.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 1))
    return proto


def test_a_version_1_file_with_a_body_and_tables_runs():
    model = kpcore.load(FIXTURES / "loops-and-trees-v1.kpmodel", "cpu")
    x = np.float32([[1, 0], [2, -1]])
    assert model.predict(x).tolist() == [[201, 207], [102, 106]]
    assert_matches(loop_and_tree(), {"x": x}, "cpu", model=model)


def within(depth):
    inner = "u = Neg(v)"
    for _ in range(depth):
        inner = f'u = Loop(n, "", v) <body = b (i, c, v) => (c, u) {{ {inner} }}>'
    return inner


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (within(9), "9 loops within each other"),
        ('u = Loop(n, "", v)', "lacks its body"),
        ('u = Loop<body = 3>(n, "", v)', "lacks its body"),
        ('u = Loop(n, "", v) <body = b (i, c) => (c) {}>', "one input for each"),
        ('u = Loop(n, "", v) <body = b (i, c, t) => (c) {}>', "does not give back"),
        ('u = Loop(n, "", v) <body = b (i, c, t) => (c, gone) {}>', "'gone', which nothing gives"),
        ('u = Loop(n, "", v) <body = b (i, c, t) => (c, s) { s = Neg(u) }>', "cycle"),
        ("u = Scan(v, w) <num_scan_inputs = 2, body = b (s, t) => (s) {}>", "equally long"),
    ],
)
def test_an_unsound_loop_is_refused(nodes, message):
    text = f"(float[2] v) => (float[2] u) {{ {nodes} }}"
    with pytest.raises(ModelFileError, match=message):
        loaded(model_of(text, n=np.int64(1), w=normal(3)))


@pytest.mark.parametrize("opset", [7, 8])
def test_an_old_opset_is_read_and_written_as_a_newer(opset):
    text = """(float[n, 2, 3, 3] x, float[2] s, float[2] v) => (float[n, 72] y) {
        a = BatchNormalization<spatial = 1>(x, s, s, s, v)
        b = Upsample<scales = [1.0, 1.0, 2.0, 2.0], mode = "linear">(a)
        y = Flatten(b)
    }"""
    proto, inputs = (
        model_of(text, opset, s=normal(2), v=np.float32([1, 2])),
        {"x": normal(2, 2, 3, 3)},
    )
    proto.ir_version = 3
    model = assert_matches(proto, inputs, "cpu")
    assert [port.name for port in model.inputs] == ["x"]
    assert_same(by_runtime(exported(model), inputs), by_runtime(proto, inputs))
    proto.graph.node[0].attribute[0].CopyFrom(onnx.helper.make_attribute("spatial", 0))
    with pytest.raises(ModelFileError, match="attribute spatial of BatchNormalization"):
        loaded(proto)


def test_the_scan_of_opset_8_takes_each_row_in_turn():
    text = """(float[3, 2] h, float[3, 4, 2] x) => (float[3, 2] y, float[3, 4, 2] z) {
        y, z = Scan("", h, x) <num_scan_inputs = 1, directions = [1],
            body = b (float[2] s, float[2] t) => (float[2] u, float[2] w) {
                u = Sub(t, s) w = Identity(u)
            }>
    }"""
    proto, inputs = model_of(text, 8), {"h": normal(3, 2), "x": normal(3, 4, 2)}
    model = assert_matches(proto, inputs, "cpu")
    assert_same(by_runtime(exported(model), inputs), by_runtime(proto, inputs))
