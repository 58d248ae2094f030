@tool
extends RefCounted
## 32-bit floats and their shape. It never changes, so threads can share one.

const Floats := preload("floats.gd")
const Tensor := preload("tensor.gd")

var shape: Array
var bytes: PackedByteArray


func _init(lengths: Array, data: PackedByteArray) -> void:
	shape = lengths
	bytes = data


static func zeros(lengths: Array) -> Tensor:
	return Tensor.new(lengths, Floats.filled(Floats.count(lengths)).to_byte_array())


## One after another along an axis.
@warning_ignore("integer_division")
static func joined(parts: Array, axis: int) -> Tensor:
	var lengths: Array = parts[0].shape.duplicate()
	var outer := Floats.count(lengths.slice(0, axis))
	var data := PackedByteArray()
	lengths[axis] = 0
	for part: Tensor in parts:
		lengths[axis] += part.shape[axis]
	for index in outer:
		for part: Tensor in parts:
			var run := part.bytes.size() / outer
			data.append_array(part.bytes.slice(index * run, (index + 1) * run))
	return Tensor.new(lengths, data)


## [param count] places of an axis, from [param first] on. Those beyond its end are zeros.
func part(axis: int, first: int, count: int) -> Tensor:
	if first == 0 and count == shape[axis]:
		return self
	var lengths := shape.duplicate()
	lengths[axis] = count
	if bytes.is_empty() or count == 0:
		return zeros(lengths)
	var inner := Floats.count(shape.slice(axis + 1))
	var kept := mini(count, shape[axis] - first) * inner
	if Floats.count(shape.slice(0, axis)) == 1:
		var own := bytes.slice(4 * first * inner, 4 * (first * inner + kept))
		own.resize(4 * count * inner)
		return Tensor.new(lengths, own)
	var data := Floats.columns(bytes, shape[axis] * inner, first * inner, kept)
	return Tensor.new(lengths, Floats.with_width(data, kept, count * inner))


## Each axis from [param first_axis] on is cut, or filled up with zeros, to its new length.
func resized(lengths: Array, first_axis := 0) -> Tensor:
	var result := self
	for axis in range(first_axis, shape.size()):
		result = result.part(axis, 0, lengths[axis])
	return result
