@tool
extends Node
## What Kompute's nodes have in common: an object in Python, one long call at a time, and errors.

## A call failed. [param message] names the node, the cause and the cure.
signal failed(message: String)
## A long call is over. It comes exactly once for each, in a later frame, whether the call
## succeeded, failed or was cancelled.
signal finished(ok: bool)

const _Job := preload("../service/job.gd")
const _Launcher := preload("../service/launcher.gd")
const _Reply := preload("../service/reply.gd")
const _Service := preload("../service/service.gd")
# The method that GDScript connects to a signal in order to await it.
const _AWAIT_CALLBACK := &"_signal_callback"

var _service: _Service
var _handle := 0
var _long_call: _Job
# Cancelled calls stay here until their finished signal is out.
var _unfinished: Array[_Job] = []
var _last_error := ""


func _notification(what: int) -> void:
	if what == NOTIFICATION_PREDELETE and _service:
		cancel()
		_hand_over_awaits()
		_service.release(_handle)


func _get_configuration_warnings() -> PackedStringArray:
	var addon: String = (_Launcher as Script).resource_path.get_base_dir().get_base_dir()
	if ClassDB.class_exists(_Launcher.HOST) and FileAccess.file_exists(addon + "/python.cfg"):
		return []
	return ["The addon is not tied to a Python on this machine. " + _Launcher.CURE]


## Stops the long call that is running, if any. [signal finished] follows with [code]false[/code].
func cancel() -> void:
	if _long_call:
		_long_call.is_cancelled = true
		_long_call = null


## The message of the latest failure, available as soon as a blocking call returns.
func get_last_error() -> String:
	return _last_error


## The devices that can be asked for, each with an [code]id[/code], a [code]name[/code] and a
## [code]kind[/code]. Await the result.
func list_devices_async() -> Signal:
	return _request_async("system.devices", [], [])


# The handle of this node's object in Python. Nothing is set up until it is first asked for.
func _object() -> int:
	if not _service:
		_service = _Service.shared()
		_handle = _service.new_handle()
	return _handle


func _is_python_ready() -> bool:
	return _service != null and _service.python.is_ready()


func _request(operation: String, arguments: Array, fallback: Variant) -> Variant:
	_object()
	var reply := _service.python.request(operation, arguments)
	if not reply.has_failed():
		return reply.value
	_fail(reply.value)
	return fallback


func _request_async(operation: String, arguments: Array, fallback: Variant) -> Signal:
	_object()
	var job := _Job.new(operation, arguments, fallback)
	job.ended.connect(_on_request_ended)
	_service.submit(job)
	return job.answered


func _begin_long_call(job: _Job) -> void:
	_object()
	cancel()
	_last_error = ""
	_long_call = job
	_unfinished.append(job)
	job.progressed.connect(_on_long_call_progressed)
	job.ended.connect(_on_long_call_ended.bind(job), CONNECT_ONE_SHOT)
	_service.submit(job)


# Overridden to turn a report from Python into the node's own signals.
func _on_long_call_progressed(_report: Dictionary) -> void:
	pass


# Overridden to announce the result. It runs just before the finished signal.
func _on_long_call_succeeded() -> void:
	pass


func _on_long_call_ended(result: Variant, error: String, job: _Job) -> void:
	if result is Dictionary:
		_on_long_call_progressed(result)
	_unfinished.erase(job)
	if _long_call == job:
		_long_call = null
	var ok := error.is_empty() and not job.is_cancelled
	if ok:
		_on_long_call_succeeded()
	elif error:
		failed.emit(_log(error))
	finished.emit(ok)


func _on_request_ended(_result: Variant, error: String) -> void:
	if error:
		failed.emit(_log(error))


# The signal is deferred so that a handler may repeat the call, and so that it can be awaited.
func _fail(cause: String) -> void:
	emit_signal.call_deferred(&"failed", _log(cause))


func _log(cause: String) -> String:
	var kind := (get_script() as Script).get_global_name()
	var where := str(get_path()) if is_inside_tree() else str(name)
	var message := ("%s %s" % [kind, where]).strip_edges() + ": " + cause
	# A call that fails in every frame is logged once.
	if message != _last_error:
		push_error(message)
	_last_error = message
	return message


# A freed node cannot emit, so whoever awaits its finished signal is moved to the cancelled job.
func _hand_over_awaits() -> void:
	if _unfinished.is_empty():
		return
	var job := _unfinished[0]
	job.fallback = false
	for connection in finished.get_connections():
		if connection.callable.get_method() == _AWAIT_CALLBACK:
			job.answered.connect(connection.callable, CONNECT_ONE_SHOT)
