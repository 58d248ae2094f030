"""Baking in the editor: what the project's scenes need, and what an export should warn of."""

import shutil

import pytest
from godot.renderer import SMALL_WINDOW, without_python
from onnx_kit import loaded, model_of
from support import FIXTURES

from kpcore import nn
from kpcore.bake import Replay, bake_project
from kpcore.bake.file import Baked
from kpcore.bake.project import FOLDER, name_of

NODES = "res://addons/kompute/nodes"
GUARD = f"""[gd_scene format=3]
[ext_resource type="Script" path="res://guard.gd" id="1"]
[ext_resource type="Script" path="{NODES}/model.gd" id="2"]
[sub_resource type="Resource" id="layers"]
script = ExtResource("2")
input_shape = PackedInt32Array(2)
layers = [{{"kind": "linear", "units": 2}}]
[node name="Guard" type="Node"]
script = ExtResource("1")
model = SubResource("layers")
normalize = true
"""
LEVEL = f"""[gd_scene format=3]
[ext_resource type="PackedScene" path="res://guard.tscn" id="1"]
[ext_resource type="Script" path="{NODES}/summator.gd" id="2"]
[ext_resource type="Script" path="{NODES}/logistic_regression.gd" id="3"]
[node name="Level" type="Node"]
[node name="Guard" parent="." instance=ExtResource("1")]
batch_size = 3
[node name="Total" type="Node" parent="."]
script = ExtResource("2")
[node name="Picky" type="Node" parent="Total"]
script = ExtResource("3")
device = "vulkan"
"""
SCALE = """#[compute]
#version 450
layout(local_size_x = 1) in;
layout(binding = 0) buffer Values { float values[]; };
layout(push_constant) uniform Push { float factor; };
void main() { values[gl_GlobalInvocationID.x] *= factor; }
"""


@pytest.mark.usefixtures("xvfb", "editor")
def test_what_the_editor_baked_and_imported_works_without_python(project):
    files = {"guard.tscn": GUARD, "level.tscn": LEVEL, "scale.glsl": SCALE}
    for name, text in {"guard.gd": f'extends "{NODES}/network.gd"\n', **files}.items():
        (project.folder / name).write_text(text)
    nn.mlp([3, 1]).save(project.folder / "loose.kpmodel")
    plan = bake_project(project.folder, [project.folder / "loose.kpmodel"])[1]
    current = plan.read_bytes()
    plan.write_bytes(current[:8] + b"\x00" + current[9:])
    project.run("--import")
    assert plan.read_bytes() == current, "the editor bakes a stale plan again as it opens"
    plan.unlink()
    project.case("baking", "baking")
    without_python(project).case("baking", "playing", engine=SMALL_WINDOW, window=True)


@pytest.mark.usefixtures("xvfb", "editor")
@pytest.mark.slow
def test_the_editor_bakes_plans_of_version_1_again_as_it_opens(project):
    shutil.copytree(FIXTURES, project.folder / "fixtures", ignore=shutil.ignore_patterns("*.t*"))
    (folder := project.folder / FOLDER).mkdir()
    for path in FIXTURES.glob("*-v1.kpplan"):
        request = Baked.from_bytes(path.read_bytes(), path.name, any_version=True).request
        shutil.copy(path, folder / name_of(request))
    project.run("--import")
    assert len([Replay(path) for path in folder.glob("*.kpplan")]) == 7
    without_python(project).case("stored", "training", engine=SMALL_WINDOW, window=True)


@pytest.mark.usefixtures("xvfb")
@pytest.mark.slow
def test_the_command_bakes_the_variants_that_a_game_makes(project):
    nn.mlp([2, 16, 3], "tanh").save(path := project.folder / "new.kpmodel")
    bake_project(without_python(project).folder, [path], batch_sizes=[64])
    project.case("baking", "named", "res://new.kpmodel", engine=SMALL_WINDOW, window=True)


def test_the_inspector_finds_out_whether_a_model_can_ship(project):
    nn.mlp([2, 2]).save(project.folder / "plain.kpmodel")
    varying = model_of("(float[n, 4] x) => (int64[2, k] y) { y = NonZero(x) }")
    loaded(varying).save(project.folder / "varying.kpmodel")
    project.case("baking", "ship_check")
    assert not (project.folder / FOLDER).exists()
    (project.folder / "plain.kpmodel").unlink()
    project.case("baking", "a_note_fails_only_presets_that_may_need_it")


def test_the_export_check_knows_that_a_brain_made_in_code_plays_a_network(project):
    nn.mlp([2, 300]).save(project.folder / "wide.kpmodel")
    project.case("baking", "a_brain_made_in_code")
