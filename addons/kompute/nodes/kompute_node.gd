@tool
extends Node
## What Kompute's nodes have in common: cancelling, errors, and a link that is made on first use.

## A call failed. [param message] names the node, the cause and the cure.
signal failed(message: String)
## A long call is over. It comes exactly once for each, in a later frame, whether the call
## succeeded, failed or was cancelled.
signal finished(ok: bool)

const _ADDON := "res://addons/kompute/"
const _MOST_LOGGED := 64

# A link.gd. Naming its type would compile the whole addon at start-up, which triples that cost.
var _link: RefCounted
var _last_error := ""
# What has been logged since a long call last succeeded.
var _logged: Dictionary[String, bool] = {}


func _notification(what: int) -> void:
	if what == NOTIFICATION_PREDELETE and _link:
		_link.close(finished)


func _get_configuration_warnings() -> PackedStringArray:
	if load(_ADDON + "service/launcher.gd").has_python():
		return []
	return ["No Python is set up here. Run `kpcore godot install` with this project's folder."]


## Stops the long call that is running, if any. [signal finished] follows with [code]false[/code].
func cancel() -> void:
	if _link:
		_link.cancel()


## The message of the latest failure, available as soon as a blocking call returns.
func get_last_error() -> String:
	return _last_error


## The devices that can be asked for, each with an [code]id[/code], a [code]name[/code] and a
## [code]kind[/code]. Await the result. It starts Python, so it also serves as a warm-up.
func list_devices_async() -> Signal:
	return _linked().request_async("system.devices", [], [])


func _linked() -> RefCounted:
	if not _link:
		_link = load(_ADDON + "nodes/link.gd").new()
		_link.progressed.connect(_on_progressed)
		_link.ended.connect(_on_ended)
		_link.request_failed.connect(_on_request_failed)
	return _link


func _is_ready() -> bool:
	return _link != null and _link.is_ready()


# Overridden by nodes that the renderer can serve. It is empty if this one works without Python.
func _why_python_is_needed() -> String:
	return "It runs only in Python. Set the preset's Kompute > Runtime to Python, or leave it out."


func _why_device_needs_python(device: String) -> String:
	if device in ["auto", "renderer"]:
		return ""
	return 'Its device is "%s". Set it to "auto" or "renderer".' % device


func _request(operation: String, arguments: Array, fallback: Variant) -> Variant:
	var reply: RefCounted = _linked().request(operation, arguments)
	if not reply.has_failed():
		return reply.value
	_fail(reply.value)
	return fallback


func _begin_long_call(operation: String, arguments: Array, controls: Dictionary) -> void:
	_last_error = ""
	_linked().begin_long_call(operation, arguments, controls)


# Overridden to turn a report from Python into the node's own signals.
func _on_progressed(_report: Dictionary) -> void:
	pass


# Overridden to announce a success, just before the finished signal.
func _on_succeeded() -> void:
	pass


func _on_ended(ok: bool, error: String) -> void:
	if ok:
		_logged.clear()
		_on_succeeded()
	elif error:
		failed.emit(_log(error))
	finished.emit(ok)


func _on_request_failed(error: String) -> void:
	failed.emit(_log(error))


# The signal is deferred so that a handler may repeat the call, and so that it can be awaited.
func _fail(cause: String) -> void:
	emit_signal.call_deferred(&"failed", _log(cause))


func _log(cause: String) -> String:
	var script: Script = get_script()
	while script.get_global_name().is_empty() and script.get_base_script():
		script = script.get_base_script()
	var where := str(get_path()) if is_inside_tree() else str(name)
	var message := ("%s %s" % [script.get_global_name(), where]).strip_edges() + ": " + cause
	# A call that fails in every frame is logged once.
	if message not in _logged:
		push_error(message)
	if _logged.size() >= _MOST_LOGGED:
		_logged.clear()
	_logged[message] = true
	_last_error = message
	return message
