@tool
extends RefCounted
## Some bytes of a model's tensor on a device. They never change, so any plans may read them.

const Device := preload("device.gd")
const Job := preload("job.gd")
const Safetensors := preload("../../files/safetensors.gd")

var tensor: Safetensors.Tensor
var rid: RID

var _device: Device
var _first: int
var _size: int
# The bytes that have been recorded. Only the device's own thread changes it.
var _sent := 0


## [param buffer] is one that the device owns. It gets [param size] bytes from [param first].
func _init(device: Device, buffer: RID, source: Safetensors.Tensor, first: int, size: int) -> void:
	_device = device
	rid = buffer
	tensor = source
	_first = first
	_size = size


func _notification(what: int) -> void:
	if what == NOTIFICATION_PREDELETE:
		_device.discard([rid])


## Has a job send whatever is still missing by then. Another job may be sending it too, but that
## one could be paced or cancelled, so no job waits for another.
func fill(job: Job) -> void:
	for start in range(_sent, _size, Job.PIECE_BYTES):
		# A callable does not keep its object alive, but it does keep its arguments.
		job.transfer(_send.bind(start, self), mini(Job.PIECE_BYTES, _size - start))


func _send(rd: RenderingDevice, _slice: RefCounted, start: int, _self: RefCounted) -> void:
	if start != _sent:
		return
	var bytes := tensor.data.slice(_first + start, _first + mini(start + Job.PIECE_BYTES, _size))
	var size := bytes.size()
	# Metal copies only whole words.
	for _padding in posmod(-size, 4):
		bytes.append(0)
	if rd.buffer_update(rid, start, bytes.size(), bytes) == OK:
		_sent += size
