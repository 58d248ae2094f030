@tool
extends RefCounted
## The work behind a node. This part starts its calls, and reports how they ended.

const Call := preload("call.gd")
const Listeners := preload("listeners.gd")
const Placement := preload("../executors/placement.gd")
const Result := preload("../values/result.gd")
const Service := preload("service.gd")
const MOST_LOGGED := 64
const MOST_CALLS_AT_ONCE := 4
# The method that GDScript connects to a signal in order to await it.
const AWAIT_CALLBACK := &"_signal_callback"

var last_error := ""

# It owns this, and so outlives it.
var _node: Node
var _service: Service = Service.shared()
var _lane := Service.Workers.Lane.new(MOST_CALLS_AT_ONCE)
# What has been logged since a long call last succeeded.
var _logged: Dictionary[String, bool] = {}
# The trainings or calls that are still to emit `finished`, in order, even if they were cancelled.
# One that a later one has replaced has those who were listening by then, and any other has null.
var _unfinished: Dictionary[RefCounted, Listeners] = {}


func _init(node: Node) -> void:
	_node = node


## The node is being freed.
func close() -> void:
	if _unfinished:
		_move_awaits(_unfinished.keys()[-1].answered)


func cancel(_call: Call = null) -> void:
	pass


## Another long call is about to begin. Only these listeners hear how the earlier ones ended.
func supersede(_call: Call, listeners: Listeners) -> void:
	for earlier in _unfinished:
		if not _unfinished[earlier]:
			_unfinished[earlier] = listeners


func list_devices(call: Call) -> void:
	_start(call, _service.executors.devices, [])


## Reports that a blocking call failed. Any thread may call it.
func fail(cause: String) -> void:
	if Thread.is_main_thread():
		# The signal is deferred so that a handler may repeat the call, and so that it can be awaited.
		_node.emit_signal.call_deferred(&"failed", _log(cause))
	else:
		fail.call_deferred(cause)


## The value of a blocking call. If that failed, this is reported. Any thread may call it.
func value_of(result: Result, fallback: Variant) -> Variant:
	if not result.failed:
		return result.value
	fail(result.error)
	return fallback


## The same, for a call that gives an [enum Error].
func code_of(result: Result) -> Error:
	value_of(result, null)
	return result.code


# `work` runs on a worker and gives a Result. It must not refer to this host.
func _start(call: Call, work: Callable, fallback: Variant, lane := _lane) -> void:
	call.set_work(work)
	call.fallback = fallback
	call.on_ended = _on_call_ended
	_service.workers.submit(lane, call)


func _on_call_ended(call: Call) -> void:
	if call.result.failed:
		_report(call.result.error)


func _report(cause: String) -> void:
	_node.failed.emit(_log(cause))


# Emits `finished` for one of `_unfinished`.
func _finish(ended: RefCounted, ok: bool) -> void:
	var listeners: Listeners = _unfinished.get(ended)
	_unfinished.erase(ended)
	if listeners:
		listeners.tell(ok)
	else:
		_node.finished.emit(ok)


# A freed node cannot emit, so whoever awaits the end of its long call is moved to another signal.
func _move_awaits(to: Signal) -> void:
	for connection: Dictionary in _node.finished.get_connections():
		if connection.callable.get_method() == AWAIT_CALLBACK:
			to.connect(connection.callable, CONNECT_ONE_SHOT)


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
