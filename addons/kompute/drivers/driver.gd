@tool
extends RefCounted
## The work behind a node. This part sends its requests, and reports how they ended.
##
## Godot compiles a node's script at start-up, and its driver later, on another thread.

const Link := preload("link.gd")
const MOST_LOGGED := 64

var link := Link.new()
var last_error := ""

# It owns this, and so outlives it.
var _node: Node
# What has been logged since a long call last succeeded.
var _logged: Dictionary[String, bool] = {}


func _init(node: Node) -> void:
	_node = node
	link.ended.connect(_on_ended)
	link.request_failed.connect(_on_request_failed)


## The node is being freed.
func close() -> void:
	link.close(_node.finished)


## The result of a blocking operation. If it fails, that is reported. Any thread may call it.
func request(operation: String, arguments: Array, fallback: Variant) -> Variant:
	var reply := link.request(operation, arguments)
	if not reply.has_failed():
		return reply.value
	fail(reply.value)
	return fallback


## Reports that a blocking call failed. Any thread may call it.
func fail(cause: String) -> void:
	if Thread.is_main_thread():
		# The signal is deferred so that a handler may repeat the call, and so that it can be awaited.
		_node.emit_signal.call_deferred(&"failed", _log(cause))
	else:
		fail.call_deferred(cause)


# Overridden to announce a success, just before the finished signal.
func _on_succeeded() -> void:
	pass


func _on_ended(ok: bool, error: String) -> void:
	if ok:
		_logged.clear()
		_on_succeeded()
	elif error:
		_on_request_failed(error)
	_node.finished.emit(ok)


func _on_request_failed(error: String) -> void:
	_node.failed.emit(_log(error))


func _log(cause: String) -> String:
	var script: Script = _node.get_script()
	while script.get_global_name().is_empty() and script.get_base_script():
		script = script.get_base_script()
	var where := str(_node.get_path()) if _node.is_inside_tree() else str(_node.name)
	last_error = ("%s %s" % [script.get_global_name(), where]).strip_edges() + ": " + cause
	# A call that fails in every frame is logged once.
	if last_error not in _logged:
		push_error(last_error)
	if _logged.size() >= MOST_LOGGED:
		_logged.clear()
	_logged[last_error] = true
	return last_error
