@tool
extends RefCounted
## Checks and rearranges arrays of 32-bit numbers. Any thread may use it.
##
## Matrices are cut and joined as images, which is native code and so a hundred times quicker.

const MAX_FLOAT := 3.5e38
## Beyond this, a variance overflows 32 bits.
const MAX_FEATURE_VALUE := 1e18
## It keeps the squares of the sums of observations and rewards finite.
const MAX_AGENT_VALUE := 1e12
## Godot's limit for an image.
const MOST_PIXELS := 1 << 28


## How many numbers a tensor of this shape has. It stops at ±2⁵³ rather than overflow.
static func count(shape: Array) -> int:
	var size := 1.0
	for length: float in shape:
		size = clampf(size * length, -(1 << 53), 1 << 53)
	return int(size)


static func filled(size: int, value := 0.0) -> PackedFloat32Array:
	var values := PackedFloat32Array()
	values.resize(size)
	values.fill(value)
	return values


## From 0 to 1.
static func random(size: int, source: RandomNumberGenerator) -> PackedFloat32Array:
	var values := filled(size)
	for index in size:
		values[index] = source.randf()
	return values


## Each row of [param width] numbers, cut or filled up with zeros to [param wanted].
static func with_width(matrix: PackedByteArray, width: int, wanted: int) -> PackedByteArray:
	if wanted >= width:
		return joined([[matrix, width, 0]], wanted)
	return columns(matrix, width, 0, wanted)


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


## Any packed array of numbers, vectors or colours.
static func flattened(values: Variant) -> PackedFloat32Array:
	if values is PackedFloat32Array:
		return values
	if typeof(values) < TYPE_PACKED_VECTOR2_ARRAY:
		return PackedFloat32Array(Array(values))
	var bytes: PackedByteArray = values.to_byte_array()
	if _has_wide_vectors() and values is not PackedColorArray:
		return PackedFloat32Array(Array(bytes.to_float64_array()))
	return bytes.to_float32_array()


## Any packed array of numbers.
static func widened(values: Variant) -> PackedFloat64Array:
	return values if values is PackedFloat64Array else PackedFloat64Array(Array(values))


## The bytes from which Godot makes a packed array of vectors with these parts.
static func vector_bytes(values: PackedFloat32Array) -> PackedByteArray:
	if _has_wide_vectors():
		return PackedFloat64Array(Array(values)).to_byte_array()
	return values.to_byte_array()


## The index of the first value that is NaN or beyond ±[param largest], or -1.
static func find_beyond(values: PackedFloat32Array, largest := MAX_FEATURE_VALUE) -> int:
	var index := 0
	for value in values:
		if not absf(value) <= largest:
			return index
		index += 1
	return -1


static func are_finite(bytes: PackedByteArray) -> bool:
	return find_beyond(bytes.to_float32_array(), MAX_FLOAT) < 0


## A number as a message gives it.
static func spelt(value: float) -> String:
	return "NaN" if is_nan(value) else str(value).trim_suffix(".0").replace("inf", "infinity")


static func scientific(value: float) -> String:
	return String.num_scientific(value)


# In a double-precision build of Godot, each part of a vector takes 8 bytes.
static func _has_wide_vectors() -> bool:
	return OS.has_feature("double")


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
