"""Free lengths, their bounds, and state that is carried between calls."""

import copy

import numpy as np
import pytest
from onnx_kit import assert_matches, assert_same, by_runtime, loaded, model_of, normal
from sequence_models import CACHE, COUNTER, attention, recurrent_policy
from support import reopened

from kpcore.errors import InputError
from kpcore.nn import stage

BOUNDS = {"past": 32, "new": 32, "total": 32}


def step(past, new, rows=1):
    ids = np.random.default_rng([past, new]).integers(0, 20, (rows, new))
    mask = np.ones((rows, past + new), np.float32)
    return {"ids": ids, "mask": mask, "past_keys": normal(rows, past, 8)}


@pytest.fixture
def lowerings(monkeypatch):
    """The shapes of each call for which a model was lowered again."""
    seen, real = [], stage.form_for
    monkeypatch.setattr(stage, "form_for", lambda *given: seen.append(given[2]) or real(*given))
    return seen


def test_a_new_length_compiles_nothing(device, compilations, lowerings):
    model = loaded(attention(), device, max_lengths=BOUNDS)
    assert_matches(attention(), step(3, 2), device, model=model)
    count = len(compilations)
    for past, new in [(2, 2), (9, 7), (16, 3), (2, 30), (13, 4)]:
        assert_matches(attention(), step(past, new), device, model=model)
    assert (len(compilations), lowerings) == (count, [])


def test_related_lengths_in_a_batch_and_with_no_past(device):
    model = loaded(attention(), device, max_lengths=dict.fromkeys(BOUNDS, 16))
    for past, new, rows in [(4, 3, 3), (0, 5, 1), (7, 1, 1)]:
        assert_matches(attention(), step(past, new, rows), device, model=model)
    with pytest.raises(InputError, match=r"is given shapes .*\(1, 1, 9\)"):
        model.run(step(4, 3) | {"mask": np.ones((1, 9))})


@pytest.mark.parametrize(
    "node",
    [
        *(f'y = Pad<mode = "{mode}">(x, pads)' for mode in ("reflect", "edge", "wrap")),
        "y, indices = MaxPool<kernel_shape = [2]>(x)",
    ],
)
def test_an_operator_that_leaves_the_batch_alone_keeps_the_rows_apart(node):
    text = f"(float[n, 2, 5] x) => (float[n, 2, width] y) {{ {node} }}"
    proto, x = model_of(text, pads=[0, 0, 1] * 2), normal(3, 2, 5)
    model = loaded(proto)
    assert model.input_shape == (2, 5)
    np.testing.assert_array_equal(model.predict(x), by_runtime(proto, {"x": x})["y"])


def test_a_length_beyond_its_bound():
    model = reopened(loaded(attention(), max_lengths={"new": 8}))
    with pytest.raises(InputError, match="'ids' has new = 9, beyond its bound of 8"):
        model.run(step(2, 9))
    with pytest.raises(InputError, match=r"past \+ new must be at most 40, .* new = 3, past = 38"):
        model.run(step(38, 3))
    assert_matches(attention(), step(32, 8), "cpu", model=model)


def test_a_length_beyond_the_default_bound_gets_a_plan(device):
    proto = model_of("(float[n] x) => (float[n] y) { y = Softmax(x) }")
    assert_matches(proto, {"x": normal(700)}, device)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        (
            {"length": 8},
            r"'length', but the free axes are \['rows', 'new', 'total', 'past'\]",
        ),
        ({"new": 0}, "whole number from 1"),
        ({"new": 2.5}, "whole number from 1"),
        ({"new": 2**30}, "beyond the limit"),
        (64, "give a dict"),
    ],
)
def test_bad_bounds(bounds, message):
    with pytest.raises(InputError, match=message):
        loaded(attention(), max_lengths=bounds)


def test_pictures_of_any_size(device, compilations):
    text = """(float[1, 2, h, w] x) => (float[1, 2, a, b] y) {
        small = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, filters)
        normed = InstanceNormalization(small, gain, gain)
        y = ConvTranspose<strides = [2, 2]>(normed, filters)
    }"""
    proto = model_of(text, filters=normal(2, 2, 3, 3), gain=normal(2))
    model = loaded(proto, device, max_lengths={"h": 16, "w": 16})
    for size in [(9, 12), (16, 5), (7, 7), (3, 15)]:
        assert_matches(proto, {"x": normal(1, 2, *size)}, device, model=model)
    # The first size has a plan of its own, and the others share one.
    assert len(compilations) == (2 if device == "vulkan" else 0)


