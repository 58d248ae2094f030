"""KomputeLogisticRegression in a running game. The cases themselves are in cases/."""

import numpy as np
import pytest

import kpcore

ROWS = [[0, 0], [0, 1], [1, 0], [4, 4], [5, 4], [4, 5]]


def test_training(project, device):
    project.each("training", device, "quitting")
    project.case("training", "quitting_during_training", device)


def test_data(project):
    project.each("data", "auto")


def test_an_error_in_every_frame_is_logged_once(project):
    assert project.case("data", "predicting_before_training").count("ERROR:") == 1


def test_a_smaller_budget_takes_more_frames(project):
    project.case("hosting", "a_smaller_budget_takes_more_frames")


def test_files_cross_to_python_and_back(project):
    for name, pair in {"from_python": ["low", "high"], "wide_labels": [0, 2**40]}.items():
        model = kpcore.LogisticRegression(device="cpu").fit(ROWS, np.repeat(pair, 3))
        model.save(project.folder / f"{name}.kpmodel")
    project.case("hosting", "files_cross_to_python_and_back")
    wanted = kpcore.LogisticRegression(solver="gd", learning_rate=0.05, iterations=17, device="cpu")
    wanted.fit(ROWS, [0, 0, 0, 1, 1, 1])
    found = kpcore.load(project.folder / "from_godot.kpmodel")
    np.testing.assert_allclose(found.coef_, wanted.coef_, rtol=1e-4)


@pytest.mark.usefixtures("xvfb")
def test_training_beside_the_renderer(project):
    project.case("hosting", "training_beside_the_renderer", window=True)
