"""KomputeShader, KomputeSummator and KomputeModelML. The cases themselves are in cases/."""

import shutil

import pytest
from devkit.shell import ROOT
from godot.harness import Project, cases_in
from kompute.kit import INCREMENT

import kpcore

DEMO = "res://godot_demo/shaders/shaders.tscn"
NO_GLSLANG = {"KPCORE_GLSLANG": "absent"}


def test_shader(project):
    project.each("shader", "auto", "spirv_needs_no_compiler|without_vulkan|quitting")
    project.case("shader", "quitting_while_a_shader_runs")


def test_spirv_needs_no_compiler_and_a_spare_constant_warns_once(project):
    (project.folder / "add.spv").write_bytes(kpcore.compile_source(INCREMENT))
    warning = "WARNING: KomputeShader Shader: Got push constants for a shader that has none"
    log = project.case("shader", "spirv_needs_no_compiler", tolerated=[warning], **NO_GLSLANG)
    assert log.count(warning) == 1


def test_without_vulkan_the_await_ends_with_a_reason(project):
    project.case("shader", "without_vulkan", VK_DRIVER_FILES="absent", VK_ICD_FILENAMES="absent")


@pytest.mark.usefixtures("xvfb")
def test_a_shader_runs_beside_the_renderer(project):
    project.case("shader", "awaited_calls_take_effect_in_order", window=True)


@pytest.mark.parametrize("name", cases_in("ports"))
def test_ports(project, name):
    project.case("ports", name, **NO_GLSLANG)


@pytest.fixture(scope="module")
def demo(editor, tmp_path_factory):
    project = Project(editor, tmp_path_factory.mktemp("demo") / "game")
    shutil.copytree(ROOT / "godot_demo", project.folder / "godot_demo")
    project.run("--import")
    return project


def test_the_editor_lists_the_nodes(demo):
    classes = (demo.folder / ".godot" / "global_script_class_cache.cfg").read_text()
    for name in ("KomputeShader", "KomputeSummator", "KomputeModelML"):
        assert f'"{name}"' in classes


def test_the_demo_runs_an_imported_shader_without_glslang(demo):
    log = demo.run(DEMO, **NO_GLSLANG)
    for line in ("Generation 10", "Total: 30.0", "Predicts [0, 0, 0, 1, 1]", "w2 = 1.587"):
        assert line in log


@pytest.mark.usefixtures("xvfb")
def test_the_demo_shows_life_and_quits_cleanly(demo):
    demo.case("shader_demo", "a_blinker_turns", window=True)
