"""Baking in the editor: what the project's scenes need, and what an export should warn of."""

import shutil

import pytest
from devkit.shell import ROOT
from godot.renderer import SMALL_WINDOW, without_python

from kpcore import nn
from kpcore.bake import bake_project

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


@pytest.mark.usefixtures("xvfb")
def test_a_scene_that_was_baked_trains_without_python(project):
    (project.folder / "guard.gd").write_text(f'extends "{NODES}/network.gd"\n')
    (project.folder / "guard.tscn").write_text(GUARD)
    (project.folder / "level.tscn").write_text(LEVEL)
    nn.mlp([3, 1]).save(project.folder / "loose.kpmodel")
    project.case("baking", "baking")
    without_python(project).case("baking", "playing", engine=SMALL_WINDOW, window=True)


@pytest.mark.usefixtures("editor")
def test_the_editor_bakes_stale_plans_again_as_it_opens(project):
    model = shutil.copy(ROOT / "tests" / "fixtures" / "network-v1.kpmodel", project.folder)
    plan = bake_project(project.folder, [model])[1]
    current = plan.read_bytes()
    plan.write_bytes(current[:8] + b"\x00" + current[9:])
    shutil.rmtree(project.folder / "cases")
    (project.folder / "project.godot").write_text(
        (project.folder / "project.godot").read_text().replace("run/main_scene", "; ")
    )
    project.run("--import")
    assert plan.read_bytes() == current
