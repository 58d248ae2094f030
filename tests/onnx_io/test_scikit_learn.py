"""What skl2onnx writes with its default options gives scikit-learn's own answers."""

import copy
import functools
import warnings

import numpy as np
import onnx
import pytest
import skl2onnx
from onnx_kit import assert_same, by_runtime, exported, loaded, normal
from sklearn import (
    compose,
    ensemble,
    impute,
    linear_model,
    metrics,
    naive_bayes,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from support import reopened

import kpcore
from kpcore.errors import InputError, ModelFileError

X, UNSEEN = normal(150, 4) * 2 + 1, normal(200, 4) * 2 + 1
NUMBERS = X[:, 0] * X[:, 1] / 4 + X[:, 2] + normal(150)
THREE = np.digitize(NUMBERS, [0, 2])
TARGETS = {
    "two strings": np.where(NUMBERS > 1, "fight", "flée"),
    "three strings": np.array(["wait", "fight", "flee"])[THREE],
    "two indices": (NUMBERS > 1) * 1,
    "three integers": np.array([-5, 3, 70])[THREE],
    "numbers": NUMBERS,
    "pairs": np.column_stack([NUMBERS, X[:, 3]]),
}
FEW = {"n_estimators": 6, "random_state": 0}
CLASSIFIERS = {
    "tree": tree.DecisionTreeClassifier(random_state=0),
    "forest": ensemble.RandomForestClassifier(**FEW),
    "extra": ensemble.ExtraTreesClassifier(**FEW),
    "boosted": ensemble.GradientBoostingClassifier(**FEW),
    "histogram": ensemble.HistGradientBoostingClassifier(max_iter=6),
    "adaboost": ensemble.AdaBoostClassifier(**FEW),
    "logistic": linear_model.LogisticRegression(),
    "ridge": linear_model.RidgeClassifier(),
    "sgd": linear_model.SGDClassifier(random_state=0),
    "linear svm": svm.LinearSVC(),
    "svm": svm.SVC(),
    "svm with a linear kernel": svm.SVC(kernel="linear"),
    "bayes": naive_bayes.GaussianNB(),
    "mlp": neural_network.MLPClassifier((8,), max_iter=20, random_state=0),
    "pipeline": make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression()),
}
QUICK = dict.fromkeys(["extra", "histogram", "logistic", "ridge", "bayes"], "three integers")
REGRESSORS = {
    "tree": tree.DecisionTreeRegressor(random_state=0),
    "stump": tree.DecisionTreeRegressor(min_samples_split=999),
    "forest": ensemble.RandomForestRegressor(**FEW),
    "extra": ensemble.ExtraTreesRegressor(**FEW),
    "boosted": ensemble.GradientBoostingRegressor(**FEW),
    "histogram": ensemble.HistGradientBoostingRegressor(max_iter=6),
    "linear": linear_model.LinearRegression(),
    "linear svm": svm.LinearSVR(random_state=0),
    "svm": svm.SVR(kernel="poly"),
    "mlp": neural_network.MLPRegressor(hidden_layer_sizes=(8,), max_iter=20, random_state=0),
}
TRANSFORMERS = {
    "standard": preprocessing.StandardScaler(),
    "minmax": preprocessing.MinMaxScaler(),
    "robust": preprocessing.RobustScaler(),
    "maxabs": preprocessing.MaxAbsScaler(),
    "normalizer": preprocessing.Normalizer(),
    "binarizer": preprocessing.Binarizer(threshold=0.5),
    "columns": compose.make_column_transformer(
        (preprocessing.StandardScaler(), [3, 0]), remainder="passthrough"
    ),
}


def converted(estimator, targets, rows=X):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fitted = clone(estimator).fit(rows, targets)
        return fitted, skl2onnx.to_onnx(fitted, rows[:1])


@functools.cache
def classifier(kind, targets):
    return converted(CLASSIFIERS[kind], TARGETS[targets])


def assert_close(found, expected, tolerance=2e-5):
    np.testing.assert_allclose(found, np.reshape(expected, found.shape), tolerance, tolerance)


