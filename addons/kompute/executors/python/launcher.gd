@tool
extends RefCounted
## Brings Python and the bridge up: joins an interpreter if one is running, or starts the one that
## python.cfg names, or a bundled one. Each step returns an error message, empty on success.

const Bundle := preload("bundle.gd")

const ADDON := "res://addons/kompute"
const CONFIG := ADDON + "/python.cfg"
const HOST := &"KomputeHost"
## Godot loads the first at start-up. The zip and exported games have the second, which it passes
## over: it aborts a command-line import that finds a new extension.
const EXTENSIONS: Array[String] = [ADDON + "/kompute.gdextension", ADDON + "/kompute.host"]
const CURE := (
	'Run `pip install ".[onnx]"` in a clone of Kompute for Godot, with Python 3.11 or later, '
	+ "then run `kpcore godot install` with this project's folder."
)
const CURE_IN_A_GAME := "Install the game again, and keep all its files together."
const CURE_FOR_THE_ZIP := "Unpack the addon's zip for this platform into the project again."
const PROBE_LIMIT_MS := 20_000

## Set at quit, so that a Python that hangs does not hold the game up.
var is_abandoned := false

var _owns_interpreter := false


## Whether a Python is set up or was shipped. It starts nothing, so that Python may yet fail.
static func has_python() -> bool:
	if _setting("exported"):
		return _setting("exported") == "python"
	var is_shared := DirAccess.dir_exists_absolute(ADDON.path_join("packages"))
	return is_shared or not (_setting("executable") + _bundle()).is_empty()


## For a node in the editor.
static func warnings() -> PackedStringArray:
	if has_python():
		return []
	return ["No Python is set up here. Run `kpcore godot install` with this project's folder."]


## Registers the native class if Godot has not. Call it on the main thread.
func load_host() -> void:
	if ClassDB.class_exists(HOST) or not _has_native_library():
		return
	for extension in EXTENSIONS:
		if FileAccess.file_exists(extension):
			GDExtensionManager.load_extension(extension)
			return


func start() -> String:
	if _setting("exported") == "none":
		return (
			"This game was exported without Python, which this call needs. "
			+ "In a desktop export preset, set Kompute > Runtime to Python."
		)
	if FileAccess.file_exists("res://project.binary") and not FileAccess.file_exists(CONFIG):
		return (
			"This game was exported with the Kompute plugin disabled, so it has no Python. "
			+ "Enable the plugin under Project Settings > Plugins, and export again."
		)
	var bundle := _bundle()
	var cure := CURE_IN_A_GAME if _setting("exported") else CURE_FOR_THE_ZIP if bundle else CURE
	if not ClassDB.class_exists(HOST):
		var folder := "the game's folder" if _setting("exported") else ADDON.path_join("bin")
		return "The addon's native library for this platform is not in %s. %s" % [folder, cure]
	if _ask_host(&"join", PackedByteArray()):
		var python := bundle if bundle else _setting("executable")
		if python.is_empty():
			return "No Python is set up: %s is missing or damaged. %s" % [CONFIG, CURE]
		var problem := _launch(Bundle.examine(bundle) if bundle else _probe(python))
		if problem:
			return "The Python at %s cannot be used: %s. %s" % [python, problem, cure]
		_owns_interpreter = true
	if not _owns_interpreter and not _setting("exported"):
		cure = CURE  # The zip's packages are for its own Python, and not for a shared one.
	var error := _boot(bundle)
	return "%s. %s" % [error, cure] if error else ""


func _launch(found: Dictionary) -> String:
	if found.has("error"):
		return found.error
	var request := PackedByteArray()
	for text: String in [found.executable, found.home]:
		request.append_array(text.to_wchar_buffer())
		request.resize(request.size() + " ".to_wchar_buffer().size())
	for library: String in found.libraries:
		request.append_array(_terminated(library))
	return _ask_host(&"launch", request)


func _probe(executable: String) -> Dictionary:
	if not FileAccess.file_exists(executable):
		return {"error": "the file does not exist"}
	var arguments := ["-I", "-X", "utf8", _on_disk(ADDON.path_join("python/bridge/probe.py"))]
	var process := OS.execute_with_pipe(executable, arguments, false)
	if process.is_empty():
		return {"error": "it could not be run"}
	var deadline := Time.get_ticks_msec() + PROBE_LIMIT_MS
	while OS.is_process_running(process.pid):
		if is_abandoned or Time.get_ticks_msec() > deadline:
			OS.kill(process.pid)
			return {"error": "it did not answer within %d ms" % PROBE_LIMIT_MS}
		OS.delay_msec(2)
	var json := JSON.new()
	if json.parse(_last_lines(process.stdio, 1)) == OK and json.data is Dictionary:
		return json.data.merged({"executable": executable, "libraries": [json.data.get("library")]})
	return {"error": "it does not start (%s)" % _last_lines(process.stderr, 6)}


func _boot(bundle: String) -> String:
	var addon := bundle if _setting("exported") else _on_disk(ADDON)
	var bridge := addon.path_join("bridge" if _setting("exported") else "python/bridge")
	var path := bridge.path_join("boot.py")
	var source := FileAccess.get_file_as_string(path) if FileAccess.file_exists(path) else ""
	if source.is_empty():
		return "The addon's bridge folder is missing from %s" % addon
	var arguments := {
		"addon": addon,
		"bridge": bridge,
		"paths": _config().get_value("python", "paths", []),
		"owned": _owns_interpreter,
		"bytecode": _on_disk("user://kompute_bytecode") if bundle else "",
		"verbose": OS.is_stdout_verbose(),
	}
	var quoted := JSON.stringify(JSON.stringify(arguments))
	source += "\nimport json\ninvoke = boot(**json.loads(%s))\n" % quoted
	return _ask_host(&"boot", _terminated(source))


# The folder of the bundled Python to start, if any. One that python.cfg names comes first.
static func _bundle() -> String:
	if _setting("exported"):
		return Bundle.of_game()
	var folder := ADDON.path_join("runtime")
	if _setting("executable") or not DirAccess.dir_exists_absolute(folder):
		return ""
	return _on_disk(folder.path_join(Bundle.this_platform()))


# Godot would log three errors of its own for a library that is not there.
static func _has_native_library() -> bool:
	var beside := OS.get_executable_path().get_base_dir()
	var name := Bundle.loader(Bundle.this_platform())
	for folder: String in [ADDON.path_join("bin"), beside, beside.path_join("../Frameworks")]:
		if FileAccess.file_exists(folder.path_join(name)):
			return true
	return false


static func _config() -> ConfigFile:
	var config := ConfigFile.new()
	return config if config.load(CONFIG) == OK else ConfigFile.new()


static func _setting(key: String) -> String:
	return str(_config().get_value("python", key, ""))


static func _on_disk(path: String) -> String:
	return ProjectSettings.globalize_path(path)


static func _ask_host(method: StringName, request: PackedByteArray) -> String:
	var reply: PackedByteArray = ClassDB.class_call_static(HOST, method, request)
	return reply.get_string_from_utf8()


static func _terminated(text: String) -> PackedByteArray:
	return text.to_utf8_buffer() + PackedByteArray([0])


static func _last_lines(pipe: FileAccess, count: int) -> String:
	var text := pipe.get_buffer(1 << 16).get_string_from_utf8()
	return " ".join(text.split("\n", false).slice(-count)).strip_edges()
