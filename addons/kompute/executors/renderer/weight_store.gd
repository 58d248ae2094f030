@tool
extends RefCounted
## The buffers of a model's large tensors, which its plans share. Any thread may use it.
##
## A tensor that changes gets a new buffer, so work that is under way keeps the old one.

const Device := preload("device.gd")
const Result := preload("../../values/result.gd")
const Safetensors := preload("../../files/safetensors.gd")
const SharedBuffer := preload("shared_buffer.gd")

var _device: Device
var _mutex := Mutex.new()
var _latest: Dictionary[String, SharedBuffer] = {}


func _init(device: Device) -> void:
	_device = device


## Gives the SharedBuffer that plans know by [param name], for these bytes of a tensor.
func buffer(name: String, tensor: Safetensors.Tensor, first: int, size: int) -> Result:
	_mutex.lock()
	var found := Result.of(_latest.get(name))
	if not (found.value and found.value.tensor == tensor):
		found = _device.new_buffer(size)
		if not found.failed:
			_latest[name] = SharedBuffer.new(_device, found.value, tensor, first, size)
			found = Result.of(_latest[name])
	_mutex.unlock()
	return found
