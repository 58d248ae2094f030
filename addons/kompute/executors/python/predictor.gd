@tool
extends "../predictor.gd"
## A predictor that python/bridge/predictors.py keeps.

const Architecture := preload("../../files/architecture.gd")
const Interpreter := preload("interpreter.gd")

var handle: int

var _interpreter: Interpreter
# What begins a request of predict_floats.
var _head: PackedByteArray
# The tensors that Python was last sent, and the number that it knows them by.
var _mutex := Mutex.new()
var _held: Dictionary
var _version := 0


func _init(interpreter: Interpreter, architecture: Architecture) -> void:
	_interpreter = interpreter
	handle = interpreter.new_handle()
	_head = PackedInt32Array([Interpreter.FLOATS_MARK, handle]).to_byte_array()
	_held = architecture.tensors if architecture else {}


func _notification(what: int) -> void:
	if what == NOTIFICATION_PREDELETE:
		_interpreter.release(handle)


## It codes no Variant, and so takes a third of the time.
func predict_floats(tensors: Dictionary, rows: PackedFloat32Array) -> PackedFloat32Array:
	var version := _version_of(tensors)
	if version < 0:
		return []
	var message := _head + rows.to_byte_array()
	message.encode_u16(2, version)
	return Interpreter.invoke(message).to_float32_array()


func _predict(query: Query) -> Result:
	var work := {
		"inputs": query.inputs,
		"settings": {}.merged(query.settings),
		"programs": Array(query.programs),
		"outputs": {}.merged(query.outputs),
		"state": query.state,
	}
	var version := _version_of(query.tensors)
	if version >= 0:
		var reply := _interpreter.request("predictors.predict", [handle, work, version, null])
		# It gives nothing if another thread has sent other tensors meanwhile.
		if reply.failed or reply.value != null:
			return reply
	var data := {}
	for name: String in query.tensors:
		if Port.TENSOR + name in ports:
			data[name] = query.tensors[name].data
	_mutex.lock()
	_held = query.tensors
	_version = (_version + 1) & 0xFFFF
	version = _version
	_mutex.unlock()
	return _interpreter.request("predictors.predict", [handle, work, version, data])


func _version_of(tensors: Dictionary) -> int:
	_mutex.lock()
	var version := _version if is_same(tensors, _held) else -1
	_mutex.unlock()
	return version
