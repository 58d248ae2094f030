"""Godot gets from files that an earlier release wrote what Python gets."""

import shutil

import pytest
from godot.renderer import SMALL_WINDOW, with_fixtures
from support import FIXTURES


def test_in_plain_gdscript(project):
    with_fixtures(project).case("stored", "predicting", "auto")


@pytest.mark.usefixtures("xvfb")
def test_on_the_renderer(project, full):
    name = "everything" if full else "training"
    with_fixtures(project).case("stored", name, engine=SMALL_WINDOW, window=True)


@pytest.mark.usefixtures("editor")
def test_a_saved_scene_and_resource(project):
    """The scene names its scripts by uid and path, and the resource by path alone."""
    (project.folder / "fixtures").mkdir()
    for name in ("scene-v1.tscn", "model-v1.tres", "values-v1.json"):
        shutil.copy(FIXTURES / name, project.folder / "fixtures")
    project.run("--import")
    project.case("stored", "a_saved_scene_and_resource")
