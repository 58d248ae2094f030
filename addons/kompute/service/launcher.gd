@tool
extends RefCounted
## Brings Python and the bridge up: joins an interpreter if one is running, or starts the one that
## python.cfg names. Each step returns an error message, which is empty on success.

const ADDON := "res://addons/kompute"
const HOST := &"KomputeHost"
const CURE := (
	"Install kpcore into Python 3.11 or later, "
	+ "then run `kpcore godot install` with this project's folder."
)
const PROBE_LIMIT_MS := 20_000

## Set at quit, so that a Python that hangs does not hold the game up.
var is_abandoned := false

var _owns_interpreter := false


## Registers the native class if Godot has not, as in a project that the editor never opened.
## Call it on the main thread.
func load_host() -> void:
	var extension := ADDON.path_join("kompute.gdextension")
	if not ClassDB.class_exists(HOST) and FileAccess.file_exists(extension):
		GDExtensionManager.load_extension(extension)


func start() -> String:
	if not ClassDB.class_exists(HOST):
		return "The addon's native library for this platform is not in %s/bin. %s" % [ADDON, CURE]
	var config := ConfigFile.new()
	var config_path := ADDON.path_join("python.cfg")
	var is_configured := config.load(config_path) == OK
	if _ask_host(&"join", PackedByteArray()):
		var executable := str(config.get_value("python", "executable", ""))
		if not is_configured or executable.is_empty():
			return "No Python is set up: %s is missing or damaged. %s" % [config_path, CURE]
		var problem := _launch(executable)
		if problem:
			return "The Python at %s cannot be used: %s. %s" % [executable, problem, CURE]
		_owns_interpreter = true
	var error := _boot(config.get_value("python", "paths", []))
	return "%s. %s" % [error, CURE] if error else ""


func _launch(executable: String) -> String:
	var found := _probe(executable)
	if found.has("error"):
		return found.error
	var request := PackedByteArray()
	for text: String in [executable, found.home]:
		request.append_array(text.to_wchar_buffer())
		request.resize(request.size() + " ".to_wchar_buffer().size())
	request.append_array(_terminated(found.library))
	return _ask_host(&"launch", request)


func _probe(executable: String) -> Dictionary:
	if not FileAccess.file_exists(executable):
		return {"error": "the file does not exist"}
	var arguments := ["-I", "-X", "utf8", _on_disk("bridge/probe.py")]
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
		return json.data
	return {"error": "it does not start (%s)" % _last_lines(process.stderr, 6)}


func _boot(paths: Variant) -> String:
	var source := FileAccess.get_file_as_string(_on_disk("bridge/boot.py"))
	if source.is_empty():
		return "The addon's bridge folder is missing from %s" % _on_disk("")
	var arguments := JSON.stringify([_on_disk(""), paths, _owns_interpreter])
	source += "\nimport json\ninvoke = boot(*json.loads(%s))\n" % JSON.stringify(arguments)
	return _ask_host(&"boot", _terminated(source))


func _on_disk(path: String) -> String:
	return ProjectSettings.globalize_path(ADDON.path_join(path))


static func _ask_host(method: StringName, request: PackedByteArray) -> String:
	var reply: PackedByteArray = ClassDB.class_call_static(HOST, method, request)
	return reply.get_string_from_utf8()


static func _terminated(text: String) -> PackedByteArray:
	return text.to_utf8_buffer() + PackedByteArray([0])


static func _last_lines(pipe: FileAccess, count: int) -> String:
	var text := pipe.get_buffer(1 << 16).get_string_from_utf8()
	return " ".join(text.split("\n", false).slice(-count)).strip_edges()
