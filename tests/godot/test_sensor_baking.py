"""Baking for agents of other scenes, in the editor itself, where a game's scripts do not run."""

import pytest
from godot.renderer import without_python

ADDON = "res://addons/kompute"
FILES = {
    "bot.gd": f"""extends "{ADDON}/nodes/agent.gd"
func _act(_row):
	print("SEES ", get_observation("rays").size(), " ", get_observation("grid").size())
""",
    "robot.tscn": f"""[gd_scene format=3]
[ext_resource type="Script" path="res://bot.gd" id="1"]
[ext_resource type="Script" path="{ADDON}/sensors/ray_sensor_2d.gd" id="2"]
[ext_resource type="Script" path="{ADDON}/sensors/grid_sensor_2d.gd" id="3"]
[node name="Robot" type="CharacterBody2D"]
[node name="Rays" type="Node2D" parent="."]
script = ExtResource("2")
groups = PackedStringArray("food")
[node name="Bot" type="Node" parent="." node_paths=PackedStringArray("sensors")]
script = ExtResource("1")
sensors = [NodePath("../Rays"), NodePath("Grid")]
[node name="Grid" type="Node2D" parent="Bot"]
script = ExtResource("3")
cell_count = Vector2i(3, 3)
""",
    "gauge.gd": """extends Node
func get_observation_shape(): return [1]
func sense(): return [0]
""",
    "car.tscn": """[gd_scene format=3]
[ext_resource type="Script" path="res://bot.gd" id="1"]
[ext_resource type="Script" path="res://gauge.gd" id="2"]
[node name="Bot" type="Node"]
script = ExtResource("1")
[node name="Gauge" type="Node" parent="."]
script = ExtResource("2")
""",
    "level.gd": f"""extends "{ADDON}/nodes/brain.gd"
func _ready():
	add_child(load("res://robot.tscn").instantiate())
	decide()
	get_tree().quit()
""",
    "level.tscn": """[gd_scene format=3]
[ext_resource type="Script" path="res://level.gd" id="1"]
[node name="Level" type="Node"]
script = ExtResource("1")
mode = "play"
actions = PackedStringArray("go")
hidden_layers = PackedInt32Array(8)
rollout = 64
""",
    "bake.gd": f"""@tool
extends SceneTree
func _initialize():
	await process_frame
	while EditorInterface.get_resource_filesystem().is_scanning():
		await process_frame
	var baker = load("{ADDON}/editor/baker.gd").new()
	print("PROBLEMS ", baker.bake_project())
	var export_check = load("{ADDON}/editor/export_check.gd").new(baker, true)
	export_check.check_file("res://level.tscn")
	print("errors ", export_check.errors.size(), ", warnings ", export_check.warnings.size())
	quit()
""",
}


@pytest.mark.usefixtures("editor")
@pytest.mark.slow
def test_a_brain_that_spawns_its_agents_plays_without_python(project):
    for name, text in FILES.items():
        (project.folder / name).write_text(text)
    # A script that quits the editor leaves the editor's own nodes behind.
    leaks = ["leaked", "still in use at exit"]
    log = project.run("--editor", "--script", "res://bake.gd", tolerated=leaks)
    assert "node Level: The editor cannot ask the sensor res://gauge.gd" in log
    assert "errors 1, warnings 0" in log
    assert "SEES 18 9" in without_python(project).run("res://level.tscn")
    log = project.run("--editor", "--script", "res://bake.gd", tolerated=leaks)
    assert "errors 0, warnings 1" in log, "the play has shown which plans the brain needs"
