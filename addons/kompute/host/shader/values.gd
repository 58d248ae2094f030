@tool
extends RefCounted
## How Godot's packed arrays and values appear in GLSL.

const Floats := preload("../../values/floats.gd")
const Result := preload("../../values/result.gd")
const ELEMENTS: Dictionary[int, String] = {
	TYPE_PACKED_BYTE_ARRAY: "bytes",
	TYPE_PACKED_INT32_ARRAY: "int",
	TYPE_PACKED_INT64_ARRAY: "int64",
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


## A packed array of a type, from a buffer's bytes.
static func unpack(bytes: PackedByteArray, type: int) -> Variant:
	if type == TYPE_PACKED_BYTE_ARRAY:
		return bytes
	var is_vectors: bool = "vec" in ELEMENTS[type] and type != TYPE_PACKED_COLOR_ARRAY
	var own := Floats.vector_bytes(bytes.to_float32_array()) if is_vectors else bytes
	var element := type_string(type).trim_prefix("Packed").trim_suffix("Array").to_lower()
	return Callable.create(own, "to_%s_array" % element).call()


## Gives a [code][type, value][/code] for each constant.
static func pack_constants(values: Variant, what: String) -> Result:
	if values is PackedByteArray:
		return Result.of([] if values.is_empty() else [["bytes", values.duplicate()]])
	if typeof(values) < TYPE_ARRAY:
		return Result.failure(
			"The %ss are of type %s. Pass an Array." % [what, type_string(typeof(values))]
		)
	var packed := []
	for value: Variant in values:
		if typeof(value) not in CONSTANTS:
			return Result.failure(
				(
					(
						"The %s at %d is of type %s. "
						% [what, packed.size(), type_string(typeof(value))]
					)
					+ "Pass a bool, an int, a float, a vector or a Color."
				)
			)
		if value is int and (value < -(1 << 31) or value >= 1 << 32):
			return Result.failure(
				"The %s %d is too large. Pass an int that fits 32 bits." % [what, value]
			)
		var type := CONSTANTS[typeof(value)]
		if "vec" in type:
			value = range(int(type[-1])).map(func(axis: int) -> Variant: return value[axis])
		packed.append([type, value])
	return Result.of(packed)


## Gives [code][x, y, z][/code].
static func pack_groups(groups: Variant) -> Result:
	var counts := [0]
	if groups is int:
		counts = [groups, 1, 1]
	elif groups is Vector2i:
		counts = [groups.x, groups.y, 1]
	elif groups is Vector3i:
		counts = [groups.x, groups.y, groups.z]
	if counts.min() < 1:
		var cure := "Pass an int, Vector2i or Vector3i of at least 1."
		return Result.failure("The groups are %s. %s" % [groups, cure])
	return Result.of(counts)
