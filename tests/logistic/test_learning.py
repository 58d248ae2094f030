import logistic_reference as reference
import numpy as np
import pytest
from logistic_reference import blobs, weights_of
from sklearn import datasets, linear_model
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kpcore import LogisticRegression


def game_features(rows, classes, noise):
    """Pixels, a flag, a rare flag, a constant, a tiny time step and a copy of a column."""
    random = np.random.default_rng(0)
    x, y = random.uniform(0, 3840, rows), random.uniform(0, 2160, rows)
    flag, rare, delta = random.random(rows) < 0.5, random.random(rows) < 0.02, random.random(rows)
    signal = x / 3840 - y / 2160 + 0.4 * flag + 0.3 * delta + noise * random.normal(size=rows)
    labels = np.digitize(signal, np.quantile(signal, np.arange(1, classes) / classes))
    return np.column_stack([x, y, flag, rare, np.full(rows, 1234.567), 1e-4 * delta, x]), labels


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("noise", [0.0, 0.2], ids=["separable", "noisy"])
def test_raw_game_features_reach_the_regularised_optimum(device, classes, noise):
    x, y = game_features(3000, classes, noise)
    model = LogisticRegression(device=device).fit(x, y)
    assert model.converged_
    assert reference.excess(model, x, y) < 1e-4
    assert not model.coef_[:, 4].any()
    assert np.all(np.diff(model.loss_history_) <= 2e-6 * model.loss_history_[1:])
    assert noise or model.score(x, y) > 0.985


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
@pytest.mark.slow(when=lambda device, name: (device, name) == ("vulkan", "digits"))
def test_unscaled_bundled_data_is_within_a_point_of_scikit_learn(device, name):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    model = LogisticRegression(device=device).fit(x, y)
    assert reference.excess(model, x, y) < 1e-4
    held_out = cross_val_score(model, x, y).mean()
    converged = linear_model.LogisticRegression(solver="newton-cholesky")
    for peer in (converged, make_pipeline(StandardScaler(), converged)):
        assert model.score(x, y) >= peer.fit(x, y).score(x, y) - 0.01
        assert held_out >= cross_val_score(peer, x, y).mean() - 0.01


def test_separable_rows_with_no_penalty_end_finite_and_right(device):
    x, y = game_features(3000, 2, 0.0)
    model = LogisticRegression(l2=0, iterations=300, device=device).fit(x, y)
    assert model.score(x, y) == 1
    assert model.loss_history_[-1] < 1e-5


def test_the_units_of_features_do_not_matter(device):
    x, y = blobs()
    other = (x + 30) * np.float32([1e15, 1e-15, 1, 1000])
    plain = LogisticRegression(device=device).fit(x, y).predict_proba(x)
    scaled = LogisticRegression(device=device).fit(other, y).predict_proba(other)
    np.testing.assert_allclose(scaled, plain, atol=2e-4)


def test_features_with_no_information_give_the_class_shares(device):
    model = LogisticRegression(device=device).fit(np.ones((8, 4)), [0, 0, 0, 0, 1, 1, 2, 2])
    np.testing.assert_allclose(model.predict_proba([[5] * 4]), [[0.5, 0.25, 0.25]], atol=1e-4)


def test_descent_gives_kompute_example_weights(device):
    x, y = np.transpose([[0, 1, 1, 1, 1], [0, 0, 0, 1, 1]]), [0, 0, 0, 1, 1]
    model = LogisticRegression("gd", device=device).fit(x, y)
    # The example starts from 0.001 rather than from zero.
    np.testing.assert_allclose(weights_of(model), [[0.00033, 1.58746, -0.79401]], atol=1e-3)


@pytest.mark.slow(when=lambda device: device == "vulkan")
def test_the_loss_history_is_whole_past_the_devices_ring(device):
    x, y = blobs(40)
    model = LogisticRegression("gd", 0.01, 4200, device=device).fit(x, y)
    assert model.n_iter_ == 4200
    np.testing.assert_allclose(
        model.loss_history_, reference.descend(x, y, 0.01, 4200)[1], rtol=1e-4
    )


@pytest.mark.parametrize("solver", ["auto", "gd"])
def test_a_sample_weight_counts_as_that_many_copies(device, solver):
    x, y = blobs()
    copies = np.random.default_rng(0).integers(0, 4, len(x))
    x[copies == 0] = 1e17
    weighted = LogisticRegression(solver, device=device).fit(x, y, copies)
    repeated = LogisticRegression(solver, device=device).fit(x.repeat(copies, 0), y.repeat(copies))
    np.testing.assert_allclose(weights_of(weighted), weights_of(repeated), atol=5e-4)


def test_partial_descent_goes_on_where_it_stopped(device):
    x, y = blobs()
    model = LogisticRegression("gd", iterations=20, device=device).partial_fit(x, y)
    expected, _ = reference.descend(x, y, 0.1, 40)
    np.testing.assert_allclose(weights_of(model.partial_fit(x, y)), expected, atol=1e-5)


def test_partial_fit_learns_from_a_stream_of_small_batches(device):
    x, y = game_features(1500, 4, 0.1)
    model = LogisticRegression(device=device).partial_fit(x[:1], y[:1], classes=range(4))
    for first in range(1, 1001, 25):
        model.partial_fit(x[first : first + 25], y[first : first + 25])
    whole = LogisticRegression(device="cpu").fit(x[:1001], y[:1001])
    assert model.score(x[1001:], y[1001:]) > whole.score(x[1001:], y[1001:]) - 0.03


def test_a_batch_of_one_class_does_not_erase_the_model(device):
    x, y = game_features(3000, 4, 0.1)
    model = LogisticRegression(device=device).fit(x, y)
    before = model.score(x, y)
    assert model.partial_fit(x[y == 1][:10], y[y == 1][:10]).score(x, y) > before - 0.02


@pytest.mark.parametrize("solvers", [("auto", "gd"), ("gd", "auto"), ("auto", "auto")])
def test_partial_fit_starts_from_the_same_predictions_whatever_the_solver(device, solvers):
    x, y = blobs()
    model = LogisticRegression(solvers[0], device=device).fit(x + 1, y)
    before = model.predict_proba(x)
    model.set_params(solver=solvers[1], learning_rate=1e-9, l2=0)
    model.partial_fit(3 * x, y, sample_weight=np.full(len(x), 1e-12))
    np.testing.assert_allclose(model.predict_proba(x), before, atol=1e-4)
