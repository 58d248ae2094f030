@tool
extends RefCounted
## How Godot's packed arrays and values appear in GLSL.

const ELEMENTS: Dictionary[int, String] = {
	TYPE_PACKED_BYTE_ARRAY: "bytes",
	TYPE_PACKED_INT32_ARRAY: "int",
	TYPE_PACKED_INT64_ARRAY: "bytes",
	TYPE_PACKED_FLOAT32_ARRAY: "float",
	TYPE_PACKED_FLOAT64_ARRAY: "double",
	TYPE_PACKED_VECTOR2_ARRAY: "vec2",
	TYPE_PACKED_VECTOR3_ARRAY: "vec3",
	TYPE_PACKED_VECTOR4_ARRAY: "vec4",
	TYPE_PACKED_COLOR_ARRAY: "vec4",
}
const CONSTANTS: Dictionary[int, String] = {
	TYPE_BOOL: "bool",
	TYPE_INT: "int",
	TYPE_FLOAT: "float",
	TYPE_VECTOR2: "vec2",
	TYPE_VECTOR2I: "ivec2",
	TYPE_VECTOR3: "vec3",
	TYPE_VECTOR3I: "ivec3",
	TYPE_VECTOR4: "vec4",
	TYPE_VECTOR4I: "ivec4",
	TYPE_COLOR: "vec4",
}


## Returns a [code][binding, version, element, bytes][/code] for each
## [code]binding: [version, array][/code].
static func pack_uploads(uploads: Dictionary) -> Array:
	var packed := []
	for binding: int in uploads:
		var data: Variant = uploads[binding][1]
		var bytes: PackedByteArray = data if data is PackedByteArray else data.to_byte_array()
		packed.append([binding, uploads[binding][0], ELEMENTS[typeof(data)], bytes])
	return packed


static func unpack(bytes: PackedByteArray, type: int) -> Variant:
	var array: Variant = bytes
	match type:
		TYPE_PACKED_INT32_ARRAY:
			array = bytes.to_int32_array()
		TYPE_PACKED_INT64_ARRAY:
			array = bytes.to_int64_array()
		TYPE_PACKED_FLOAT32_ARRAY:
			array = bytes.to_float32_array()
		TYPE_PACKED_FLOAT64_ARRAY:
			array = bytes.to_float64_array()
		TYPE_PACKED_VECTOR2_ARRAY:
			array = bytes.to_vector2_array()
		TYPE_PACKED_VECTOR3_ARRAY:
			array = bytes.to_vector3_array()
		TYPE_PACKED_VECTOR4_ARRAY:
			array = bytes.to_vector4_array()
		TYPE_PACKED_COLOR_ARRAY:
			array = bytes.to_color_array()
	return array


## Returns a [code][type, value][/code] for each constant, or a [String] that says what is wrong.
static func pack_constants(values: Variant, what: String) -> Variant:
	if values is PackedByteArray:
		return [] if values.is_empty() else [["bytes", values.duplicate()]]
	if typeof(values) < TYPE_ARRAY:
		return "The %ss are of type %s. Pass an Array." % [what, type_string(typeof(values))]
	var packed := []
	for value: Variant in values:
		if typeof(value) not in CONSTANTS:
			return (
				"The %s at %d is of type %s. " % [what, packed.size(), type_string(typeof(value))]
				+ "Pass a bool, an int, a float, a vector or a Color."
			)
		if value is int and (value < -(1 << 31) or value >= 1 << 32):
			return "The %s %d is too large. Pass an int that fits 32 bits." % [what, value]
		var type := CONSTANTS[typeof(value)]
		if "vec" in type:
			value = range(int(type[-1])).map(func(axis: int) -> Variant: return value[axis])
		packed.append([type, value])
	return packed


## Returns [code][x, y, z][/code], or a [String] that says what is wrong.
static func pack_groups(groups: Variant) -> Variant:
	var counts := [0]
	if groups is int:
		counts = [groups, 1, 1]
	elif groups is Vector2i:
		counts = [groups.x, groups.y, 1]
	elif groups is Vector3i:
		counts = [groups.x, groups.y, groups.z]
	if counts.min() < 1:
		return "The groups are %s. Pass an int, Vector2i or Vector3i of at least 1." % [groups]
	return counts