def assert_classifies(fitted, model, rows):
    scores, label = model.run({"X": rows}).values()
    wanted, names = fitted.predict(rows), fitted.classes_
    assert (names[label] if names.dtype.kind == "U" else label).tolist() == wanted.tolist()
    is_plain = names.tolist() == list(range(len(names)))
    assert model.labels == (() if is_plain else tuple(map(str, names)))
    assert (model._network.meaning == "probabilities") == hasattr(fitted, "predict_proba")
    if hasattr(fitted, "predict_proba"):
        assert_close(scores, fitted.predict_proba(rows))
    else:
        decided = fitted.decision_function(rows)
        assert_close(scores if decided.ndim == 2 else scores[:, -1], decided, 2e-4)
    return scores


def assert_kind_classifies(kind, targets, device):
    fitted, proto = classifier(kind, targets)
    model = reopened(loaded(proto), device)
    scores = assert_classifies(fitted, model, UNSEEN)
    assert model.device_.startswith(device)
    assert_close(model.predict(UNSEEN), scores)
    assert model._network.structure.output_for(3).shape == scores[:3].shape  # So it can be baked.


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_classifier(kind, full):
    for targets in list(TARGETS)[:4] if full else [QUICK.get(kind, "two strings")]:
        assert_kind_classifies(kind, targets, "cpu")


def test_classifiers_on_each_device(slow_device, full):
    for kind in CLASSIFIERS if full else ["boosted"]:
        assert_kind_classifies(kind, "three strings", slow_device)


@pytest.mark.parametrize("kind", REGRESSORS)
def test_a_regressor(kind):
    for targets in ("numbers", "pairs") if kind in ("forest", "linear") else ("numbers",):
        fitted, proto = converted(REGRESSORS[kind], TARGETS[targets])
        assert_close(reopened(loaded(proto)).predict(UNSEEN), fitted.predict(UNSEEN))


@pytest.mark.parametrize("kind", TRANSFORMERS)
def test_a_transformer(kind):
    fitted, proto = converted(TRANSFORMERS[kind], None)
    assert_close(reopened(loaded(proto)).predict(UNSEEN), fitted.transform(UNSEEN))


def test_categories():
    rows = np.clip(X, 0, 2).astype(np.int64)
    fitted, proto = converted(preprocessing.OneHotEncoder(sparse_output=False), None, rows)
    assert_close(loaded(proto).predict(rows), fitted.transform(rows))
    with pytest.raises(InputError, match=r"no category 7\. Use one of \[0 1 2\]"):
        loaded(proto).predict([[0, 1, 7, 2]])


def with_gaps(rows):
    return np.where(normal(*rows.shape, seed=1) > 0.8, np.float32("nan"), rows)


@pytest.mark.parametrize(
    "estimator",
    [
        CLASSIFIERS["histogram"],
        make_pipeline(impute.SimpleImputer(), CLASSIFIERS["tree"]),
    ],
    ids=["histogram", "imputer"],
)
def test_gaps_go_the_way_that_was_learned(estimator, slow_device):
    fitted, proto = converted(estimator, THREE, with_gaps(X))
    assert_classifies(fitted, model := loaded(proto, slow_device), with_gaps(UNSEEN))
    assert model.device_.startswith(slow_device)


def attribute(proto, name):
    return next(item for item in proto.graph.node[0].attribute if item.name == name)


def test_a_value_at_a_threshold_or_next_to_it(device):
    fitted, proto = classifier("tree", "three strings")
    at = np.float32([value for value in attribute(proto, "nodes_values").floats if value])
    near = np.concatenate([at, np.nextafter(at, np.float32(9)), np.nextafter(at, np.float32(-9))])
    rows = np.random.default_rng(0).choice(near, (4000, 4))
    assert_classifies(fitted, loaded(proto, device), rows)


