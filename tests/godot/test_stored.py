"""Godot, with no Python, gets from files that an earlier release wrote what Python gets."""

import pytest
from godot.renderer import SMALL_WINDOW, with_fixtures


def test_in_plain_gdscript(project):
    with_fixtures(project).case("stored", "predicting", "auto")


@pytest.mark.usefixtures("xvfb")
def test_on_the_renderer(project, full):
    name = "everything" if full else "training"
    with_fixtures(project).case("stored", name, engine=SMALL_WINDOW, window=True)
