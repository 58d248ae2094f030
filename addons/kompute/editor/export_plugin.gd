@tool
extends EditorExportPlugin
## Gives an exported game the addon, its models, baked plans and, if the preset says so, Python.

enum Runtime { NONE, PYTHON }

const Baker := preload("baker.gd")
const Bundle := preload("../executors/python/bundle.gd")
const Check := preload("export_check.gd")
const Files := preload("export_files.gd")
const Launcher := preload("../executors/python/launcher.gd")
const Interpreter := preload("../executors/python/interpreter.gd")
const PlanPool := preload("plan_pool.gd")

const RUNTIME := "kompute/runtime"
const ARCHIVES: Array[String] = ["kompute/python_archive", "kompute/second_python_archive"]
const WHEELS := "kompute/wheels"
const DESKTOPS: Array[String] = ["Linux", "Windows", "macOS"]

var _files: Files
var _has_python := false
# Null unless the game is exported without Python.
var _check: Check
var _scratch: DirAccess


# Plugins run in the order of their names. This one must see the addon's files before
# "GDExtension" and "GDScript" add them.
func _get_name() -> String:
	return "Addon: Kompute"


func _supports_platform(_platform: EditorExportPlatform) -> bool:
	return true


func _get_export_options(platform: EditorExportPlatform) -> Array[Dictionary]:
	if platform.get_os_name() not in DESKTOPS:
		return []
	var options: Array[Dictionary] = [
		_option(RUNTIME, Runtime.PYTHON, PROPERTY_HINT_ENUM, "None,Python")
	]
	# A universal app needs a Python for each of its two architectures.
	for name: String in ARCHIVES.slice(0, 2 if platform.get_os_name() == "macOS" else 1):
		options.append(_option(name, "", PROPERTY_HINT_GLOBAL_FILE, "*.gz,*.tgz,*.zip"))
	options.append(_option(WHEELS, "", PROPERTY_HINT_GLOBAL_DIR, ""))
	return options


func _get_export_option_visibility(_platform: EditorExportPlatform, option: String) -> bool:
	return not (option in ARCHIVES or option == WHEELS) or get_option(RUNTIME) == Runtime.PYTHON


func _get_export_option_warning(platform: EditorExportPlatform, option: String) -> String:
	if option != ARCHIVES[0] or get_option(RUNTIME) != Runtime.PYTHON:
		return ""
	var lacking := Array(_platforms(platform)).filter(_needs_archive)
	if lacking.size() <= _archives().size():
		return ""
	var message := "Kompute needs a Python for %s. Name an archive of it under %s, %s."
	var options := "Python Archive" + (" and Second Python Archive" if lacking.size() > 1 else "")
	var other_way := "or set Kompute > Runtime to None"
	return message % [" and for ".join(lacking), "Kompute > " + options, other_way]


func _export_begin(
	_features: PackedStringArray, _is_debug: bool, path: String, _flags: int
) -> void:
	var system := get_export_platform().get_os_name()
	_has_python = system in DESKTOPS and get_option(RUNTIME) != Runtime.NONE
	_files = Files.new(get_export_preset())
	if _files.leaves_out_the_addon():
		return
	_files.hide_extension()
	var listed := _files.list()
	for file in listed:
		add_file(file, FileAccess.get_file_as_bytes(file), false)
	_bake_and_check(listed)
	var plans := PlanPool.files_for(Baker.files())
	for file in plans:
		add_file(file, plans[file], false)
	var config := '[python]\nexported="%s"\n' % ("python" if _has_python else "none")
	add_file(Launcher.CONFIG, config.to_utf8_buffer(), false)
	if _has_python:
		add_file(Launcher.EXTENSIONS[1], Files.extension(), false)
	if system not in DESKTOPS or path.get_extension() == "pck":  # A pack has nothing beside it.
		return
	var platforms := _platforms(get_export_platform())
	if system != "macOS" and path.get_extension() != "zip":  # Godot makes those afresh.
		_remove_earlier_python(platforms[0], _absolute(path).get_base_dir())
	if _has_python:
		_add_python(platforms)


func _export_file(path: String, _type: String, _features: PackedStringArray) -> void:
	if _files.is_dealt_with(path):
		skip()
	elif _check:
		_check.check_file(path)
		_report_check()


func _export_end() -> void:
	_files.restore_extension()
	_files = null
	_check = null
	_scratch = null