def test_a_cache_that_is_carried_gives_what_a_passed_one_does(device):
    model, past = loaded(attention(), device, max_lengths=BOUNDS), np.zeros((1, 0, 8), np.float32)
    model.carry = CACHE
    for new in (5, 1, 1, 8, 1, 1, 6):
        inputs = step(past.shape[1], new) | {"past_keys": past}
        expected = by_runtime(attention(), inputs)
        past = expected.pop("keys")
        del inputs["past_keys"]
        if new == 8:
            with pytest.raises(InputError, match="Index 20 is outside"):
                model.run(inputs | {"ids": np.full((1, 8), 20)})
        assert_same(model.run(inputs), expected)
        assert (model._runner._state.holder is not None) == (device == "vulkan")
    with pytest.raises(InputError, match="'mask' has total = 33, beyond its bound of 32"):
        model.run({"ids": np.ones((1, 10)), "mask": np.ones((1, 33))})


def test_a_state_cannot_grow_beyond_its_bound(device):
    text = """(float[1, new] x, float[1, past] before) => (float[1, 1] y, float[1, total] after) {
        after = Concat<axis = 1>(before, x)
        y = ReduceSum(after)
    }"""
    model = loaded(model_of(text), device, max_lengths={"past": 4, "new": 4})
    model.carry = {"after": "before"}
    assert model.run({"x": [[1, 2, 3]]})["y"] == 6
    with pytest.raises(InputError, match="would grow to past = 5, beyond its bound of 4"):
        model.run({"x": [[10, 20]]})
    assert model.run({"x": [[10]]})["y"] == 16
    with pytest.raises(InputError, match="would grow to past = 5"):
        model.run({"x": [[10]], "before": np.ones((1, 4))})


def test_a_state_starts_at_zero_and_can_be_set_and_reset(device):
    model, x = loaded(model_of(COUNTER), device), np.float32([[1], [2], [3]])
    model.carry = {"after": "before"}
    assert [model.run({"x": x})["y"][2, 0] for _ in range(3)] == [-3, -6, -9]
    assert model.predict(x)[0, 0] == -4
    assert copy.deepcopy(model).run({"x": x})["y"][0, 0] == -1
    assert model.run({"x": x, "before": 10 * x})["y"][0, 0] == -11
    with pytest.raises(InputError, match=r"n = 2, but the state 'before' has 3 .* reset_state"):
        model.run({"x": x[:2]})
    assert model.run({"x": x})["y"][0, 0] == -12
    model.reset_state()
    assert model.run({"x": x[:2]})["y"].tolist() == [[-1], [-2]]
    model.carry = {}
    assert list(model.run({"x": x, "before": x})) == ["y", "after"]


def test_a_recurrent_policy_carries_a_whole_batch(device):
    model, memory = loaded(recurrent_policy(), device), np.zeros((1, 5, 4), np.float32)
    model.carry = {"memory_out": "memory_in"}
    for seed in range(3):
        obs = normal(5, 3, seed=seed)
        expected = by_runtime(recurrent_policy(), {"obs": obs, "memory_in": memory})
        memory = expected.pop("memory_out")
        assert_same(model.run({"obs": obs}), expected)


@pytest.mark.parametrize(
    ("carry", "message"),
    [
        ({"past_keys": "keys"}, r"outputs are \['y', 'keys'\]"),
        ({"keys": "ids"}, "cannot feed the input ids"),
        ({"keys": "past_keys", "y": "past_keys"}, "from several outputs"),
        (["keys"], "give a dict"),
    ],
)
def test_a_bad_carry(carry, message):
    with pytest.raises(InputError, match=message):
        loaded(attention()).carry = carry


def test_work_goes_back_to_the_device_after_numpy_has_settled_a_shape(device, compilations):
    text = """(float[n] x) => (float[m, 3] y) {
        places = NonZero(x)
        turned = Transpose(places)
        column = Cast<to = 1>(turned)
        wide = MatMul(column, weight)
        y = Softmax<axis = 0>(wide)
    }"""
    proto, counts = model_of(text, weight=normal(1, 3) / 9), []
    model = loaded(proto, device)
    for kept in (5, 9, 20):
        assert_matches(proto, {"x": np.float32(np.arange(20) < kept)}, device, model=model)
        counts.append(len(compilations))
    assert len(set(counts)) == 1
    if device == "vulkan":
        assert "NonZero node 'places' runs in numpy, because the shape" in model.device_reason_


def test_draws_are_made_on_the_device():
    text = """(float[1, n] x) => (float[1, n] y) {
        noise = RandomNormalLike(x)
        y = Add(x, noise)
    }"""
    model = loaded(model_of(text), "vulkan", max_lengths={"n": 9000})
    y = model.run({"x": np.zeros((1, 8000))})["y"]
    assert (y.mean(), y.std()) == pytest.approx((0, 1), abs=0.12)
    assert model.device_.startswith("vulkan")
    assert "numpy" not in model.device_reason_
