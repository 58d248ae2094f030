extends SceneTree
## Godot's half of [code]kpcore godot train[/code]. It plays a scene with a training run in it.
##
## The command gives it settings as JSON, and a folder. A file "stop" there asks for a checkpoint,
## and a file "outcome" answers with "finished", "stopped" or an error.

const Run := preload("../nodes/training_run.gd")


class ScriptErrors:
	extends Logger
	var first := ""

	func _log_error(
		_function: String,
		file: String,
		line: int,
		code: String,
		rationale: String,
		_editor_notify: bool,
		error_type: int,
		_backtraces: Array[ScriptBacktrace]
	) -> void:
		if error_type == ERROR_TYPE_SCRIPT and first.is_empty():
			first = "A script failed at %s:%d: %s" % [file, line, rationale if rationale else code]


var _given: Dictionary = JSON.parse_string(OS.get_cmdline_user_args()[0])
var _errors := ScriptErrors.new()
var _run: Run
var _has_answered := false


func _init() -> void:
	OS.add_logger(_errors)


func _initialize() -> void:
	seed(0)
	var packed: PackedScene = load(_given.scene) as PackedScene
	var scene := packed.instantiate() if packed else null
	if _errors.first or not scene:
		var cause := "%s could not be opened as a scene. Godot's messages are above." % _given.scene
		_answer(_errors.first if _errors.first else cause)
		if scene:
			scene.free()
		return
	node_added.connect(_on_node_added)
	root.ready.connect(_start)
	root.add_child(scene)
	current_scene = scene


func _finalize() -> void:
	OS.remove_logger(_errors)


func _on_node_added(node: Node) -> void:
	if node is not Run or _run:
		return
	_run = node
	for property: String in _given.run:
		_run.set(property, _given.run[property])
	_run.progress.connect(_on_progress)
	_run._host().ended.connect(_on_ended)


func _start() -> void:
	if not _run:
		var run := Run.new()
		run.name = "KomputeTrainingRun"
		run.autostart = false
		root.add_child(run)
	if not _has_answered:
		_run.start()


func _on_progress(_steps_done: int) -> void:
	if _errors.first or FileAccess.file_exists(_given.folder.path_join("stop")):
		_run.cancel()


func _on_ended(ok: bool, error: String) -> void:
	_answer(_errors.first if _errors.first else error if error else "finished" if ok else "stopped")


func _answer(outcome: String) -> void:
	if not _has_answered:
		_has_answered = true
		FileAccess.open(_given.folder.path_join("outcome"), FileAccess.WRITE).store_string(outcome)
		quit()
