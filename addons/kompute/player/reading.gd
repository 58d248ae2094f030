@tool
extends RefCounted
## Bytes on their way back from the GPU.

const Device := preload("device.gd")

## Once it is true, any thread may use [member parts].
var is_ready := false
## The contents of each region.
var parts: Array[PackedByteArray] = []

var _missing := 0


## Adds a part, and returns its index.
func expect(size: int) -> int:
	_missing += size
	parts.append(PackedByteArray())
	return parts.size() - 1


## Asks for the next piece of a part. [param place] is its buffer, its offset and its size.
func record(device: Device, part: int, place: Array) -> void:
	device.open_reads += 1
	device.rd.buffer_get_data_async(place[0], _receive.bind(device, part, self), place[1], place[2])


# A callable does not keep its object alive, but it does keep its arguments.
func _receive(piece: PackedByteArray, device: Device, part: int, _self: RefCounted) -> void:
	device.open_reads -= 1
	parts[part].append_array(piece)
	_missing -= piece.size()
	is_ready = _missing == 0
