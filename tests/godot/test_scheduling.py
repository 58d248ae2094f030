"""How nodes share a device and the threads. The cases themselves are in cases/scheduling.gd."""

import pytest
from godot.renderer import ON_SCREEN, without_python

from kpcore import nn
from kpcore.bake import bake_project


@pytest.mark.parametrize(
    "name",
    [
        "the_frames_time_is_shared_in_turns",
        "first_calls_do_not_wait_for_the_compiler",
        "a_node_freed_before_its_host_compiles_ends_every_await",
    ],
)
def test_headless(project, name):
    project.case("scheduling", name)


@pytest.mark.usefixtures("xvfb")
@pytest.mark.parametrize("device", ["cpu", "vulkan", "renderer"])
@pytest.mark.slow(when=lambda device: device == "vulkan")
def test_many_nodes_all_advance(project, device):
    window = ON_SCREEN if device == "renderer" else {}
    project.case("scheduling", "many_nodes_all_advance", device, **window)


@pytest.mark.usefixtures("xvfb")
@pytest.mark.parametrize(("device", "rows"), [("cpu", 400_000), ("renderer", 200), ("auto", 100)])
def test_a_short_prediction_overtakes_a_long_one(project, device, rows):
    paths = [project.folder / f"{name}.kpmodel" for name in ("small", "large")]
    for path, sizes in zip(paths, ([2, 2], [2, 256, 256, 256, 2]), strict=True):
        nn.mlp(sizes).save(path)
    window = ON_SCREEN if device == "renderer" else {}
    if window:
        bake_project(project.folder, paths)
    if device != "cpu":
        without_python(project)
    project.case("scheduling", "a_short_prediction_overtakes_a_long_one", device, rows, **window)
