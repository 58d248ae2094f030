"""A brain plays other tools' policies. The cases themselves are in cases/foreign.gd."""

import pytest
from godot import foreign_files as files
from godot.renderer import SMALL_WINDOW, without_python

from kpcore import nn
from kpcore.bake import bake_project


def prepared(project, names):
    paths = files.save_layouts(project.folder, names)
    paths.append(files.save(files.parsed(files.SAMPLED), project.folder / "sampled.kpmodel"))
    gain = files.parsed("(float[n, 2] x, float gain) => (float[n, 2] y) { y = Mul(x, gain) }")
    paths.append(files.save(gain, project.folder / "gain.kpmodel"))
    network = nn.mlp([3, 3], device="cpu")
    network.set_weights({"linear_1.weight": [[1, 0, 0], [0, 1, 0], [0, 0, 1]]})
    network.set_weights({"linear_1.bias": [0, 0, 0]})
    network.save(project.folder / "own.kpmodel")
    return [*paths, project.folder / "own.kpmodel"]


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.slow(when=lambda device: device == "vulkan")
def test_with_python(project, device):
    prepared(project, files.LAYOUTS)
    project.case("foreign", "on", device, "that_|once_")


@pytest.mark.usefixtures("xvfb")
def test_in_plain_gdscript_and_on_the_renderer(project, full):
    bake_project(project.folder, prepared(project, files.LAYOUTS if full else ["unity"]))
    without_python(project).case("foreign", "on", "auto", "that_")
    project.case("foreign", "on", "renderer", "that_", engine=SMALL_WINDOW, window=True)


@pytest.mark.usefixtures("xvfb")
def test_unitys_own_files(project, full):
    if not files.SHARED.is_dir():
        pytest.skip(f"{files.SHARED} holds other people's models, and is absent")
    paths, chosen = files.save_layouts(project.folder, files.UNITY_FILES), "that_each_layout"
    project.case("foreign", "on", "cpu", chosen)
    if full:
        bake_project(project.folder, paths)
        without_python(project).case("foreign", "on", "auto", chosen)
        project.case("foreign", "on", "renderer", chosen, engine=SMALL_WINDOW, window=True)
