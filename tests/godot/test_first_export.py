"""A game whose nodes are made in code ships without Python, after one play from the editor."""

import shutil

import pytest
from devkit import engine
from godot.exporting import export, unpack
from godot.harness import Project, complaints, run_for_a_while
from onnx_kit import model_of

SCENE = """[gd_scene format=3]
[ext_resource type="Script" path="res://made_in_code.gd" id="1"]
[node name="Game" type="Node"]
script = ExtResource("1")
"""
DOUBLE = "(float[n, 2] x) => (float[n, 2] y) { y = Add(x, x) }"
# What Godot itself says as it falls back.
FALLING_BACK = ["Vulkan", "VK_", "OpenGL", 'Condition "err != OK"', "V-Sync"]

pytestmark = pytest.mark.usefixtures("xvfb")


@pytest.fixture(scope="module")
def pack(editor, tmp_path_factory):
    project = Project(editor, tmp_path_factory.mktemp("first") / "game")
    shutil.move(project.folder / "cases/made_in_code.gd", project.folder)
    shutil.rmtree(project.folder / "cases")
    (project.folder / "game.tscn").write_text(SCENE)
    (project.folder / "double.onnx").write_bytes(model_of(DOUBLE).SerializeToString())
    settings = project.folder / "project.godot"
    settings.write_text(settings.read_text().replace("cases/runner", "game"))
    project.run("--import")
    project.run("--", "1")
    # The play that counts begins from saved models, which no new player has.
    shutil.rmtree(project.folder / "kompute_plans")
    assert "LEARNED" in project.run("--", "1")
    target = project.folder.parent / "out/game.pck"
    code, log = export(project, "Linux", target, {"kompute/runtime": 0})
    assert (code, complaints(log)) == (0, []), log
    assert not [name for name in unpack(target) if name.endswith(".kpnote")]
    return target


def play(editor, pack, home, **variables):
    """As a new player, whose samples are a thousand times larger than the developer's were."""
    variables |= {f"XDG_{kind}_HOME": str(home) for kind in ("DATA", "CONFIG", "CACHE")}
    window = ["--resolution", "64x64", "--audio-driver", "Dummy"]
    command = ["xvfb-run", "--auto-servernum", editor, *window, "--main-pack", pack, "--", "1000"]
    code, log = run_for_a_while(command, env=engine.environment(editor) | variables, cwd=home)
    assert code == 0, log
    assert "DOUBLED [2.0, 4.0]" in log, log
    return log


@pytest.mark.slow
def test_it_learns_on_the_renderer(editor, pack, tmp_path):
    log = play(editor, pack, tmp_path)
    assert complaints(log) == [], log
    assert 'GUARD ["low", "high"]' in log
    assert "WALKED, AND LEARNED" in log


def test_a_machine_without_vulkan_still_predicts_and_plays(editor, pack, tmp_path):
    log = play(editor, pack, tmp_path, VK_DRIVER_FILES="/none.json")
    assert "METHOD gl_compatibility" in log
    assert "WALKED, AND ONLY PLAYED" in log
    network, brain = complaints(log, FALLING_BACK)
    assert "no RenderingDevice" in network
    assert "no RenderingDevice" in brain
