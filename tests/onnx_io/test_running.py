"""Batches, dummies, integers, and what is left to numpy."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx_kit import (
    assert_matches,
    assert_same,
    by_runtime,
    first_output,
    loaded,
    model_of,
    normal,
    shared,
)
from support import fail_vulkan, reopened

import kpcore
from kpcore import cli, nn
from kpcore.errors import DeviceError, InputError
from kpcore.runtime import padded, passes

POLICIES = ["flyby.onnx", "lander.onnx", "multi_agent_player.onnx"]


def policy(state="state_ins"):
    text = f"""(float[n, 4] obs, float[n] {state}) => (float[n] state_outs, float[n, 3] output) {{
        state_outs = Identity({state})
        scores = Gemm<transB = 1>(obs, weight, bias)
        output = Tanh(scores)
    }}"""
    return model_of(text, weight=normal(3, 4), bias=normal(3))


def inspected(model, tmp_path, capsys):
    model.save(tmp_path / "model.kpmodel")
    assert cli.main(["inspect", str(tmp_path / "model.kpmodel")]) == 0
    return " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("name", [*POLICIES, "mnist-12.onnx", "mnist_conv_fp16.onnx"])
def test_other_peoples_models(name, device):
    path, tolerance = shared(name), 2e-3 if "fp16" in name else 2e-5
    model = reopened(kpcore.onnx.load(path), device)
    for rows in (1, 1000) if name in POLICIES else (1,):
        shapes = {p: [rows if isinstance(n, str) else n for n in p.shape] for p in model.inputs}
        inputs = {port.name: normal(*shape).astype(port.dtype) for port, shape in shapes.items()}
        assert_matches(path.read_bytes(), inputs, device, tolerance, model)
    # predict takes any number of rows, even where the file fixes the batch at one.
    first, x = model.inputs[0].name, normal(3, *model.input_shape).astype(model.inputs[0].dtype)
    each = [model.run({first: row[None]})[model.outputs[0].name][0] for row in x]
    np.testing.assert_allclose(model.predict(x), each, atol=tolerance * 10)


def test_a_policy_lowers_to_plain_layers():
    y = first_output(kpcore.onnx.load(shared("lander.onnx")), 64)
    chain = []
    while y.inputs:
        chain, y = [(y.op, len(y.shape)), *chain], y.inputs[0]
    assert chain == ([("matmul", 2), ("add", 2), ("tanh", 2)] * 3)[:-1]


@pytest.mark.parametrize("state", ["state_ins", "state_ins_orig"])
def test_a_dummy_state_may_be_left_out_whatever_its_name(state, device):
    model, x = loaded(policy(state), device), normal(5, 4)
    assert model.inputs == (("obs", np.float32, ("n", 4)), (state, np.float32, ("n",)))
    expected = by_runtime(policy(state), {"obs": x, state: np.zeros(5, np.float32)})
    assert_same(model.run({"obs": x.tolist()}), expected)
    assert_same({"output": model.predict(x)}, {"output": expected["output"]})
    given = np.float32([7])
    returned = model.run({"obs": x, state: given})["state_outs"]
    assert returned.tolist() == [7]
    assert not np.shares_memory(returned, given)


def test_a_batch_that_changes_each_frame_meets_few_plans(device, compilations):
    model, x = loaded(policy(), device), normal(64, 4)
    expected = by_runtime(policy(), {"obs": x, "state_ins": x[:, 0].copy()})["output"]
    for rows in [*range(64, 16, -1), *range(17, 64), 0]:
        found = model.run({"obs": x[:rows]})["output"]
        np.testing.assert_allclose(found, expected[:rows], atol=1e-5)
    assert len(compilations) == (2 if device == "vulkan" else 0)


def test_a_large_batch_runs_in_passes(device, compilations, monkeypatch):
    for module in (passes, padded):
        monkeypatch.setattr(module, "WIDEST_FLOATS", 64)
    assert_matches(policy(), {"obs": normal(999, 4), "state_ins": normal(999)}, device)
    assert [outputs[0].shape for outputs in compilations] == [(16, 3)] * (device == "vulkan")


ACROSS_ROWS = {
    "softmax": "y = Softmax<axis = 0>(x)",
    "mean": "m = ReduceMean<axes = [0]>(x) y = Sub(x, m)",
    "count": "s = Size(x) f = Cast<to = 1>(s) y = Div(x, f)",
    "products": "t = Transpose(x) g = MatMul(t, x) y = MatMul(x, g)",
    "reversal": "y = Slice(x, last, far, zero, last)",
    "running": "y = CumSum(x, zero)",
    "scramble": "s = Shape(x) t = Transpose(x) r = Reshape(t, s) y = Neg(r)",
    "first five": "s = Slice(x, zero, five, zero) y = Neg(s)",
    "doubled": "y = Concat<axis = 0>(x, x)",
}


@pytest.mark.parametrize("kind", ACROSS_ROWS)
def test_rows_that_affect_each_other_never_see_the_padding(kind, device):
    numbers = {"last": [-1], "far": [-999], "zero": [0], "five": [5]}
    proto = model_of(f"(float[n, 2] x) => (float[m, 2] y) {{ {ACROSS_ROWS[kind]} }}", **numbers)
    model = loaded(proto, device, max_lengths={"n": 16})
    for rows in (11, 3, 5, 6):
        x = normal(rows, 2)
        assert_matches(proto, {"x": x}, device, model=model)
        np.testing.assert_array_equal(model.predict(x), model.run({"x": x})["y"])
    with pytest.raises(InputError, match="affect each other"):
        model.output_shape  # noqa: B018


def test_a_model_with_constants_trains_before_it_has_ever_run():
    text = "(float[n, 2] x) => (float[n, 2] y) { a = Mul(x, gain) y = Clip(a, low) }"
    model = loaded(model_of(text, gain=np.float32([1, 1]), low=np.float32(-9)))
    nn.Trainer(model, "mse", nn.SGD(0.5)).fit(x := normal(50, 2), 2 * x, 30)
    np.testing.assert_allclose(model.get_weights()["gain"], 2, atol=0.01)


def test_an_input_without_rows_may_change_at_each_call(device, compilations):
    proto = model_of("(float[n, 2] x, float heat) => (float[n, 2] y) { y = Div(x, heat) }")
    model = loaded(proto, device)
    for heat in (1, 2, 3):
        assert_matches(proto, {"x": normal(7, 2), "heat": np.array(heat, "f")}, device, model=model)
    assert len(compilations) == (device == "vulkan")


def test_an_input_that_decides_shapes_gets_a_plan_for_each_value(device, compilations):
    proto = model_of(
        "(float[6] x, int64[2] to) => (float[a, b] y) { r = Reshape(x, to) y = Exp(r) }"
    )
    model, shape = loaded(proto, device), np.zeros(2, np.int64)
    for shape[:] in ([2, 3], [6, 1], [2, 3]):
        assert_matches(proto, {"x": normal(6), "to": shape}, device, model=model)
    assert len(compilations) == (2 if device == "vulkan" else 0)


@pytest.mark.parametrize(
    ("kind", "op", "small", "large"),
    [
        ("int64", "Max", 5, 2**24 + 1),
        ("int64", "Mul", 4095, 4097),
        ("int32", "Add", 2**23 - 1, 2**23 + 1),
        ("uint8", "Add", 127, 128),
        ("int32", "MatMul", 1000, 3001),
    ],
)
def test_integers_that_float32_cannot_carry_are_done_in_numpy(kind, op, small, large, device):
    text = f"({kind}[n, 2, 2] x) => ({kind}[n, 2, 2] y) {{ y = {op}(x, x) }}"
    model, function = (
        loaded(model_of(text), device),
        getattr(np, {"Max": "maximum", "Mul": "multiply"}.get(op, op.lower())),
    )
    for rows, number in ((7, small), (7, large), (5, small)):
        x = np.ones((rows, 2, 2), kind)
        x[-1] = number
        assert_same(model.run({"x": x}), {"y": function(x, x)})
        assert ("an integer overflowed" in model.device_reason_) == (number == large)
        assert model.device_.startswith(device if number == small else "cpu")


def test_an_index_out_of_range_is_an_error_and_spoils_nothing(device):
    proto = model_of("(int64[n] x) => (float[n, 2] y) { y = Gather(table, x) }", table=normal(5, 2))
    model = loaded(proto, device)
    for call in (lambda x: model.run({"x": x}), model.predict):
        with pytest.raises(InputError, match="Index 5 is outside an axis of length 5"):
            call([0, 1, 2, 5])
    assert_matches(proto, {"x": np.array([4, -5, 0])}, device, model=model)


def test_what_falls_to_numpy_is_exact_and_is_listed(device, tmp_path, capsys):
    proto = model_of(
        """(float[n, 3] x) => (double[n, 3] fine, int64[2, k] places, float[n, 3] y) {
        y = Relu(x)
        wide = Cast<to = 11>(y)
        fine = Add(wide, tiny)
        places = NonZero(y)
    }""",
        tiny=np.float64(1e-12),
    )
    model, inputs = loaded(proto, device), {"x": normal(5, 3)}
    assert_matches(proto, inputs, device, 1e-15, model)
    text = inspected(model, tmp_path, capsys)
    assert "In numpy: Cast node 'wide', because it computes in float64 Add node 'fine'" in text
    assert "NonZero node 'places', because the shape of its result depends on the data" in text
    assert "Relu node" not in text
    assert "network/map" in text


def test_a_stochastic_policy_draws_afresh_in_each_call(device):
    text = """(float[n, 2] x) => (float[n, 2] move, int32[n, 1] spell, float[900] free) {
        logits = Log(x)
        noise = RandomNormalLike<scale = 0.5>(logits)
        move = Add(x, noise)
        spell = Multinomial(logits)
        free = RandomNormal<shape = [900], mean = 3.0>()
    }"""
    model, x = loaded(model_of(text), device), np.tile(np.float32([1, 4]), (9000, 1))
    first, second = model.run({"x": x}), model.run({"x": x})
    assert all((first[name] != second[name]).any() for name in first)
    # Each bound is ten standard errors or more.
    assert first["move"].mean(0) == pytest.approx([1, 4], abs=0.06)
    assert first["move"].std(0) == pytest.approx(0.5, abs=0.05)
    assert first["spell"].mean() == pytest.approx(0.8, abs=0.05)
    assert first["free"].mean() == pytest.approx(3, abs=0.4)


def test_coins_and_uniform_draws():
    text = """(float[n, 3] x) => (bool[n, 3] coins, float[n, 3] like, float[9000] free) {
        coins = Bernoulli<dtype = 9>(x)
        like = RandomUniformLike<low = -1.0>(x)
        free = RandomUniform<shape = [9000], low = 2.0, high = 3.0>()
    }"""
    found = loaded(model_of(text)).run({"x": np.tile(np.float32([0, 0.2, 1]), (9000, 1))})
    never, sometimes, always = found["coins"].mean(0)
    assert (never, sometimes, always) == (0, pytest.approx(0.2, abs=0.05), 1)
    assert np.quantile(found["like"], [0, 0.5, 1]) == pytest.approx([-1, 0, 1], abs=0.06)
    assert np.quantile(found["free"], [0, 0.5, 1]) == pytest.approx([2, 2.5, 3], abs=0.06)


def test_a_float64_input_that_is_cast_at_once_stays_on_the_device(device):
    text = "(double[n, 3] x) => (float[n, 3] y) { narrow = Cast<to = 1>(x) y = Exp(narrow) }"
    assert_matches(model_of(text), {"x": np.float64(normal(5, 3))}, device)


def test_a_branch_that_depends_on_the_data(device):
    proto = model_of(
        """(float[n, 2] x) => (float[n, 2] y) {
        total = ReduceSum<keepdims = 0>(x)
        up = Greater(total, zero)
        y = If(up) <then_branch = a () => (float[n, 2] t) { t = Exp(x) },
                    else_branch = b () => (float[n, 2] t) { t = Neg(x) }>
    }""",
        zero=np.float32(0),
    )
    model = loaded(proto, device)
    for sign in (1, -1):
        assert_matches(proto, {"x": sign * np.abs(normal(3, 2))}, device, model=model)


def test_inspect_opens_an_onnx_file(tmp_path, capsys):
    (tmp_path / "policy.onnx").write_bytes(policy().SerializeToString())
    assert cli.main(["inspect", str(tmp_path / "policy.onnx")]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "takes obs: float32 (n, 4) takes state_ins: float32 (n), which is optional" in text
    assert "15 parameters In numpy: nothing Plan for obs (64, 4)" in text


def test_fine_tuning_learns_and_reaches_run(device, tmp_path):
    model, x = loaded(policy(), device), normal(200, 4)
    targets = np.tanh(x @ normal(4, 3, seed=5) * 0.5)
    assert np.abs(model.run({"obs": x})["output"] - targets).mean() > 0.3
    bias = model.get_weights()["bias"]
    trainer = nn.Trainer(model, "mse", nn.Adam(0.05), 50, normalize=True).fit(x, targets, 40)
    assert np.abs(model.run({"obs": x})["output"] - targets).mean() < 0.02
    assert not np.array_equal(model.get_weights()["bias"], bias)
    trainer.save_checkpoint(tmp_path / "half")
    resumed = nn.Trainer.resume(tmp_path / "half", device).fit(x, targets).model
    assert_same(resumed.run({"obs": x}), trainer.fit(x, targets).model.run({"obs": x}), 0)


def test_a_layer_of_someone_elses_model_can_be_frozen():
    model = kpcore.onnx.load(shared("mnist-12.onnx"), "cpu")
    before, x = model.get_weights(), normal(16, 1, 28, 28)
    nn.Trainer(model, "cross_entropy", frozen=["conv_1"]).fit(x, np.arange(16) % 10)
    same = [name for name, data in model.get_weights().items() if (data == before[name]).all()]
    assert same == ["conv_1.weight"]


def test_statistics_and_settings_are_not_trained():
    text = """(float[n, 2, 3, 3] x) => (float[n, 2, 6, 6] y) {
        normed = BatchNormalization(x, gain, shift, mean, variance)
        larger = Resize(normed, "", scales)
        y = Mul(larger, half)
    }"""
    vectors = {name: 1 + np.abs(normal(2)) for name in ("gain", "shift", "mean", "variance")}
    proto = model_of(text, **vectors, scales=np.float32([1, 1, 2, 2]), half=np.float32([0.5]))
    assert list(loaded(proto).get_weights()) == ["gain", "shift"]


def test_threads_copies_and_pickles(device):
    model, x = loaded(policy(), device), normal(40, 4)
    expected = model.run({"obs": x})["output"]
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(lambda top: model.run({"obs": x[top:]})["output"], range(23)))
    for top, part in enumerate(parts):
        np.testing.assert_allclose(part, expected[top:], atol=1e-6)
    twins = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    model.set_weights({"bias": [9, 9, 9]})
    assert not np.allclose(model.run({"obs": x})["output"], expected)
    for twin in twins:
        np.testing.assert_array_equal(twin.run({"obs": x})["output"], expected)


def test_it_works_again_after_the_device_fails(monkeypatch):
    model, inputs = loaded(policy(), "vulkan"), {"obs": normal(5, 4), "state_ins": normal(5)}
    model.run(inputs)
    with monkeypatch.context() as patch:
        fail_vulkan(patch, "vkQueueSubmit", "VK_ERROR_OUT_OF_DEVICE_MEMORY")
        with pytest.raises(DeviceError):
            model.run(inputs)
    assert_matches(policy(), inputs, "vulkan", model=model)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"ob": normal(1, 4)}, r"no input 'ob'. The model takes obs: float32 \(n, 4\); state_ins"),
        ({"state_ins": [0]}, "'obs' is missing"),
        (normal(1, 4), "give a dict"),
        ({"obs": normal(4)}, r"shape \(4,\), but .* \(n, 4\).* needs the batch axis"),
        ({"obs": normal(2, 5)}, r"shape \(2, 5\), but"),
        ({"obs": [[1, 2, 3, 4], [1]]}, "ragged"),
        ({"obs": [["a"] * 4]}, "real numbers"),
        ({"obs": [[1e300] * 4]}, "1e\\+300, which its type, float32, cannot"),
    ],
)
def test_a_misnamed_or_misshapen_input(inputs, message):
    model = loaded(policy())
    model.run({"obs": normal(1, 4)})
    with pytest.raises(InputError, match=message):
        model.run(inputs)


def test_inputs_that_do_not_fit_each_other_or_their_type():
    text = "(float[n] a, int32[n] b) => (float[n] y) { c = Cast<to = 1>(b) y = Add(a, c) }"
    model = loaded(model_of(text))
    assert model.run({"a": [1], "b": [2.0]})["y"].tolist() == [3]
    with pytest.raises(InputError, match=r"Add node 'y' is given shapes \(3,\), \(4,\)"):
        model.run({"a": [1] * 3, "b": [1] * 4})
    with pytest.raises(InputError, match=r"holds 2\.5"):
        model.run({"a": [1], "b": [2.5]})
    with pytest.raises(InputError, match=r"\['a', 'b'\]. Give them by name"):
        model.predict([1])
