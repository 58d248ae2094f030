@tool
extends RefCounted
## The numbers in any value that a game may give as a feature. Any thread may use it.

## The types whose numbers can be had by index, and how many each has.
const VECTOR_SIZES: Dictionary[int, int] = {
	TYPE_VECTOR2: 2,
	TYPE_VECTOR2I: 2,
	TYPE_VECTOR3: 3,
	TYPE_VECTOR3I: 3,
	TYPE_VECTOR4: 4,
	TYPE_VECTOR4I: 4,
	TYPE_QUATERNION: 4,
	TYPE_COLOR: 4,
}
const PACKED_VECTOR_SIZES: Dictionary[int, int] = {
	TYPE_PACKED_VECTOR2_ARRAY: 2,
	TYPE_PACKED_VECTOR3_ARRAY: 3,
	TYPE_PACKED_VECTOR4_ARRAY: 4,
	TYPE_PACKED_COLOR_ARRAY: 4,
}
const PACKED: Array[int] = [
	TYPE_PACKED_FLOAT32_ARRAY,
	TYPE_PACKED_FLOAT64_ARRAY,
	TYPE_PACKED_INT32_ARRAY,
	TYPE_PACKED_INT64_ARRAY,
	TYPE_PACKED_BYTE_ARRAY,
]
const MATRICES: Array[int] = [TYPE_BASIS, TYPE_TRANSFORM2D, TYPE_TRANSFORM3D]
# An array may hold itself.
const _DEEPEST := 8


static func is_number(value: Variant) -> bool:
	return value is float or value is int or value is bool


## Whether it is a vector, a colour, a quaternion, a basis or a transform.
static func is_compound(value: Variant) -> bool:
	return typeof(value) in VECTOR_SIZES or typeof(value) in MATRICES


## Appends a value's numbers, and returns the name of a type in it that has none, or nothing.
## Godot's own conversion would turn a string or null into 0 without a word.
static func append(flat: PackedFloat64Array, value: Variant, depth := 0) -> String:
	var type := typeof(value)
	if type in PACKED:
		flat.append_array(PackedFloat64Array(Array(value)))
	elif (type == TYPE_ARRAY or type in PACKED_VECTOR_SIZES) and depth < _DEEPEST:
		for item: Variant in value:
			if item is float or item is int or item is bool:
				flat.append(float(item))
				continue
			var wrong_type := append(flat, item, depth + 1)
			if wrong_type:
				return wrong_type
	elif type in VECTOR_SIZES:
		for axis in VECTOR_SIZES[type]:
			flat.append(value[axis])
	elif type == TYPE_TRANSFORM3D:
		append(flat, [value.basis, value.origin])
	elif type in MATRICES:
		append(flat, [value[0], value[1], value[2]])
	elif is_number(value):
		flat.append(float(value))
	else:
		return type_string(type)
	return ""


## One number as a float, two to four as a vector, and more as they are.
static func as_value(numbers: PackedFloat64Array) -> Variant:
	if numbers.size() == 1 or numbers.size() > 4:
		return numbers[0] if numbers.size() == 1 else numbers as Variant
	var vector: Variant = [Vector2(), Vector3(), Vector4()][numbers.size() - 2]
	for axis in numbers.size():
		vector[axis] = numbers[axis]
	return vector
