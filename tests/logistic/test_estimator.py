import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from logistic_reference import blobs
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import run_python

from kpcore import LogisticRegression

X, Y = blobs()


@pytest.mark.parametrize(
    "names",
    [[-7, 3, 2**40], ["ant", "bee", "é"], [False, True], [0.0, 1.0, 5.0], np.uint8([1, 2, 255])],
    ids=str,
)
def test_labels_come_back_as_they_were_given(names):
    names, y = np.asarray(names), Y % len(names)
    expected = LogisticRegression().fit(X, y).predict(X)
    for labels in (names[y], names[y][:, None]):
        model = LogisticRegression().fit(X, labels)
        assert model.classes_.tolist() == names.tolist()
        assert model.predict(X).dtype == names.dtype
        assert np.array_equal(model.predict(X), names[expected])
    for labels in (names[y].tolist(), names[y].astype(object)):
        assert LogisticRegression().fit(X, labels).classes_.tolist() == names.tolist()


def test_rows_may_come_in_any_layout_and_are_not_changed(device):
    whole = np.round(4 * X)
    frozen = whole.copy()
    frozen.flags.writeable = False
    expected = LogisticRegression(device=device).fit(frozen, Y).coef_
    forms = [whole.tolist(), whole.astype(int), whole.astype(object), whole.astype(">f4")]
    for rows in (*forms, np.asfortranarray(whole), whole.repeat(2, axis=1)[:, ::2]):
        assert np.array_equal(LogisticRegression(device=device).fit(rows, Y).coef_, expected)


def test_score_takes_sample_weights():
    model = LogisticRegression().fit([[0], [1]], ["a", "b"])
    assert model.score([[0], [1], [1]], ["a", "b", "a"], [1, 2, 5]) == 3 / 8


def test_it_works_in_a_pipeline_and_a_grid_search(device):
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(device=device))
    grid = {"logisticregression__l2": [1e3, 1e-3]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=2, error_score="raise")
    assert search.fit(X, Y).best_params_ == {"logisticregression__l2": 1e-3}
    assert search.best_estimator_[-1].device_.startswith(device)
    assert is_classifier(search.best_estimator_)
    fresh = clone(search.best_estimator_[-1])
    assert repr(fresh) == f"LogisticRegression(l2=0.001, device={device!r})"
    assert not hasattr(fresh, "coef_")


def test_copies_and_pickles_predict_alike(device):
    model = LogisticRegression(device=device).fit(X, Y)
    expected = model.predict_proba(X)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(twin.predict_proba(X), expected)


def test_a_refit_to_another_shape_predicts_with_the_new_model(device):
    model = LogisticRegression(device=device)
    for x, y in ((X, Y), (X[:, :3], Y), (X[:, :3], Y % 2), (X[:, :3], 1 - Y % 2)):
        expected = LogisticRegression(device="cpu").fit(x, y).predict_proba(x)
        np.testing.assert_allclose(model.fit(x, y).predict_proba(x), expected, atol=1e-3)


def test_threads_can_train_and_predict_at_once(device):
    shared = LogisticRegression(device=device).fit(X, Y)
    expected = shared.predict_proba(X)

    def work(count):
        own = LogisticRegression(device=device).fit(X, Y)
        return own.predict_proba(X[:count]), shared.predict_proba(X[:count])

    with ThreadPoolExecutor(4) as pool:
        for answers in pool.map(work, range(1, 300, 20)):
            for answer in answers:
                np.testing.assert_allclose(answer, expected[: len(answer)], atol=1e-6)


def test_numpy_training_imports_neither_scikit_learn_nor_vulkan():
    done = run_python(
        "-c",
        "import sys, kpcore; kpcore.LogisticRegression().fit([[0], [1]], [0, 1]).predict([[1]]);"
        "print(sorted({'sklearn', 'scipy', 'vulkan'} & sys.modules.keys()))",
    )
    assert (done.stdout, done.stderr) == ("[]\n", "")
