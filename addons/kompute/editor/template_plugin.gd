@tool
extends EditorPlugin
## Offers a template for scripts that extend [KomputeAgent].
##
## Godot reads templates from a folder of the project and from one that all projects share, but not
## from an addon. So it is copied to the project's folder if it is missing there.

const TEMPLATE := "res://addons/kompute/editor/agent_template.txt"


func _enter_tree() -> void:
	var folder: String = ProjectSettings.get_setting("editor/script/templates_search_path")
	var path := folder.path_join("KomputeAgent/agent.gd")
	# An import or an export from the command line should leave the project as it is.
	if DisplayServer.get_name() == "headless" or FileAccess.file_exists(path):
		return
	# Godot would take a template for a broken script.
	var hidden := path.get_base_dir() if DirAccess.dir_exists_absolute(folder) else folder
	if DirAccess.make_dir_recursive_absolute(path.get_base_dir()) == OK:
		FileAccess.open(hidden.path_join(".gdignore"), FileAccess.WRITE)
		DirAccess.copy_absolute(TEMPLATE, path)
