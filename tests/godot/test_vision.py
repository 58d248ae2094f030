"""KomputeVision, with no Python. The cases themselves are in cases/."""

import numpy as np
import pytest
from godot.renderer import THREADED, THREADED_NOISE, VALIDATED, without_python

from kpcore import nn
from kpcore.bake import bake_project


@pytest.fixture
def stocked(project):
    same = nn.Sequential(nn.Conv2d(3, 3, 1), input_shape=(3, 2, 4))
    shape = same.get_weights()["conv2d_1.weight"].shape
    same.set_weights({"conv2d_1.weight": np.eye(3).reshape(shape), "conv2d_1.bias": np.zeros(3)})
    negative = nn.mlp([3, 3])
    negative.set_weights({"linear_1.weight": -np.eye(3), "linear_1.bias": np.ones(3)})
    hue = nn.Sequential(nn.Flatten(), nn.Linear(32, 3), input_shape=(2, 4, 4))
    hue.set_weights({"linear_1.weight": np.tile(np.eye(4, 3), (8, 1)), "linear_1.bias": [0, 0, 0]})
    hue.labels = ["red", "green", "blue"]
    models = {
        "same": same,
        "negative": negative,
        "hue": hue,
        "grey": nn.Sequential(nn.Flatten(), input_shape=(8, 16)),
        "blind": nn.mlp([5, 2]),
        "painter": nn.mlp([2, 3]),
    }
    paths = [project.folder / f"{name}.kpmodel" for name in models]
    for model, path in zip(models.values(), paths, strict=True):
        model.save(path)
    bake_project(project.folder, paths[:-1])
    bake_project(project.folder, paths[-1:], batch_sizes=[64])
    return without_python(project)


@pytest.mark.usefixtures("xvfb")
def test_seeing_and_drawing(stocked, full):
    stocked.case("vision", "all", engine=VALIDATED, window=True)
    if full:
        stocked.case("vision", "all", engine=THREADED, window=True, tolerated=THREADED_NOISE)


def test_without_a_rendering_device_it_says_so_once(project):
    log = project.case("vision", "headless")
    assert log.count("ERROR:") == 1
