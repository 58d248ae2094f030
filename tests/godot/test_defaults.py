"""Default settings on data as games have it. The cases themselves are in cases/."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from godot.onnx_files import imported
from godot.renderer import ON_SCREEN, without_python
from sklearn import datasets, metrics
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import RepeatedKFold
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kpcore
from kpcore import nn
from kpcore.bake import bake_project

ARCHER = {"distance": 340.0, "weapon": "bow", "position": [3, 4], "ally": None}
CLASSIFIERS = {
    "ids": "(float[n, 3] x) => (int64[n] y) { y = ArgMax<axis = 1, keepdims = 0>(x) }",
    "sigmoid": "(float[n, 1] x) => (float[n, 1] y) { y = Sigmoid(x) }",
    "softmax": "(float[n, 2] x) => (float[n, 2] y) { y = Softmax(x) }",
}
SCRIPTS = ["scaling", "meaning", "named_rows"]


def chances(model):
    if isinstance(model, kpcore.LogisticRegression):
        return model.predict_proba(ARCHER)[0]
    powers = np.exp(model.predict(ARCHER)[0])
    return powers / powers.sum()


@pytest.mark.parametrize("script", SCRIPTS)
def test_on_the_cpu(project, script):
    project.case(script, "on", "cpu", "that_")


@pytest.mark.usefixtures("xvfb")
@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.slow(when=lambda script: script != "meaning")
def test_on_the_renderer(project, script, full):
    # A software driver takes seconds to compile each new plan, so all the cases take two starts.
    for chosen in ["that_[a-m]", "that_[n-z]"] if full else ["that_an_untrained"]:
        project.case(script, "on", "renderer", chosen, **ON_SCREEN)


@pytest.mark.parametrize("has_python", [True, False])
def test_imported_classifiers(project, has_python):
    paths = [project.folder / f"{name}.kpmodel" for name in CLASSIFIERS]
    for path in paths:
        imported(CLASSIFIERS[path.stem]).save(path)
    if not has_python:
        bake_project(without_python(project).folder, paths)
    project.case("meaning", "on", "auto", "imported_")


def test_python_reads_the_columns_that_a_game_saved(project):
    log = project.case("named_rows", "on", "cpu", "that_numbers|alone_")
    answers = dict(re.findall(r"^ARCHER (\w+) (.*)$", log, re.MULTILINE))
    for name in ("Network", "Model"):
        model = kpcore.load(project.folder / f"{name}.kpmodel", device="cpu")
        np.testing.assert_allclose(chances(model), json.loads(answers[name]), atol=1e-4)
    columns, targets, labels = nn.load_dataset(project.folder / "fights.kpdata")
    assert list(columns) == list(ARCHER)
    assert (columns["weapon"][0], labels[int(targets[0, 0])]) == ("bow", "flee")
    assert np.isnan(columns["ally"][0]).all()


def test_a_game_without_python_reads_the_columns_that_python_saved(project):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "ally": np.where(random.random(200) < 0.3, np.nan, random.uniform(0, 50, 200)),
            "weapon": random.choice(["bow", "sword"], 200),
            "distance": random.uniform(0, 1000, 200),
            "position": random.uniform(0, 500, (200, 2)).tolist(),
        }
    )
    labels = random.random(200) < frame.distance / 1000
    models = {
        "Network": nn.Trainer(nn.mlp([4, 8, 2], device="cpu"), "cross_entropy")
        .fit(frame, labels, 9)
        .model,
        "Model": kpcore.LogisticRegression(device="cpu").fit(frame, labels),
    }
    for name, model in models.items():
        model.save(project.folder / f"{name}.kpmodel")
    answers = json.dumps({name: chances(model).tolist() for name, model in models.items()})
    without_python(project).case("named_rows", "from_python", "auto", answers)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
@pytest.mark.slow(when=lambda name: name == "digits")
def test_unscaled_tables_are_learned_as_well_as_by_a_scaled_scikit_learn(project, name):
    is_regression = name == "diabetes"
    options = {"scaled": False} if is_regression else {}
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True, **options)
    peer = MLPClassifier(max_iter=500, random_state=0)
    if is_regression:
        peer = TransformedTargetRegressor(
            MLPRegressor(random_state=0), transformer=StandardScaler()
        )
    # In a small table one row is most of a point, so it is split in several ways.
    folds = RepeatedKFold(n_splits=4, n_repeats=3 if len(y) < 200 else 1, random_state=0)
    tables, wanted, theirs = [], [], []
    for seen, held_out in folds.split(x):
        theirs += list(
            make_pipeline(StandardScaler(), peer).fit(x[seen], y[seen]).predict(x[held_out])
        )
        wanted += list(y[held_out])
        parts = {"rows": x[seen], "targets": y[seen], "held_out": x[held_out]}
        tables.append({key: part.tolist() for key, part in parts.items()})
    (project.folder / "tables.json").write_text(json.dumps(tables))
    project.case("scaling", "tables", 1 if is_regression else len(set(y)))
    ours = json.loads((project.folder / "answers.json").read_text())
    score, margin = (metrics.r2_score, 0.05) if is_regression else (metrics.accuracy_score, 0.02)
    print(f"{name}: {score(wanted, ours):.3f}, and scikit-learn {score(wanted, theirs):.3f}")
    assert score(wanted, ours) >= score(wanted, theirs) - margin
