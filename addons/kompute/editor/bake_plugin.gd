@tool
extends EditorPlugin
## Adds "Bake Kompute Plans" to the Tools menu, and bakes stale plans again as a project opens.

const ITEM := "Bake Kompute Plans"
const BAKER := "res://addons/kompute/editor/baker.gd"
const FOLDER := "res://kompute_plans"


func _enter_tree() -> void:
	add_tool_menu_item(ITEM, _bake)
	if DirAccess.dir_exists_absolute(FOLDER):
		var stale: Array = load(BAKER).stale_files()
		if stale:
			_warn(load(BAKER).new().refresh(stale))


func _exit_tree() -> void:
	remove_tool_menu_item(ITEM)


func _bake() -> void:
	var baker: RefCounted = load(BAKER).new()
	_warn(baker.bake_project())
	print("Kompute: %s holds %d files of plans." % [FOLDER, baker.files().size()])


func _warn(problems: PackedStringArray) -> void:
	for problem in problems:
		push_warning("Kompute: " + problem)
