"""KomputeShader on the renderer's device. The cases themselves are in cases/."""

import pytest
from godot.renderer import SMALL_WINDOW, VALIDATED, without_python
from kompute.kit import INCREMENT

import kpcore


@pytest.mark.usefixtures("xvfb")
def test_without_python(project):
    (project.folder / "add.spv").write_bytes(kpcore.compile_source(INCREMENT))
    # Godot says this of any shader that asks for the length of a buffer.
    options = {"engine": VALIDATED, "window": True, "tolerated": ["OpArrayLength"]}
    without_python(project).case("renderer_shader", "all", **options)


@pytest.mark.usefixtures("xvfb")
def test_buffers_do_not_follow_a_change_of_back_end(project):
    name = "buffers_do_not_follow_a_change_of_back_end"
    project.case("renderer_shader", name, engine=SMALL_WINDOW, window=True)


def test_with_neither_python_nor_a_device(project):
    without_python(project).case("renderer_shader", "no_device")
