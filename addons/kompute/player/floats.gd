@tool
extends RefCounted
## Records and matrices of 32-bit numbers, as the bytes that a buffer holds.
##
## Matrices are cut and joined as images, which is native code and so a hundred times quicker.

const LARGEST := 3.5e38
## Beyond this, a variance overflows 32 bits.
const LARGEST_FEATURE := 1e18
## Godot's limit for an image.
const MOST_PIXELS := 1 << 28


## A record with these values. [param fields] gives each name's [code][offset, type][/code].
static func encode(fields: Dictionary, values: Dictionary, size: int) -> PackedByteArray:
	var bytes := zeros(size)
	for name: String in values:
		if values[name] is Vector4:
			for axis in 4:
				bytes.encode_float(fields[name][0] + 4 * axis, values[name][axis])
		elif fields[name][1] == "f":
			bytes.encode_float(fields[name][0], values[name])
		else:
			bytes.encode_u32(fields[name][0], values[name])
	return bytes


static func decode(fields: Dictionary, bytes: PackedByteArray) -> Dictionary:
	var values := {}
	for name: String in fields:
		if fields[name][1] == "f":
			values[name] = bytes.decode_float(fields[name][0])
		else:
			values[name] = bytes.decode_u32(fields[name][0])
	return values


## How many numbers a tensor of this shape has. It stops at ±2⁵³ rather than overflow.
static func count(shape: Array) -> int:
	var size := 1.0
	for length: float in shape:
		size = clampf(size * length, -(1 << 53), 1 << 53)
	return int(size)


static func zeros(size: int) -> PackedByteArray:
	var bytes := PackedByteArray()
	bytes.resize(size)
	return bytes


## The columns from [param first] of a matrix whose rows have [param width] numbers.
static func columns(matrix: PackedByteArray, width: int, first: int, taken: int) -> PackedByteArray:
	if _exceeds_an_image(matrix, width, width):
		var halves := _halves(matrix, width)
		return columns(halves[0], width, first, taken) + columns(halves[1], width, first, taken)
	var image := _as_image(matrix, width)
	return image.get_region(Rect2i(first, 0, taken, image.get_height())).get_data()


## A matrix [param width] wide, of [code][matrix, its width, first column][/code] parts and zeros.
static func joined(parts: Array, width: int) -> PackedByteArray:
	if parts.size() == 1 and parts[0][1] == width:
		return parts[0][0]
	if _exceeds_an_image(parts[0][0], parts[0][1], width):
		var halves := [[], []]
		for part: Array in parts:
			var split := _halves(part[0], part[1])
			for side in 2:
				halves[side].append([split[side], part[1], part[2]])
		return joined(halves[0], width) + joined(halves[1], width)
	var whole: Image
	for part: Array in parts:
		var image := _as_image(part[0], part[1])
		if not whole:
			whole = Image.create_empty(width, image.get_height(), false, Image.FORMAT_RF)
		whole.blit_rect(image, Rect2i(Vector2i.ZERO, image.get_size()), Vector2i(part[2], 0))
	return whole.get_data()


## Any packed array of numbers or vectors.
static func flattened(values: Variant) -> PackedFloat32Array:
	if values is PackedFloat32Array:
		return values
	if typeof(values) >= TYPE_PACKED_VECTOR2_ARRAY:
		return values.to_byte_array().to_float32_array()
	return PackedFloat32Array(Array(values))


## The values in the packed array that stands for a numpy type.
static func converted(values: PackedFloat32Array, type: String) -> Variant:
	if type == "float64":
		return PackedFloat64Array(Array(values))
	if type.begins_with("float"):
		return values
	if type in ["bool", "uint8"]:
		return PackedByteArray(Array(values))
	if type in ["int64", "uint32", "uint64"]:
		return PackedInt64Array(Array(values))
	return PackedInt32Array(Array(values))


## The index of the first value that is NaN or beyond ±[param largest], or -1.
static func find_odd(values: PackedFloat32Array, largest := LARGEST_FEATURE) -> int:
	var index := 0
	for value in values:
		if not absf(value) <= largest:
			return index
		index += 1
	return -1


static func are_finite(bytes: PackedByteArray) -> bool:
	return find_odd(bytes.to_float32_array(), LARGEST) < 0


## What is wrong with rows of [param width] values, each of which is a [param noun], if anything.
@warning_ignore("integer_division")
static func check(values: PackedFloat32Array, width: int, noun: String) -> String:
	var odd := find_odd(values)
	if odd < 0:
		return ""
	var spelt := "NaN" if is_nan(values[odd]) else str(values[odd]).replace("inf", "infinity")
	var message := "Row %d, %s %d is %s. It must be finite and within ±1e18: remove or replace it."
	return message % [odd / width, noun, odd % width, spelt]


## For each row of [param width] numbers, the column of the largest.
static func argmax(matrix: PackedFloat32Array, width: int) -> PackedInt32Array:
	var found := PackedInt32Array()
	for first in range(0, matrix.size(), width):
		var best := first
		for index in range(first + 1, first + width):
			if matrix[index] > matrix[best]:
				best = index
		found.append(best - first)
	return found


# Whether no image can have as many rows as the matrix, at another width.
@warning_ignore("integer_division")
static func _exceeds_an_image(matrix: PackedByteArray, width: int, image_width: int) -> bool:
	var height := matrix.size() / (4 * width)
	return height > clampi(MOST_PIXELS / image_width, 1, Image.MAX_HEIGHT)


@warning_ignore("integer_division")
static func _halves(matrix: PackedByteArray, width: int) -> Array[PackedByteArray]:
	var middle := 4 * width * (matrix.size() / (8 * width))
	return [matrix.slice(0, middle), matrix.slice(middle)]


@warning_ignore("integer_division")
static func _as_image(matrix: PackedByteArray, width: int) -> Image:
	var height := matrix.size() / (4 * width)
	return Image.create_from_data(width, height, false, Image.FORMAT_RF, matrix)
