"""Bad input gets an error that names the cause, and the model stays as it was."""

import numpy as np
import pytest
import scipy.sparse
from logistic_reference import blobs, weights_of

from kpcore import KomputeError, LogisticRegression

X, Y = blobs(12)


def spoilt(array, value, at=(5, 2)):
    changed = array.astype(np.float64 if isinstance(value, float) else object)
    changed[at[: array.ndim]] = value
    return changed


BAD_ROWS = {
    "Row 5, feature 2 is NaN": spoilt(X, np.nan),
    "is infinity": spoilt(X, np.inf),
    "is minus infinity": spoilt(X, -np.inf),
    r"is 1e\+300": spoilt(X, 1e300),
    "beyond": spoilt(X, 10**400),
    "one value is None": spoilt(X, None),
    "one value is '3'": spoilt(X, "3"),
    "real numbers": X.astype(complex),
    "type <U": X.astype(str),
    "ragged: row 0 has 4 values and row 11 has 3": [*X[:11].tolist(), [1, 2, 3]],
    "ragged: row 0 has 2": np.array([[1, 2], [3]], object),
    r"empty \(shape \(0,\)": [],
    r"empty \(shape \(12, 0\)": X[:, :0],
    "2D": X[0],
    r"shape \(12, 2, 2\)": X.reshape(12, 2, 2),
    "sparse": scipy.sparse.csr_matrix(X),
    "masked": np.ma.masked_greater(X, 0),
}
BAD_LABELS = {
    "12 rows but 11 labels": Y[:11],
    "Label 5 is NaN": spoilt(Y, np.nan),
    "Label 5 is 0.5": spoilt(Y, 0.5),
    "Label 5 is None": spoilt(Y, None),
    "Label 5 is 'cat'": spoilt(Y, "cat").tolist(),
    r"shape \(12, 3\)": np.eye(3)[Y],
    "are None": None,
}
BAD_WEIGHTS = {
    "Sample weight 5 is -1": spoilt(Y, -1.0),
    "Sample weight 5 is NaN": spoilt(Y, np.nan),
    "Every sample weight is zero": 0 * Y,
    r"shape \(3,\)": [1, 2, 3],
}
BAD_SETTINGS = {
    "solver": ["sgd", None],
    "learning_rate": [0, -1, np.nan, np.inf, "0.1"],
    "iterations": [0, -5, 2.5, True, 2**31],
    "l2": [-1, np.nan, "none"],
    "device": ["cuda", "vulkan:", "vulkan:-1", 0, None],
}


@pytest.fixture
def model():
    trained = LogisticRegression().fit(X, Y)
    before = weights_of(trained), trained.loss_history_
    yield trained
    assert np.array_equal(weights_of(trained), before[0])
    assert np.array_equal(trained.loss_history_, before[1])


def refused(cause, call, *arguments, **options):
    with pytest.raises(KomputeError, match=cause) as caught:
        call(*arguments, **options)
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize("cause", BAD_ROWS)
def test_bad_rows(model, cause):
    for call in (model.fit, model.partial_fit, model.score):
        refused(cause, call, BAD_ROWS[cause], Y)
    for call in (model.predict, model.predict_proba):
        refused(cause, call, BAD_ROWS[cause])


@pytest.mark.parametrize("cause", BAD_LABELS)
def test_bad_labels(model, cause):
    for call in (model.fit, model.partial_fit, model.score):
        refused(cause, call, X, BAD_LABELS[cause])


@pytest.mark.parametrize("cause", BAD_WEIGHTS)
def test_bad_sample_weights(model, cause):
    for call in (model.fit, model.partial_fit, model.score):
        refused(cause, call, X, Y, sample_weight=BAD_WEIGHTS[cause])


@pytest.mark.parametrize("name", BAD_SETTINGS)
def test_bad_settings(model, name):
    for value in BAD_SETTINGS[name]:
        refused(f"{name} is", model.set_params(**{name: value}).fit, X, Y)
    refused("no parameter 'C'", model.set_params, C=1)


def test_one_class_only(model):
    refused(r"only one class \(7\)", model.fit, X, np.full(12, 7))
    refused(r"only one class \(1\)", model.fit, X, Y, sample_weight=Y == 1)
    refused("classes=", LogisticRegression().partial_fit, X, np.full(12, 7))


def test_the_wrong_feature_count(model):
    refused("3 features, but the model was trained on 4", model.predict, X[:, :3])
    refused("3 features, but the model was trained on 4", model.partial_fit, X[:, :3], Y)


def test_classes_that_the_model_does_not_have(model):
    refused("label 3 is not among", model.partial_fit, X, Y + 1)
    refused("is not among", model.partial_fit, X, Y.astype(str))
    refused("Call fit to change the classes", model.partial_fit, X, Y, classes=[0, 1, 2, 3])
    refused("same kind", model.score, X, Y.astype(str))


def test_using_a_model_before_training(tmp_path):
    blank = LogisticRegression()
    refused("not trained yet", blank.predict, X)
    refused("not trained yet", blank.save, tmp_path / "model.kpmodel")
    refused("not trained yet", getattr, blank, "coef_")


@pytest.mark.parametrize(("rate", "iterations"), [(300, 100), (1e38, 100), (1e6, 1)])
def test_a_diverging_rate(model, device, rate, iterations):
    x, y = blobs()
    model.set_params(solver="gd", learning_rate=rate, iterations=iterations, device=device)
    refused("diverged.*Lower learning_rate", model.fit, x, y)
    refused("diverged", model.partial_fit, x, y)
    blank = LogisticRegression(**model.get_params())
    refused("diverged", blank.fit, x, y)
    refused("not trained yet", blank.predict, x)


def test_a_score_that_overflows(device):
    steep = LogisticRegression("gd", 1e25, 1, device=device).fit([[-1], [1]], [0, 1])
    refused("score of row 1 overflows", steep.predict, [[1], [1e18]])
