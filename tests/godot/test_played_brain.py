"""KomputeBrain from baked plans. The cases themselves are in cases/."""

import pytest
from godot import onnx_files
from godot.renderer import SMALL_WINDOW, without_python

import kpcore


@pytest.mark.usefixtures("xvfb")
def test_it_plays_imitates_and_reinforces_without_python(project, full):
    onnx_files.save_policy(project.folder / "policy.onnx")
    project.case("played_brain", "baking")
    if full:
        onnx_files.save_all(project.folder)
        project.case("played_brain", "the_rest", engine=SMALL_WINDOW, window=True)
    without_python(project)
    chosen = "learns_" if full else "learns_all"
    project.case("brain", "learning", "renderer", chosen, engine=SMALL_WINDOW, window=True)
    policy = kpcore.load(next(project.folder.parent.rglob("doors.kpmodel")))
    assert policy.observations == {"cue": 1, "place": 2}
    assert [policy.predict([cue, 0.5, 0])[2] for cue in (0, 100, 200)] == [0, 1, 2]
    project.case("played_brain", "playing_in_script")
