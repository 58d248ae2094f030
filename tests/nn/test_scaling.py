"""Rows and targets in the units that games have: the model scales them, and follows them."""

import io

import numpy as np
import onnxruntime
import pytest
from nn.kit import X, Y, finish, flat, small
from sklearn.datasets import load_digits
from support import reopened

import kpcore
from kpcore import nn
from kpcore.errors import DivergenceError, InputError

STILL = nn.SGD(1e-30)


def guards(count, seed=0, reach=2000):
    """Distance, health and whether armed, and whether to flee."""
    random = np.random.default_rng(seed)
    rows = random.random((count, 3)) * [reach, 1, 2]
    rows[:, 2] = rows[:, 2] > 1
    return rows, (rows[:, 1] < 0.5) & (rows[:, 2] == 1) & (rows[:, 0] < 1500)


def train(model, rows, targets, loss="cross_entropy", epochs=100, **options):
    options.setdefault("optimizer", nn.Adam(0.003))
    return nn.Trainer(model, loss, **options).fit(rows, targets, epochs).model


def accuracy(model, rows, labels):
    return (model.predict(rows).argmax(axis=1) == labels).mean()


def explained(model, rows, targets):
    return 1 - np.mean((model.predict(rows).reshape(targets.shape) - targets) ** 2) / targets.var()


def mlp(*sizes, device="cpu"):
    return nn.mlp(sizes, device=device)


def test_raw_features_are_learned(device):
    model = train(mlp(3, 32, 2, device=device), *guards(500))
    assert accuracy(reopened(model), *guards(500, seed=1)) > 0.97


@pytest.mark.parametrize("unit", [1e-4, 20])
def test_targets_come_back_in_their_own_units(unit, device):
    rows, _ = guards(500)
    gold = unit * (2500 + rows[:, 0])
    model = train(mlp(3, 32, 1, device=device), rows, gold, "mse")
    assert explained(reopened(model), rows, gold) > 0.99


@pytest.mark.parametrize("last", [nn.ReLU(), nn.Softplus()], ids=str)
def test_a_last_layer_that_gives_no_negatives_still_reaches_every_target(last):
    rows, _ = guards(500)
    model = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 1), last, device="cpu", seed=1)
    assert explained(train(model, rows, rows[:, 0], "mse"), rows, rows[:, 0]) > 0.98


def test_targets_beyond_a_bounded_last_layer_are_refused():
    model = nn.Sequential(nn.Linear(3, 1), nn.Sigmoid(), device="cpu")
    rows, _ = guards(50)
    with pytest.raises(InputError, match="ends in a sigmoid"):
        train(model, rows, rows[:, 0], "mse")


def test_data_near_unit_range_trains_to_the_same_bits_as_unscaled():
    auto, off = (train(small("cpu"), X, Y, "mse", 3, normalize=own) for own in ("auto", False))
    assert np.array_equal(flat(auto), flat(off))


@pytest.mark.parametrize("count", [30, 60, 150, 500, 1797])
def test_pixels_from_0_to_1_are_left_alone_though_some_are_seldom_on(count):
    images, digits = load_digits(return_X_y=True)
    model = train(mlp(64, 10), images[:count] / 16, digits[:count], epochs=1)
    assert "input.mean" not in model.get_weights()


def test_a_tiny_feature_that_is_mostly_off_is_scaled():
    is_on = np.arange(400) % 4 == 0
    rows, labels = 0.002 * is_on[:, None], is_on.astype(int)
    assert accuracy(train(mlp(1, 8, 2), rows, labels), rows, labels) == 1


def test_false_and_weights_from_elsewhere_are_left_unscaled():
    given = mlp(3, 8, 2)
    given.set_weights(mlp(3, 8, 2).get_weights())
    for model, normalize in ((mlp(3, 8, 2), False), (given, "auto")):
        train(model, *guards(50), epochs=1, normalize=normalize)
        assert "input.mean" not in model.get_weights()


@pytest.mark.parametrize("first", [1, 2])
def test_a_model_that_began_with_a_few_samples_catches_up(first):
    rows = np.array([[500, 1, 0], [500.5, 0.99, 0]])[:first]
    model = train(mlp(3, 32, 2), rows, [0, 1][:first])
    assert accuracy(train(model, *guards(500)), *guards(500, seed=1)) > 0.97


