@tool
extends RefCounted
## Where one node's object lives: in Python, or in the plan player. Any thread may use it.
##
## An operation that names a device settles that. The others follow the object.

const Backends := preload("backends.gd")
const Reply := preload("reply.gd")
const FloatRequest := preload("shortcut.gd")
## Operations that name a device, and which argument does. A Dictionary there has it as a key.
## The last two concern both back ends.
const ROUTED: Dictionary[String, int] = {
	"logistic.train": 1,
	"logistic.load": 2,
	"network.open": 3,
	"brain.open": 3,
	"shader.run": 2,
	"shader.run_async": 2,
	"shader.read": 2,
	"shader.read_async": 2,
	"release": 0,
	"system.devices": 0,
}
## With no object yet, these need not start Python for their answer.
const ON_NOTHING: Array[String] = ["logistic.predict", "logistic.predict_proba", "shader.clear"]

var handle: int

var _backends: Backends
var _prediction: FloatRequest
var _is_in_python := false

# The mutex guards what follows it.
var _mutex := Mutex.new()
# The device that put the object in the player. It is empty if Python has the object, or none does.
var _played_as := ""
# Why a model could not be opened. Until another is, every operation fails with it.
var _refusal := ""
var _revision := 0


func _init(backends: Backends, new_handle: int) -> void:
	_backends = backends
	handle = new_handle
	_prediction = FloatRequest.new("network.predict", handle)


## Whether a request would be answered without first starting Python.
func is_ready() -> bool:
	return _backends.python.is_ready() or not _place().played_as.is_empty()


## A network's outputs by the quickest way. With none, the caller makes an ordinary request.
func predict_floats(values: PackedFloat32Array) -> PackedFloat32Array:
	return _prediction.run(values) if _is_in_python else PackedFloat32Array()


## Runs an operation, or a job's first slice. An argument that is a [Callable] is called first, on
## this thread, to give the real argument or a [String] that says what is wrong with it.
func request(operation: String, arguments: Array, job := 0) -> Reply:
	var values := [handle]
	for argument: Variant in arguments:
		values.append(argument.call() if argument is Callable else argument)
		if argument is Callable and values[-1] is String:
			return Reply.new(Reply.Status.FAILED, values[-1])
	if _is_in_python and operation not in ROUTED:
		return _backends.python.request(operation, values, job)
	if operation == "release":
		return _backends.release(handle)
	if operation == "system.devices":
		return _backends.devices()
	var problem: String = _settle(operation, values) if operation in ROUTED else _place().refusal
	if problem:
		return Reply.new(Reply.Status.FAILED, problem)
	var is_blank := operation in ON_NOTHING and not is_ready()
	return _backends.request("auto" if is_blank else _place().played_as, operation, values, job)


func _place() -> Dictionary:
	_mutex.lock()
	var place := {"played_as": _played_as, "refusal": _refusal}
	_mutex.unlock()
	return place


func _settle(operation: String, values: Array) -> String:
	var named: Variant = values[ROUTED[operation]]
	var device: String = named.device if named is Dictionary else named
	var needs_gpu := not (operation.ends_with(".open") or operation == "logistic.load")
	# This may start Python, so the lock is not held meanwhile.
	var choice := _backends.choose(device, needs_gpu, _place().played_as == "auto")
	_mutex.lock()
	var problem := _move(operation, values, device, choice)
	_mutex.unlock()
	return problem


func _move(operation: String, values: Array, device: String, choice: Dictionary) -> String:
	var opens := operation.ends_with(".open")
	# A blocking call may overtake a queued one, which must not move the object back.
	if opens and values[1] < _revision:
		return _refusal
	var problem: String = choice.problem
	var moves: bool = _is_in_python if choice.played_as else not _played_as.is_empty()
	if not problem and moves and operation == "logistic.train":
		_move_logistic(choice.played_as)
	elif not problem and operation.begins_with("shader."):
		# For a shader, the first argument counts the times that its buffers were cleared.
		if moves and values[1] == _revision:
			return (
				'device is "%s", but the buffers are elsewhere. Call clear_buffers() first.'
				% device
			)
		_revision = values[1]
	if not problem:
		_played_as = choice.played_as
		_is_in_python = _played_as.is_empty()
	if opens:
		_revision = values[1]
		_refusal = problem
		_is_in_python = _is_in_python and not problem
	return problem


# The old weights must go on predicting, and must be kept if the new training fails.
func _move_logistic(played_as: String) -> void:
	var saved := _backends.request(_played_as, "logistic.content", [handle])
	if not saved.has_failed():
		_backends.request(played_as, "logistic.load", [handle, saved.value, "auto"])
