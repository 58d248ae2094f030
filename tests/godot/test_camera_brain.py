"""Brains whose agents have cameras. The cases themselves are in cases/."""

import pytest
from godot.renderer import CAMERA_NOISE, SMALL_WINDOW, THREADED, VALIDATED, without_python

from benchmarks import godot_runs
from kpcore import rl
from kpcore.bake import bake_project

pytestmark = pytest.mark.usefixtures("xvfb")


def test_pictures_stay_on_the_renderer(project, full):
    seen = {"place": 1, "eye": rl.Image((3, 4, 6)), "grey": rl.Image((1, 4, 6))}
    policy = rl.Policy(seen, {"door": rl.Discrete(3)}, device="cpu")
    # An untrained policy would give the same probabilities whatever it saw.
    policy._state.tensors["actor_3.weight"] *= 100
    policy.save(path := project.folder / "watcher.kpmodel")
    bake_project(project.folder, [path])
    if full:
        project.case("camera_brain", "a_training_run", engine=SMALL_WINDOW, window=True)
    without_python(project).case("camera_brain", "all", engine=VALIDATED, window=True)
    if full:
        project.case("camera_brain", "all", engine=THREADED, window=True, tolerated=CAMERA_NOISE)


def test_agents_learn_to_reach_a_target_from_pixels(godot, tmp_path):
    """The scene of benchmarks/pixels.py, with settings that learn from a sixth of its steps."""
    godot_runs.make_project(tmp_path)
    brain = {"device": "cpu", "rollout": 256, "batch_size": 64, "epochs": 3}
    settings = {"seed": 0, "steps": 2048, "episodes": 48, "blind": False, "decoy": False}
    found = godot_runs.play_script(
        godot, tmp_path, "pixels", settings | {"brain": brain}, godot_runs.WINDOW
    )
    assert found["random"] < 0.1
    assert found["trained"] > 0.7
