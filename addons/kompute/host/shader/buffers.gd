@tool
extends RefCounted
## One node's buffers on their executor, until they are cleared. One thread at a time performs.

const Placement := preload("../../executors/placement.gd")
const Result := preload("../../values/result.gd")
const ShaderCall := preload("../../executors/shader_call.gd")

var placement: Placement

var _executor: RefCounted
var _shader: RefCounted
var _mutex := Mutex.new()
var _queued: Array[ShaderCall] = []


func _init(where: Placement) -> void:
	placement = where


func queue(work: ShaderCall) -> void:
	_mutex.lock()
	_queued.append(work)
	_mutex.unlock()


## Performs a queued call. Those behind it are done too, since a device takes many as fast as one.
func perform(work: ShaderCall) -> Result:
	_mutex.lock()
	var calls: Array[ShaderCall] = _queued if not work.result else ([] as Array[ShaderCall])
	_queued = _queued if work.result else ([] as Array[ShaderCall])
	_mutex.unlock()
	var accepted: Array[ShaderCall] = []
	for one in calls:
		one.result = _settle(one.device)
		if not one.result.failed:
			accepted.append(one)
	if accepted:
		_shader.perform(accepted)
	return work.result


func _settle(device: String) -> Result:
	var chosen := placement.choose(device, true)
	if chosen.failed or chosen.value == _executor:
		return chosen
	if _executor:
		var message := 'device is "%s", but the buffers are elsewhere. Call clear_buffers() first.'
		return Result.failure(message % device)
	var opened: Result = chosen.value.open_shader()
	_executor = null if opened.failed else chosen.value
	_shader = opened.value
	return opened
