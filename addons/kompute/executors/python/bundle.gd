@tool
extends RefCounted
## A Python that travels with a game or with the addon, as kpcore/godot_install/bundle lays it out.

## The folder beside an exported game that holds one bundle for each architecture.
const FOLDER := "kompute_runtime"
const MANIFEST := "runtime.json"


static func this_platform() -> String:
	return "%s.%s" % [OS.get_name().to_lower(), Engine.get_architecture_name()]


## The name of the addon's native library for a platform.
static func loader(platform: String) -> String:
	var suffix: String = {"windows": "dll", "macos": "dylib"}.get(platform.get_basename(), "so")
	return "kompute.%s.%s" % [platform, suffix]


static func of_game() -> String:
	var beside := OS.get_executable_path().get_base_dir()
	if OS.has_feature("macos"):
		beside = beside.get_base_dir().path_join("Resources")
	return beside.path_join(FOLDER).path_join(this_platform())


## What to launch, or an [code]error[/code]. A Python that lacks a part ends the whole process as
## it starts, so every file is checked first.
static func examine(folder: String) -> Dictionary:
	var path := folder.path_join(MANIFEST)
	if not FileAccess.file_exists(path):
		return {"error": "%s is missing" % MANIFEST}
	var json := JSON.new()
	if json.parse(FileAccess.get_file_as_string(path)) != OK or not _is_manifest(json.data):
		return {"error": "%s is damaged" % MANIFEST}
	var manifest: Dictionary = json.data
	for name: String in manifest.sizes:
		var file := folder.path_join(name)
		if not FileAccess.file_exists(file):
			return {"error": "%s is missing" % name}
		var size: int = manifest.sizes[name]
		var digest: String = manifest.digests.get(name, "")
		if (
			(size >= 0 and FileAccess.get_size(file) != size)
			or (digest and FileAccess.get_sha256(file) != digest)
		):
			return {"error": "%s is damaged" % name}
	var separator := "\\" if OS.has_feature("windows") else "/"
	var base := folder.replace("/", separator) + separator
	return {
		"executable": base + manifest.program,
		"home": "",
		"libraries": manifest.libraries.map(func(name: String) -> String: return base + name),
	}


static func _is_manifest(value: Variant) -> bool:
	return (
		value is Dictionary
		and value.get("program") is String
		and value.get("libraries") is Array
		and value.get("digests") is Dictionary
		and value.get("sizes") is Dictionary
	)
