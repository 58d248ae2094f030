"""Models from scikit-learn in a game. The cases themselves are in cases/scikit_learn.gd."""

import json

import pytest
from godot.renderer import SMALL_WINDOW, without_python
from onnx_io.test_scikit_learn import UNSEEN, classifier
from onnx_kit import loaded

from kpcore.bake import bake_project

MODELS = {"forest": "three strings", "svm": "two strings", "pipeline": "two indices"}


def save_models(folder):
    rows, answers = UNSEEN[:12], {}
    for kind, targets in MODELS.items():
        fitted, proto = classifier(kind, targets)
        loaded(proto).save(folder / f"{kind}.kpmodel")
        shares = fitted.predict_proba(rows).ravel().tolist() if kind != "svm" else []
        answers[kind] = {"classes": fitted.predict(rows).tolist(), "shares": shares}
    (folder / "answers.json").write_text(json.dumps({"rows": rows.tolist(), "models": answers}))
    return [folder / f"{kind}.kpmodel" for kind in MODELS]


@pytest.mark.usefixtures("xvfb")
@pytest.mark.slow
def test_classifiers_on_each_executor(project):
    bake_project(project.folder, save_models(project.folder))
    project.case("scikit_learn", "on", "cpu", "that_")
    without_python(project).case("scikit_learn", "on", "auto", "that_")
    project.case("scikit_learn", "on", "renderer", "that_", engine=SMALL_WINDOW, window=True)