@pytest.mark.parametrize("change", [lambda v: 50 * v, lambda v: v + 1e4, lambda v: v / 100])
@pytest.mark.parametrize("unit", [1, 1000])
def test_new_statistics_leave_the_predictions_as_they_were(change, unit):
    rows, targets = unit * X, unit * Y
    model = train(small("cpu"), rows, targets, "mse")
    before, earlier = model.predict(rows), model.get_weights()
    train(model, change(rows), change(targets), "mse", 1, optimizer=STILL)
    for name in ("input.mean", "target.mean"):
        assert (model.get_weights()[name] != earlier.get(name, 0)).any()
    np.testing.assert_allclose(model.predict(rows), before, atol=0.01 * unit)


def test_what_was_learned_survives_a_feature_that_grows():
    model = train(mlp(3, 32, 2), *guards(500, reach=2000))
    near, far = guards(500, seed=1), guards(100, seed=2, reach=40_000)
    train(model, *(np.concatenate(pair) for pair in zip(near, far, strict=True)), epochs=1)
    assert accuracy(model, *near) > 0.95


@pytest.mark.parametrize("activation", ["relu", "leaky_relu", "tanh"])
def test_data_that_grow_a_little_at_a_time_are_followed_however_far(activation):
    model, random = nn.mlp([2, 32, 32, 1], activation, device="cpu"), np.random.default_rng(0)
    for doublings in range(16):
        rows = random.random((300, 2)) * [10 * 2**doublings, 1]
        targets = 3 * rows[:, :1]
        train(model, rows, targets, "mse", epochs=20)
    assert explained(model, rows, targets) > 0.98


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_data_that_slide_out_of_their_range_are_followed(activation):
    model, random = nn.mlp([1, 32, 1], activation, device="cpu"), np.random.default_rng(0)
    for minute in range(8):
        seconds = 60 * (minute + random.random((300, 1)))
        train(model, 1.8e9 + seconds, 3 * seconds, "mse", epochs=40)
        assert explained(model, 1.8e9 + seconds, 3 * seconds) > 0.95


def test_evening_the_layers_out_changes_no_prediction():
    model = train(nn.mlp([4, 16, 16, Y.shape[1]], "leaky_relu", device="cpu"), X, Y, "mse")
    before = model.predict(X)
    train(model, 100 * X, 100 * Y, "mse", 1, optimizer=STILL)
    assert np.abs(model.get_weights()["linear_1.weight"]).max() < 5
    np.testing.assert_allclose(model.predict(X), before, atol=1e-3)


@pytest.mark.slow(when=lambda device: device == "vulkan")
def test_a_run_follows_a_data_set_that_outgrows_its_first_samples(device):
    data, model = nn.Dataset(1000), mlp(3, 32, 2, device=device)
    data.add([[500, 1, 0], [501, 1, 0]], [0, 1])
    fit = nn.Trainer(model, "cross_entropy", nn.Adam(0.01)).begin_fit(
        data, epochs=400, budget_ms=0.2
    )
    while not fit.iteration:
        fit.advance()
    assert fit.iteration < 300
    data.add(*guards(500))
    fit.budget_ms = None
    finish(fit)
    assert fit.iteration == 400
    assert accuracy(model, *guards(500, seed=1)) > 0.97


@pytest.mark.parametrize("strays", [1, 150])
def test_stray_values_and_markers_spoil_nothing(strays):
    rows, labels = guards(500)
    rows[:strays, 0], labels[:strays] = 999999, False
    model = reopened(train(mlp(3, 32, 2), rows, labels))
    assert accuracy(model, *guards(500, seed=1)) > 0.96
    assert accuracy(model, rows[:strays], labels[:strays]) == 1


def test_a_stray_target_spoils_nothing():
    rows, _ = guards(500)
    spoilt = np.append(rows[:-1, 0], 1e9)
    assert explained(train(mlp(3, 32, 1), rows, spoilt, "mse"), rows, rows[:, 0]) > 0.98


def test_a_narrow_batch_does_not_fence_off_what_the_model_knows():
    model = train(mlp(3, 32, 2), *guards(500))
    rows, labels = guards(100, seed=1, reach=10)
    rows[0, 0] = 1900
    before = model.predict(guards(50)[0])
    train(model, rows, labels, epochs=1, optimizer=STILL)
    np.testing.assert_allclose(model.predict(guards(50)[0]), before, atol=0.01)


