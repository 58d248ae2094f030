@tool
extends RefCounted
## Moves rows between the order of the scene's declarations and that of the model's file.

const RowBuilder := preload("row_builder.gd")
const Space := preload("space.gd")

# They have no columns if nothing moves.
var _to_model := RowBuilder.new()
var _to_scene := RowBuilder.new()


## With no spaces, nothing moves. With [param of_choices] the rows are masks or probabilities.
func _init(scene: Space = null, model: Space = null, of_choices := false) -> void:
	if scene and scene.by_name.keys() != model.by_name.keys():
		_to_model = _builder(scene, model, of_choices)
		_to_scene = _builder(model, scene, of_choices)


func to_model(rows: PackedFloat32Array) -> PackedFloat32Array:
	return _moved(rows, _to_model)


func to_scene(rows: PackedFloat32Array) -> PackedFloat32Array:
	return _moved(rows, _to_scene)


static func _builder(from: Space, to: Space, of_choices: bool) -> RowBuilder:
	var builder := RowBuilder.new()
	for name in to.by_name:
		var field := from.by_name[name]
		if of_choices:
			builder.add(0, field.first_choice, field.choices)
		else:
			builder.add(0, field.start, field.size)
	return builder


@warning_ignore("integer_division")
static func _moved(rows: PackedFloat32Array, builder: RowBuilder) -> PackedFloat32Array:
	return builder.rows([rows], rows.size() / builder.width) if rows and builder.width else rows
