"""What was learned is never lost. The cases themselves are in cases/."""

import re
import shutil

import pytest
from godot.renderer import ON_SCREEN, with_fixtures
from support import FIXTURES

DEVICES = ["cpu", "vulkan", "renderer"]
KEPT = r"^WARNING: Kompute: (.*) had not been loaded, so it is kept as (.*?)\.( The save .*)?$"
REFUSED = r"^ERROR: Kompute\w+.*(is damaged|Could not load|but not a \.kpdata)"


@pytest.fixture
def options(device, request):
    if device != "renderer":
        return {}
    request.getfixturevalue("xvfb")
    return ON_SCREEN


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.slow(when=lambda device: device == "renderer")
def test_a_model_holds_the_latest_weights(project, device, options, full):
    # A software driver takes seconds to compile the plans of the other learners.
    chosen = "that_" if full or device == "cpu" else "that_(?!a_brain|.*logistic|a_change)"
    drawing = "|drawing_" if device == "renderer" else ""
    project.case("keeping", "on", device, chosen + drawing, **options)


@pytest.mark.parametrize("device", DEVICES)
def test_what_games_do_in_any_order(project, device, options, full, seeds):
    chosen = seeds(4, 24) if device == "cpu" else seeds(1, 8)
    for first in chosen[::4]:
        arguments = (device, first, min(4, len(chosen)), 300 if full else 100)
        project.case("keeping_at_random", "steps", *arguments, tolerated=[KEPT, REFUSED], **options)


@pytest.mark.parametrize("has_python", [True, False])
def test_a_file_that_was_not_loaded_is_kept_under_the_name_that_is_logged(project, has_python):
    if has_python:
        shutil.copytree(FIXTURES, project.folder / "fixtures")
    else:
        with_fixtures(project)
    log = project.case("unloaded", "on", "auto", "that_", tolerated=[KEPT, REFUSED])
    named = {found[1].split("/", 2)[2] for found in re.findall(KEPT, log, re.MULTILINE)}
    kept = list(project.folder.parent.glob("home/**/*.unloaded"))
    assert len(kept) > 5
    for path in kept:
        assert any(name.endswith(f"{path.parent.name}/{path.name}") for name in named)
