@tool
class_name KomputeFileLoader
extends ResourceFormatLoader
## Lets [method @GDScript.load] open [code].kpmodel[/code] and [code].kpdata[/code] files.
##
## Godot makes one by itself, and finds it by its class name. Games have no use for it.

const _CLASSES := {"kpmodel": "KomputeModel", "kpdata": "KomputeDataset"}
const _SCRIPTS := {"kpmodel": "model.gd", "kpdata": "dataset.gd"}
const _UNLOADED := "res://addons/kompute/files/unloaded.gd"


func _get_recognized_extensions() -> PackedStringArray:
	return _CLASSES.keys()


func _handles_type(type: StringName) -> bool:
	return type == &"Resource" or String(type) in _CLASSES.values()


func _get_resource_type(path: String) -> String:
	return "Resource" if _extension(path) in _CLASSES else ""


func _get_resource_script_class(path: String) -> String:
	return _CLASSES.get(_extension(path), "")


func _load(path: String, _original: String, _use_threads: bool, _cache_mode: int) -> Variant:
	var resource: Resource = load("res://addons/kompute/nodes/" + _SCRIPTS[_extension(path)]).new()
	# This may be on a thread, while the game saves.
	load(_UNLOADED).add(path, resource)
	var error: Error = resource.load_file(path)
	if error == OK:
		load(_UNLOADED).remove(path, resource)
	return resource if error == OK else error as Variant


static func _extension(path: String) -> String:
	return path.get_extension().to_lower()
