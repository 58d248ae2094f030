@tool
extends RefCounted
## The loops behind the operators that move, reduce or multiply. A tensor is a flat array.

const Floats := preload("../../values/floats.gd")


## The place of each element of a view, in the order of the view's own axes.
static func places(shape: Array, strides: Array, offset: int) -> PackedInt32Array:
	var found := PackedInt32Array([offset])
	for axis in shape.size():
		var length: int = shape[axis]
		var stride: int = strides[axis]
		if length > 1:
			var longer := PackedInt32Array()
			for place in found:
				for index in length:
					longer.append(place + index * stride)
			found = longer
	return found


## The places under a filter, as a matrix for each [param channels] channels: a row for each
## position of the filter, and a column for each of its weights. A place in the padding is -1. Each
## pair is (height, width), and [param steps] has the stride, the padding and the dilation.
static func patches(
	channels: int,
	size: Vector2i,
	filter: Vector2i,
	output: Vector2i,
	steps: Array[Vector2i],
	stacks: int
) -> PackedInt32Array:
	var found := PackedInt32Array()
	for stack in stacks:
		for down in output.x:
			for across in output.y:
				var corner := Vector2i(down, across) * steps[0] - steps[1]
				for channel in range(stack * channels, (stack + 1) * channels):
					_add_patch(found, channel * size.x * size.y, size, filter, corner, steps[2])
	return found


## The elements at some places. The place -1 gives zero.
static func take(values: PackedFloat32Array, from: PackedInt32Array) -> PackedFloat32Array:
	var padded := values + PackedFloat32Array([0.0])
	var result := Floats.filled(from.size())
	for index in from.size():
		result[index] = padded[from[index]]
	return result


## Adds each element to its place among [param size] zeros. The place -1 drops it.
static func scatter(
	values: PackedFloat32Array, to: PackedInt32Array, size: int
) -> PackedFloat32Array:
	var result := Floats.filled(size + 1)
	for index in to.size():
		result[to[index]] += values[index]
	return result.slice(0, size)


static func repeated(value: PackedFloat32Array, size: int) -> PackedFloat32Array:
	return Floats.filled(size, value[0])


static func part(values: PackedFloat32Array, first: int, end: int) -> PackedFloat32Array:
	return values.slice(first, end)


## Takes runs from each of two tensors in turn, [param count] times.
@warning_ignore("integer_division")
static func interleaved(
	a: PackedFloat32Array, b: PackedFloat32Array, count: int
) -> PackedFloat32Array:
	var result := PackedFloat32Array()
	var runs := Vector2i(a.size() / count, b.size() / count)
	for index in count:
		result.append_array(a.slice(index * runs.x, (index + 1) * runs.x))
		result.append_array(b.slice(index * runs.y, (index + 1) * runs.y))
	return result


@warning_ignore("integer_division")
static func gather(
	table: PackedFloat32Array, indices: PackedFloat32Array, width: int
) -> PackedFloat32Array:
	var result := PackedFloat32Array()
	var last := table.size() / width - 1
	for index in indices:
		var row := int(minf(index, last)) if index > 0.0 else 0
		result.append_array(table.slice(row * width, (row + 1) * width))
	return result


## Of each run of [param length] elements.
static func sums(values: PackedFloat32Array, length: int) -> PackedFloat32Array:
	var result := PackedFloat32Array()
	for first in range(0, values.size(), length):
		var total := 0.0
		for index in range(first, first + length):
			total += values[index]
		result.append(total)
	return result


static func maxima(values: PackedFloat32Array, length: int) -> PackedFloat32Array:
	var result := PackedFloat32Array()
	for first in range(0, values.size(), length):
		var largest := values[first]
		for index in range(first + 1, first + length):
			if values[index] > largest or is_nan(values[index]):
				largest = values[index]
		result.append(largest)
	return result


## Matrices in the form that [method product] takes: four columns to an element.
static func as_quads(matrices: PackedFloat32Array, width: int) -> PackedVector4Array:
	var padded := Floats.with_width(matrices.to_byte_array(), width, (width + 3) & ~3)
	return Floats.vector_bytes(padded.to_float32_array()).to_vector4_array()


## Stacks of matrices, of [param rows] by [param depth] and of [param depth] by [param width].
@warning_ignore("integer_division")
static func product(
	left: PackedFloat32Array, right: PackedVector4Array, rows: int, depth: int, width: int
) -> PackedFloat32Array:
	var totals := PackedVector4Array()
	var quads := (width + 3) >> 2
	for row in left.size() / depth:
		var values := left.slice(row * depth, (row + 1) * depth)
		var matrix := row / rows * depth * quads
		for quad in quads:
			var total := Vector4.ZERO
			var index := matrix + quad
			for value in values:
				total += right[index] * value
				index += quads
			totals.append(total)
	var padded := Floats.flattened(totals)
	if padded.size() == 4 * quads or width % 4 == 0:
		return padded.slice(0, left.size() / depth * width)
	return Floats.columns(padded.to_byte_array(), 4 * quads, 0, width).to_float32_array()


static func _add_patch(
	found: PackedInt32Array,
	first: int,
	size: Vector2i,
	filter: Vector2i,
	corner: Vector2i,
	gap: Vector2i
) -> void:
	for row in filter.x:
		for column in filter.y:
			var at := corner + Vector2i(row, column) * gap
			var is_inside := at.x >= 0 and at.y >= 0 and at.x < size.x and at.y < size.y
			found.append(first + at.x * size.y + at.y if is_inside else -1)
