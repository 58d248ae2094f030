@tool
extends RefCounted
## Blocking requests to the bridge, from any thread. The first one starts Python.

const Launcher := preload("launcher.gd")
const Reply := preload("reply.gd")

var _launcher := Launcher.new()
var _starting := Mutex.new()
var _is_ready := false


func _init() -> void:
	_launcher.load_host()


func is_ready() -> bool:
	return _is_ready


func abandon_start() -> void:
	_launcher.is_abandoned = true


## Runs an operation of the bridge.
func request(operation: String, arguments: Array, job := 0) -> Reply:
	var error := "" if _is_ready else _start()
	if error:
		return Reply.new(Reply.Status.FAILED, error)
	var message := var_to_bytes([operation, job, arguments])
	var bytes: PackedByteArray = ClassDB.class_call_static(Launcher.HOST, &"invoke", message)
	if bytes.is_empty():
		return Reply.new(Reply.Status.FAILED, "There is not enough memory. Pass fewer rows.")
	var answer: Array = bytes_to_var(bytes)
	return Reply.new(answer[0], answer[1])


# A failure is not remembered, so that mending the set-up needs no restart.
func _start() -> String:
	_starting.lock()
	var error := "" if _is_ready else _launcher.start()
	_is_ready = error.is_empty()
	_starting.unlock()
	return error
