"""Brains whose agents have cameras. The cases themselves are in cases/."""

import pytest
from godot.renderer import SMALL_WINDOW, THREADED, THREADED_NOISE, VALIDATED, without_python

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
        project.case("camera_brain", "all", engine=THREADED, window=True, tolerated=THREADED_NOISE)
