"""Predictions from several of Godot's threads at once. The cases themselves are in cases/."""

import pytest
from godot.renderer import SMALL_WINDOW, without_python

from kpcore import nn


@pytest.fixture
def stocked(project):
    model = nn.mlp([2, 2], device="cpu")
    model.set_weights({"linear_1.weight": [[0, 1], [0, 1]], "linear_1.bias": [4, 0]})
    model.labels = ["low", "high"]
    model.save(project.folder / "sum.kpmodel")
    return project


def test_in_python(stocked, device, full):
    # As in an exported game, the first call then loads the extension.
    (stocked.folder / ".godot" / "extension_list.cfg").unlink()
    stocked.case("threads", "all" if full or device == "cpu" else "first_use", device)


def test_in_plain_gdscript(stocked):
    without_python(stocked).case("threads", "first_use", "auto")


@pytest.mark.usefixtures("xvfb")
@pytest.mark.slow
def test_on_the_renderer(stocked):
    stocked.case("threads", "all", "renderer", engine=SMALL_WINDOW, window=True)
