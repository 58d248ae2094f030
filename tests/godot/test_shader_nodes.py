"""KomputeShader, KomputeSummator and KomputeModelML. The cases themselves are in cases/."""

import pytest
from godot.harness import cases_in
from kompute.kit import INCREMENT
from support import NO_DRIVER

import kpcore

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
    project.case("shader", "without_vulkan", **NO_DRIVER)


@pytest.mark.usefixtures("xvfb")
def test_a_shader_runs_beside_the_renderer(project):
    project.case("shader", "awaited_calls_take_effect_in_order", window=True)


@pytest.mark.parametrize("name", cases_in("kompute_examples"))
def test_komputes_examples(project, name):
    project.case("kompute_examples", name, **NO_GLSLANG)
