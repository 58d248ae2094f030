@tool
extends Logger
## Overhears Godot's errors. A RenderingDevice reports a refusal only by logging one.

var _mutex := Mutex.new()
# The first error of each thread that listens.
var _heard: Dictionary[int, String] = {}


## Starts listening on the calling thread.
func listen() -> void:
	_mutex.lock()
	_heard[OS.get_thread_caller_id()] = ""
	_mutex.unlock()


## Stops listening, and returns the first error that the thread logged meanwhile, or nothing.
func heard() -> String:
	_mutex.lock()
	var error: String = _heard.get(OS.get_thread_caller_id(), "")
	_heard.erase(OS.get_thread_caller_id())
	_mutex.unlock()
	return " ".join(error.split("\n", false))


func _log_error(
	_function: String,
	_file: String,
	_line: int,
	code: String,
	rationale: String,
	_editor_notify: bool,
	error_type: int,
	_script_backtraces: Array[ScriptBacktrace]
) -> void:
	_mutex.lock()
	var thread := OS.get_thread_caller_id()
	if error_type != ERROR_TYPE_WARNING and thread in _heard and _heard[thread].is_empty():
		_heard[thread] = rationale if rationale else code
	_mutex.unlock()
