@tool
extends RefCounted
## Moves rows between the order of the scene's declarations and that of the model's file.

const Floats := preload("../../values/floats.gd")
const Space := preload("space.gd")

# For each field: its first column in the scene, its first in the model, and its columns.
var _runs: Array[Vector3i] = []
var _width := 0


## With no spaces, nothing moves. With [param of_choices] the rows are masks or probabilities.
func _init(scene: Space = null, model: Space = null, of_choices := false) -> void:
	if not scene or scene.by_name.keys() == model.by_name.keys():
		return
	for own in scene.fields:
		var other := model.by_name[own.name]
		var run := Vector3i(own.start, other.start, own.size)
		run = Vector3i(own.first_choice, other.first_choice, own.choices) if of_choices else run
		_width += run.z
		if run.z:
			_runs.append(run)


func to_model(rows: PackedFloat32Array) -> PackedFloat32Array:
	return _moved(rows, 0, 1) if _runs and rows else rows


func to_scene(rows: PackedFloat32Array) -> PackedFloat32Array:
	return _moved(rows, 1, 0) if _runs and rows else rows


func _moved(rows: PackedFloat32Array, from: int, to: int) -> PackedFloat32Array:
	var bytes := rows.to_byte_array()
	var parts := []
	for run in _runs:
		parts.append([Floats.columns(bytes, _width, run[from], run.z), run.z, run[to]])
	return Floats.joined(parts, _width).to_float32_array()
