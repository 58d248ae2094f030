@tool
extends EditorInspectorPlugin
## Edits a brain's declarations as a list, and corrects a label that Godot would misspell.

const Brain := preload("../nodes/brain.gd")
const DeclarationList := preload("declaration_list.gd")
const LogisticRegression := preload("../nodes/logistic_regression.gd")

# Making one of Godot's own editors asks every plugin again, this one included.
var _is_making_editor := false


func _can_handle(object: Object) -> bool:
	return (object is Brain or object is LogisticRegression) and not _is_making_editor


func _parse_property(
	object: Object,
	type: Variant.Type,
	name: String,
	hint: PropertyHint,
	hint_text: String,
	usage: int,
	wide: bool
) -> bool:
	if object is Brain and name in ["observations", "actions"]:
		add_property_editor(name, DeclarationList.new(name.trim_suffix("s")))
		return true
	if object is LogisticRegression and name == "l2":
		_is_making_editor = true
		var editor := EditorInspector.instantiate_property_editor(
			object, type, name, hint, hint_text, usage, wide
		)
		_is_making_editor = false
		add_property_editor(name, editor, false, "L2 Penalty")
		return true
	return false
