"""A game learns its player's next move, on every executor. The cases themselves are in cases/."""

import pytest
from godot.renderer import SMALL_WINDOW, VALIDATED, without_python


def test_with_python_and_then_in_plain_gdscript(project):
    project.case("sequences", "on", "cpu", "that_")
    without_python(project).case("sequences", "plain_gdscript")


@pytest.mark.usefixtures("xvfb")
@pytest.mark.slow
def test_from_baked_plans_without_python(project):
    # A game that has Python bakes the plans that it asks for.
    chosen = "that_(a_gru|steps)"
    project.case("sequences", "on", "renderer", chosen, engine=SMALL_WINDOW, window=True)
    without_python(project).case("sequences", "on", "auto", chosen, engine=VALIDATED, window=True)
