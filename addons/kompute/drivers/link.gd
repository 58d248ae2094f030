@tool
extends RefCounted
## One node's use of the service: its object in a back end, and its one long call at a time.
##
## Every operation gets the handle of that object as its first argument.

## The long call has done a slice of work.
signal progressed(report: Dictionary)
## A long call is over. [param error] is empty if it succeeded or was cancelled.
signal ended(ok: bool, error: String)
signal request_failed(error: String)

const Job := preload("../service/job.gd")
const Reply := preload("../service/reply.gd")
const Service := preload("../service/service.gd")
# The method that GDScript connects to a signal in order to await it.
const AWAIT_CALLBACK := &"_signal_callback"

var _service: Service = Service.shared()
var _home := _service.new_home()
var _long_call: Job
# Cancelled calls stay here until they have ended.
var _unfinished: Array[Job] = []


## A freed node cannot emit, so whoever awaits one of its signals is moved to another.
static func move_awaits(from: Signal, to: Signal) -> void:
	for connection: Dictionary in from.get_connections():
		if connection.callable.get_method() == AWAIT_CALLBACK:
			to.connect(connection.callable, CONNECT_ONE_SHOT)


## Whether a request would be answered without first starting Python.
func is_ready() -> bool:
	return _home.is_ready()


## See [code]service/home.gd[/code].
func predict_floats(values: PackedFloat32Array) -> PackedFloat32Array:
	return _home.predict_floats(values)


func python() -> RefCounted:
	return _service.backends.python


func is_busy() -> bool:
	return _long_call != null


func request(operation: String, arguments: Array) -> Reply:
	return _home.request(operation, arguments)


## Runs an operation that makes a new object. Only if it succeeds is the old one given up.
func replace(operation: String, arguments: Array) -> Reply:
	# A slice of work may still be running on the old object, so the new one has its own handle.
	var home := _service.new_home()
	var reply := home.request(operation, arguments)
	if not reply.has_failed():
		cancel()
		_service.release(_home)
		_home = home
	return reply


## A request that [param is_quiet] answers its fallback without reporting the failure.
func request_async(
	operation: String, arguments: Array, fallback: Variant, is_quiet := false
) -> Signal:
	var job := Job.new(_home, operation, arguments, fallback)
	if not is_quiet:
		job.ended.connect(_on_request_ended)
	_service.submit(job)
	return job.answered


func begin_long_call(operation: String, arguments: Array, controls: Dictionary) -> void:
	cancel()
	_long_call = Job.new(_home, operation, arguments, false)
	_long_call.controls = controls
	_long_call.progressed.connect(_on_long_call_progressed)
	_long_call.ended.connect(_on_long_call_ended.bind(_long_call), CONNECT_ONE_SHOT)
	_unfinished.append(_long_call)
	_service.submit(_long_call)


func set_control(key: String, value: Variant) -> void:
	if _long_call:
		_long_call.controls[key] = value


func cancel() -> void:
	if _long_call:
		_long_call.is_cancelled = true
		_long_call = null


## Frees the object. Whoever awaits [param finished] gets the cancelled job's [code]false[/code].
func close(finished: Signal) -> void:
	cancel()
	_service.release(_home)
	if _unfinished:
		move_awaits(finished, _unfinished[0].answered)


func _on_long_call_progressed(report: Dictionary) -> void:
	progressed.emit(report)


func _on_long_call_ended(result: Variant, error: String, job: Job) -> void:
	if result is Dictionary:
		progressed.emit(result)
	_unfinished.erase(job)
	if _long_call == job:
		_long_call = null
	ended.emit(error.is_empty() and not job.is_cancelled, error)


func _on_request_ended(_result: Variant, error: String) -> void:
	if error:
		request_failed.emit(error)