# `listed` are the files that this plugin adds itself. Godot brings the others to _export_file.
func _bake_and_check(listed: PackedStringArray) -> void:
	var baker := Baker.new()
	var problems := baker.bake_project()
	if _has_python:
		_say(EditorExportPlatform.EXPORT_MESSAGE_WARNING, problems)
		return
	# The check reports a failure only if it is in a note, or in a file that the preset takes.
	var built_in := baker.library.find(Baker.Request.new())
	if built_in.failed:
		_fail([built_in.error])
		return
	_say(EditorExportPlatform.EXPORT_MESSAGE_WARNING, baker.loose_problems)
	_check = Check.new(baker, _has_renderer())
	for file in listed:
		if not file.begins_with(Files.ADDON):
			_check.check_file(file)
	_report_check()


func _report_check() -> void:
	_say(EditorExportPlatform.EXPORT_MESSAGE_WARNING, _check.warnings)
	if _check.errors:
		_fail(_check.errors)
	_check.warnings = []
	_check.errors = []


func _fail(errors: PackedStringArray) -> void:
	_say(EditorExportPlatform.EXPORT_MESSAGE_ERROR, errors)
	# A plugin cannot stop an export, but a file that cannot be copied does.
	add_shared_object(_absolute("(stopped by Kompute: see its errors above)"), [], "")


func _remove_earlier_python(platform: String, folder: String) -> void:
	var earlier := folder.path_join(Bundle.FOLDER).path_join(platform)
	if not FileAccess.file_exists(earlier.path_join(Bundle.MANIFEST)):
		return
	var reply := Interpreter.new().request("export.discard", [earlier])
	if reply.failed:
		_say(EditorExportPlatform.EXPORT_MESSAGE_WARNING, [reply.error])
	DirAccess.remove_absolute(earlier.get_base_dir())  # If no other platform's is left in it.
	DirAccess.remove_absolute(folder.path_join(Bundle.loader(platform)))


func _add_python(platforms: PackedStringArray) -> void:
	_scratch = DirAccess.create_temp("kompute")
	var runtime := _scratch.get_current_dir().path_join(Bundle.FOLDER)
	var arguments := [runtime, platforms, _archives(), _path_in(WHEELS)]
	var reply := Interpreter.new().request("export.assemble", arguments)
	if reply.failed:
		_fail([reply.error])
		return
	_say(EditorExportPlatform.EXPORT_MESSAGE_INFO, reply.value.summaries)
	_say(EditorExportPlatform.EXPORT_MESSAGE_WARNING, reply.value.warnings)
	for platform in platforms:
		add_shared_object(Launcher.ADDON + "/bin/" + Bundle.loader(platform), [], "")
	if not platforms[0].begins_with("macos"):
		add_shared_object(runtime, [], "")
		return
	# Godot would take a whole folder for a framework.
	for file in Files.below(runtime):
		var inside := file.get_base_dir().trim_prefix(runtime.get_base_dir())
		add_shared_object(file, [], "Contents/Resources" + inside)


func _platforms(platform: EditorExportPlatform) -> PackedStringArray:
	var system := platform.get_os_name().to_lower()
	var architecture: String = get_export_preset().get("binary_format/architecture")
	if architecture == "universal":
		return [system + ".x86_64", system + ".arm64"]
	return [system + "." + architecture]


func _archives() -> Array:
	return ARCHIVES.map(_path_in).filter(func(path: String) -> bool: return path != "")


func _has_renderer() -> bool:
	var preset := get_export_preset()
	var method: String = preset.get_project_setting("rendering/renderer/rendering_method")
	return method != "gl_compatibility" and not preset.is_dedicated_server()


func _path_in(option: String) -> String:
	var path: String = get_option(option) if get_export_preset().has(option) else ""
	# Windows puts quotes round a path that it copies.
	path = path.strip_edges().trim_prefix('"').trim_suffix('"')
	return _absolute(path) if path else ""


func _say(type: EditorExportPlatform.ExportMessageType, messages: PackedStringArray) -> void:
	for message in messages:
		get_export_platform().add_message(type, "Kompute", message)


# The editor's own Python serves this machine, and the addon's zip brings one for its platform.
static func _needs_archive(platform: String) -> bool:
	var is_unpacked := DirAccess.dir_exists_absolute(Launcher.ADDON + "/runtime/" + platform)
	return platform != Bundle.this_platform() and not is_unpacked


static func _absolute(path: String) -> String:
	var whole := "res://".path_join(path) if path.is_relative_path() else path
	return ProjectSettings.globalize_path(whole)


static func _option(name: String, value: Variant, hint: PropertyHint, text: String) -> Dictionary:
	return {
		"option": {"name": name, "type": typeof(value), "hint": hint, "hint_string": text},
		"default_value": value,
		"update_visibility": true,
	}
