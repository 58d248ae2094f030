"""KomputeRLSync in a running game. The cases themselves are in cases/rl_sync.gd."""

import pytest
from godot import onnx_files
from godot.harness import Project
from godot.renderer import ON_SCREEN, without_python

CAMERA = """(uint8[n, 3, 1, 2] camera_2d) => (float[n, 6] output) <float white = {255}> {
    bytes = Cast<to = 1>(camera_2d) picture = Div(bytes, white) output = Flatten(picture) }"""


def with_policies(project):
    onnx_files.save_policy(project.folder / "policy.onnx")
    onnx_files.imported(CAMERA).save(project.folder / "camera.kpmodel")
    return project


def test_with_python(project):
    with_policies(project).case("rl_sync", "all", "cpu", "plays_|explains_|learns_")


@pytest.mark.usefixtures("xvfb")
@pytest.mark.slow
def test_without_python_after_playing_once(editor, tmp_path):
    project = Project(editor, tmp_path / "game")
    with_policies(project).run("--import")
    project.case("rl_sync", "all", "auto", "plays_|learns_")
    project.case("baking", "exporting")
    without_python(project).case("rl_sync", "all", "auto", "plays_|learns_", **ON_SCREEN)
    project.case("rl_sync", "all", "auto", "plays_")
