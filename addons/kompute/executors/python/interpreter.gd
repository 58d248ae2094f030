@tool
extends RefCounted
## Blocking requests to the bridge, from any thread. The first one starts Python.

const Launcher := preload("launcher.gd")
const Result := preload("../../values/result.gd")
## The code for each kind of reply, in the order of python/bridge/dispatch.py.
const CODES: Array[Error] = [
	OK, FAILED, ERR_INVALID_DATA, ERR_CONNECTION_ERROR, ERR_CANT_ACQUIRE_RESOURCE
]
## Begins a request that holds only a handle and floats. No Variant begins with this byte.
const FLOATS_MARK := 255

var is_ready := false

var _launcher := Launcher.new()
var _starting := Mutex.new()
# The mutex guards what follows it.
var _mutex := Mutex.new()
var _last_handle := 0
var _released := PackedInt64Array()


func _init() -> void:
	_launcher.load_host()


## A failure is not remembered, so that mending the set-up needs no restart.
func start() -> Result:
	if is_ready:
		return Result.of()
	_starting.lock()
	var problem := "" if is_ready else _launcher.start()
	is_ready = problem.is_empty()
	_starting.unlock()
	return Result.unless(problem)


func abandon_start() -> void:
	_launcher.is_abandoned = true


## Runs an operation of the bridge.
func request(operation: String, arguments: Array) -> Result:
	if not is_ready:
		var started := start()
		if started.failed:
			return started
	var reply := invoke(var_to_bytes([operation, arguments]))
	if reply.is_empty():
		return Result.failure("There is not enough memory. Pass fewer rows.")
	var answer: Array = bytes_to_var(reply)
	return Result.failure(answer[1], CODES[answer[0]]) if answer[0] else Result.of(answer[1])


static func invoke(message: PackedByteArray) -> PackedByteArray:
	return ClassDB.class_call_static(Launcher.HOST, &"invoke", message)


## A number under which the bridge can keep an object.
func new_handle() -> int:
	_mutex.lock()
	_last_handle += 1
	var handle := _last_handle
	_mutex.unlock()
	return handle


## Notes that an object is of no more use. It never waits for Python: [method collect] frees it.
func release(handle: int) -> void:
	_mutex.lock()
	_released.append(handle)
	_mutex.unlock()


func has_garbage() -> bool:
	_mutex.lock()
	var has_any := is_ready and not _released.is_empty()
	_mutex.unlock()
	return has_any


func collect() -> Result:
	_mutex.lock()
	var handles := _released
	_released = PackedInt64Array()
	_mutex.unlock()
	return request("objects.release", [handles])
