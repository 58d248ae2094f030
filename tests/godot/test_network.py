"""KomputeNetwork and its resources in a running game. The cases themselves are in cases/."""

import shutil

import numpy as np
import pytest
from godot.renderer import SMALL_WINDOW, without_python
from support import FIXTURES

import kpcore
from kpcore import nn
from kpcore.errors import ModelFileError

CORNERS = [[0, 0], [0, 1], [1, 0], [1, 1]]


@pytest.fixture
def stocked(project):
    """A project with sound and unsound files in it."""
    folder = project.folder
    model = nn.mlp([2, 2], device="cpu")
    model.set_weights({"linear_1.weight": [[0, 1], [0, 1]], "linear_1.bias": [4, 0]})
    model.labels = ["low", "high"]
    model.save(folder / "from_python.kpmodel")
    content = (folder / "from_python.kpmodel").read_bytes()
    (folder / "flipped.kpmodel").write_bytes(content[:-1] + b"\x01")
    shutil.copy(FIXTURES / "logistic-v1.kpmodel", folder / "logistic.kpmodel")
    stored = shutil.copy(FIXTURES / "dataset-v1.kpdata", folder)
    newer = (folder / stored).read_bytes().replace(b'"version":"1"', b'"version":"2"')
    (folder / "newer.kpdata").write_bytes(newer)
    return project


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_training(project, device, full):
    # A software driver takes seconds to compile each new plan.
    chosen = "that_" if full or device == "cpu" else "that_(it_learns|samples|the_model|freeing)"
    project.extend_bridge()
    project.case("network", "all", device, chosen)


@pytest.mark.usefixtures("xvfb")
@pytest.mark.slow
def test_data_and_files_from_baked_plans(stocked):
    stocked.case("network_data", "on", "renderer", "that_", engine=SMALL_WINDOW, window=True)
    without_python(stocked).case("network_data", "on", "auto", "that_(rows|bad_rows)")


def test_data_and_files(stocked):
    stocked.case("network_data", "on", "cpu", "that_")
    model = kpcore.load(stocked.folder / "from_godot.kpmodel")
    assert model.labels == ("same", "other")
    assert model.predict(CORNERS).argmax(axis=1).tolist() == [0, 1, 1, 0]
    assert nn.load_dataset(stocked.folder / "from_godot.kpdata").labels[2] == 'é "\t\v\x01'


def test_resources_need_no_python(stocked):
    without_python(stocked).case("network_data", "without_python")


def test_python_trains_on_the_stored_data_set():
    rows, targets, labels = nn.load_dataset(FIXTURES / "dataset-v1.kpdata")
    np.testing.assert_array_equal(rows[:4], CORNERS)
    model = nn.mlp([2, 16, len(labels)], "tanh", device="cpu")
    nn.Trainer(model, "cross_entropy", nn.Adam(0.05)).fit(rows, targets, epochs=100)
    guesses = [labels[index] for index in model.predict(CORNERS).argmax(axis=1)]
    assert guesses == ["same", "other", "other", "same"]


def test_a_model_is_not_a_data_set():
    with pytest.raises(ModelFileError, match="not a data set"):
        nn.load_dataset(FIXTURES / "logistic-v1.kpmodel")