def timestamps():
    seconds = np.random.default_rng(0).uniform(0, 60, (500, 1))
    return 1.8e9 + seconds, seconds[:, 0] > 25


def test_doubles_are_centred_before_they_are_narrowed():
    rows, labels = timestamps()
    data = nn.Dataset(500)
    data.add(rows, labels)
    for given in ((rows, labels), (data, None)):
        assert accuracy(reopened(train(mlp(1, 32, 2), *given)), rows, labels) > 0.98


def test_copied_weights_bring_their_scaling():
    rows, labels = timestamps()
    model, copy = train(mlp(1, 8, 2), rows, labels, epochs=5), mlp(1, 8, 2)
    copy.set_weights(model.get_weights())
    assert np.array_equal(copy.predict(rows), model.predict(rows))


@pytest.mark.parametrize("kind", ["network", "logistic"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_onnx_file_carries_the_scaling(kind, dtype):
    rows, labels = timestamps() if dtype == np.float64 else guards(500)
    rows = rows.astype(dtype)
    rows[0, 0] = 1e12
    if kind == "network":
        model = train(mlp(rows.shape[1], 8, 1), rows, 500.0 * labels, "mse", 5)
    else:
        model = kpcore.LogisticRegression(device="cpu").fit(rows, labels)
    kpcore.onnx.export(model, file := io.BytesIO())
    expected = (model.predict if kind == "network" else model.predict_proba)(rows)
    (found,) = onnxruntime.InferenceSession(file.getvalue()).run(None, {"x": rows})
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3)
    again = kpcore.onnx.load(io.BytesIO(file.getvalue()), device="cpu")
    np.testing.assert_allclose(again.predict(rows), expected, rtol=1e-4, atol=1e-3)


def test_images_are_scaled_by_channel():
    random = np.random.default_rng(0)
    images = random.integers(0, 200, (200, 2, 4, 4)).astype(np.uint8)
    images[:100, 1, :2] += 55
    layers = nn.Conv2d(2, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16, 2)
    model = nn.Sequential(*layers, input_shape=(2, 4, 4), device="cpu")
    train(model, images, np.arange(200) < 100, epochs=1)
    np.testing.assert_allclose(
        model.get_weights()["input.mean"].ravel(), images.mean((0, 2, 3)), 1e-5
    )


@pytest.mark.parametrize("epochs", [1, 100], ids=["finite", "overflowing"])
def test_a_run_that_diverges_leaves_the_model_as_it_was(epochs, device):
    model = train(mlp(4, 3, device=device), X, Y, "mse", 20)
    before = model.predict(X)
    with pytest.raises(DivergenceError):
        train(
            model, 20 * X, Y, "mse", epochs, optimizer=nn.SGD(0.1), batch_size=10, normalize=False
        )
    assert np.array_equal(model.predict(X), before)


def test_a_long_run_that_diverges_late_keeps_what_it_had_learned():
    data, model = nn.Dataset(100), mlp(4, 1)
    data.add(X, X[:, 0])
    trainer = nn.Trainer(model, "mse", nn.SGD(0.1), normalize=False)
    fit = trainer.begin_fit(data, epochs=10**6, budget_ms=5)
    while fit.iteration < 2000:
        fit.advance()
    data.add(100 * X, X[:, 0])
    with pytest.raises(DivergenceError):
        finish(fit)
    assert explained(model, X, X[:, 0]) > 0.99


@pytest.mark.parametrize(
    ("last", "outputs", "loss"),
    [
        (nn.Sigmoid(), 1, "bce"),
        (nn.Sigmoid(), 2, "cross_entropy"),
        (nn.Softmax(), 2, "cross_entropy"),
        (nn.Softmax(), 2, "bce"),
    ],
)
def test_a_last_layer_that_gives_probabilities_learns_them(last, outputs, loss):
    rows, labels = guards(500)
    model = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, outputs), last, device="cpu")
    targets = np.eye(2)[labels * 1] if (outputs, loss) == (2, "bce") else labels
    chances = train(model, rows, targets, loss).predict(rows)[:, -1]
    assert np.abs(chances - labels).mean() < 0.05
