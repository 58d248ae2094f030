@tool
extends RefCounted
## What one export must put in the pack itself. Godot misses the scripts that the addon loads by
## path unless a preset takes everything, and misses models because they are not resources.

const Launcher := preload("../executors/python/launcher.gd")

const ADDON := Launcher.ADDON + "/"
const MODELS: Array[String] = ["kpmodel", "kpdata"]
const TOKENIZERS := "*tokenizer.json"
# The folders that hold a .gdignore are left out as well.
const NOT_PACKED := "bin/* editor/* icons/* plugin.* kompute.* python.cfg *.uid *.import"

var _excluded := PackedStringArray()
var _preset: EditorExportPreset
var _listed: Dictionary[String, bool] = {}
var _extension_list := PackedByteArray()


func _init(preset: EditorExportPreset) -> void:
	_preset = preset
	for pattern in preset.get_exclude_filter().split(",", false):
		_excluded.append(pattern.strip_edges())


## The text of the extension's description, under whichever name the project has it.
static func extension() -> PackedByteArray:
	return FileAccess.get_file_as_bytes(Launcher.EXTENSIONS.filter(FileAccess.file_exists).front())


## Every file below a folder. With [param as_godot_sees_it], less those that Godot ignores.
static func below(folder: String, as_godot_sees_it := false) -> PackedStringArray:
	var found := PackedStringArray()
	var entries := DirAccess.open(folder)
	if not entries or (as_godot_sees_it and entries.file_exists(".gdignore")):
		return found
	entries.include_hidden = not as_godot_sees_it
	for name in entries.get_files():
		found.append(folder.path_join(name))
	for name in entries.get_directories():
		if not (as_godot_sees_it and name.begins_with(".")):
			found.append_array(below(folder.path_join(name), as_godot_sees_it))
	return found


func leaves_out_the_addon() -> bool:
	return _is_excluded(ADDON + "executors/python/launcher.gd")


## The files to add as they are.
func list() -> PackedStringArray:
	for path in below("res://", true):
		var is_model := path.get_extension().to_lower() in MODELS or path.matchn(TOKENIZERS)
		if (is_model or _is_for_the_game(path)) and not _is_excluded(path):
			_listed[path] = true
	return PackedStringArray(_listed.keys())


## Whether Godot should skip a file, because it was added already or is for the editor.
func is_dealt_with(path: String) -> bool:
	if path.begins_with(ADDON) and not _is_for_the_game(path):
		return true
	# What an importer made of a file is needed beside the file itself.
	return path in _listed and not FileAccess.file_exists(path + ".import")


## Keeps the game from loading the extension at start-up. Godot copies its own list of extensions
## into the pack, skipped or not, so the entry is taken out until [method restore_extension].
func hide_extension() -> void:
	if not FileAccess.file_exists(_extension_list_path()):
		return
	_extension_list = FileAccess.get_file_as_bytes(_extension_list_path())
	var others := _extension_list.get_string_from_utf8().replace(Launcher.EXTENSIONS[0], "")
	FileAccess.open(_extension_list_path(), FileAccess.WRITE).store_string(others)


func restore_extension() -> void:
	if _extension_list:
		FileAccess.open(_extension_list_path(), FileAccess.WRITE).store_buffer(_extension_list)


func _is_for_the_game(path: String) -> bool:
	var name := path.trim_prefix(ADDON)
	return name != path and not Array(NOT_PACKED.split(" ")).any(name.match)


func _is_excluded(path: String) -> bool:
	for pattern in _excluded:
		if path.matchn(pattern) or path.trim_prefix("res://").matchn(pattern):
			return true
	match _preset.get_export_filter():
		EditorExportPreset.EXCLUDE_SELECTED_RESOURCES:
			return _preset.has_export_file(path)
		EditorExportPreset.EXPORT_CUSTOMIZED:
			return _mode_of(path) == EditorExportPreset.MODE_FILE_REMOVE
	return false


# A file takes the mode of the nearest folder that has one.
func _mode_of(path: String) -> EditorExportPreset.FileExportMode:
	var mode := _preset.get_file_export_mode(path)
	if mode != EditorExportPreset.MODE_FILE_NOT_CUSTOMIZED or path == "res://":
		return mode
	return _mode_of(path.trim_suffix("/").get_base_dir().path_join(""))


static func _extension_list_path() -> String:
	var is_hidden: bool = ProjectSettings.get_setting(
		"application/config/use_hidden_project_data_directory"
	)
	return "res://%sgodot/extension_list.cfg" % ("." if is_hidden else "")
