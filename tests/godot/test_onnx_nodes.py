"""ONNX files in the editor and in a running game. The cases themselves are in cases/onnx.gd."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
from godot import onnx_files
from godot.foreign_files import SHARED
from godot.harness import Project
from godot.renderer import SMALL_WINDOW, without_python
from support import FIXTURES

from kpcore.bake import bake_project


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_loading_in_the_game(project, device, full):
    onnx_files.save_all(project.folder)
    shutil.copy(FIXTURES / "logistic-v1.kpmodel", project.folder / "logistic.kpmodel")
    chosen = "that_" if full or device == "cpu" else "that_(a_policy|inputs)"
    project.case("onnx", "on", device, chosen)


def test_values_with_python(project):
    onnx_files.save_small_models(project.folder)
    project.case("onnx_values", "all", "cpu", True)


@pytest.mark.usefixtures("xvfb")
def test_values_on_the_renderer_and_in_plain_gdscript(project):
    bake_project(project.folder, onnx_files.save_small_models(project.folder))
    without_python(project).case("onnx_values", "all", "auto", False)
    project.case("onnx_values", "all", "renderer", False, engine=SMALL_WINDOW, window=True)


def test_the_editor_imports_what_it_can_and_explains_the_rest(editor, tmp_path):
    project = Project(editor, tmp_path / "my gäme")
    onnx_files.save_all(project.folder)
    (project.folder / "pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    log = project.run("--import", tolerated=["pointer.onnx"])
    assert "Git LFS" in log
    # An exported game has the import alone.
    for name in ("renamed.onnx", "renamed.data", "pair.onnx"):
        (project.folder / name).unlink()
    project.case("onnx", "imported")


def test_other_peoples_models_match_onnx_runtime(project):
    if not SHARED.is_dir():
        pytest.skip(f"{SHARED} holds other people's models, and is absent")
    answers = {}
    for name in ("flyby.onnx", "lander.onnx", "multi_agent_player.onnx", "mnist-12.onnx"):
        session = onnxruntime.InferenceSession(SHARED / name)
        first, *others = session.get_inputs()
        row = np.random.default_rng(0).random((1, *first.shape[1:]), np.float32)
        given = {first.name: row} | {other.name: np.zeros(1, np.float32) for other in others}
        answers[name] = [row.ravel().tolist(), session.run(None, given)[0].ravel().tolist()]
    (project.folder / "answers.json").write_text(json.dumps(answers))
    project.case("onnx", "other_peoples_models", SHARED.resolve())