@pytest.mark.parametrize("mode", ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
def test_each_kind_of_test(mode):
    _, proto = converted(REGRESSORS["forest"], NUMBERS, X.round() * 2)
    modes = attribute(proto, "nodes_modes").strings
    modes[:] = [own.replace(b"LEQ", mode.encode()) for own in modes]
    tracks = attribute(proto, "nodes_missing_value_tracks_true").ints
    tracks[:] = [index % 2 for index in range(len(tracks))]
    inputs = {"X": with_gaps(UNSEEN.round())}
    assert_same(loaded(proto).run(inputs), by_runtime(proto, inputs))


def test_predict_does_not_walk_a_tree_again_to_check_its_indices():
    assert loaded(classifier("forest", "two strings")[1])._network.structure.lookups == ()


def test_a_tied_vote_goes_to_the_first_class():
    forest = ensemble.RandomForestClassifier(82, random_state=0)
    fitted, proto = converted(forest, normal(40) > 0, X[:40])
    assert (fitted.predict_proba(UNSEEN) == 0.5).any()
    assert (
        loaded(proto).run({"X": UNSEEN})["output_label"].tolist() == fitted.predict(UNSEEN).tolist()
    )


@pytest.mark.parametrize("kind", ["forest", "pipeline"])
def test_a_file_for_float64_rows(kind):
    fitted, proto = converted(CLASSIFIERS[kind], TARGETS["three strings"], np.float64(X))
    model = loaded(proto)
    scores = assert_classifies(fitted, model, np.float64(UNSEEN))
    assert_close(model.predict(UNSEEN), scores)
    assert model._network.structure.predicts_rows == (kind == "forest")


@pytest.mark.parametrize("kind", ["boosted", "pipeline", "svm", "mlp"])
def test_export_gives_the_same_model(kind):
    model, inputs = loaded(classifier(kind, "two strings")[1]), {"X": UNSEEN}
    assert_same(by_runtime(again := exported(model), inputs), model.run(inputs))
    assert_same(loaded(again).run(inputs), model.run(inputs))


@pytest.mark.parametrize("targets", ["two strings", "three strings"])
def test_an_mlp_is_fine_tuned_from_its_own_loss(targets):
    fitted, proto = classifier("mlp", targets)
    trainer = kpcore.nn.Trainer(loaded(proto), "cross_entropy", kpcore.nn.Adam(1e-7), device="cpu")
    trainer.fit(X, np.searchsorted(fitted.classes_, TARGETS[targets]), epochs=1)
    wanted = metrics.log_loss(TARGETS[targets], fitted.predict_proba(X))
    assert trainer.loss_history_[0] == pytest.approx(wanted, 1e-3)


def test_the_backend_keeps_the_files_order():
    fitted, proto = classifier("logistic", "three integers")
    label, _ = kpcore.onnx.backend.run_model(proto, UNSEEN)
    assert label.tolist() == fitted.predict(UNSEEN).tolist()


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("nodes_truenodeids", 1, 0, "has a cycle"),
        ("nodes_falsenodeids", 0, 0, "has a cycle"),
        ("nodes_falsenodeids", 0, 999, "tree 0 has no node 999"),
        ("nodes_nodeids", 1, 0, "the same number"),
        ("nodes_treeids", 1, 2**62, "numbered from 0"),
        ("nodes_featureids", 0, 4, "tests feature 4, but a row has 4"),
        ("nodes_featureids", 0, -1, "tests feature -1"),
        ("nodes_values", 0, np.nan, "threshold that is NaN"),
        ("nodes_values", slice(1), [], "not equally long"),
        ("nodes_modes", 0, b"BRANCH_MEMBER", "unknown test"),
        ("class_nodeids", 0, 0, "not at a leaf"),
        ("class_ids", 0, 2**40, "one of its 3 outputs"),
        ("classlabels_strings", 0, b"wait", "the same label"),
    ],
)
def test_an_unsound_tree_is_refused(name, place, value, message):
    proto = copy.deepcopy(classifier("tree", "three strings")[1])
    item = attribute(proto, name)
    (item.ints or item.floats or item.strings)[place] = value
    with pytest.raises(ModelFileError, match=message):
        loaded(proto)


def test_labels_that_are_read_as_text_are_refused():
    proto = copy.deepcopy(classifier("tree", "three strings")[1])
    proto.graph.node[1].CopyFrom(onnx.helper.make_node("Cast", ["label"], ["output_label"], to=7))
    proto.graph.output[0].type.tensor_type.elem_type = 7
    with pytest.raises(ModelFileError, match="labels are not of the type"):
        loaded(proto)
