@tool
extends RefCounted
## Turns the shapes that a game keeps its features in into one packed array and a row length.

const PY4GODOT := "res://addons/py4godot/python.gdextension"
const VECTOR_SIZES: Dictionary[int, int] = {
	TYPE_VECTOR2: 2,
	TYPE_VECTOR2I: 2,
	TYPE_VECTOR3: 3,
	TYPE_VECTOR3I: 3,
	TYPE_VECTOR4: 4,
	TYPE_VECTOR4I: 4,
}
const PACKED_VECTOR_SIZES: Dictionary[int, int] = {
	TYPE_PACKED_VECTOR2_ARRAY: 2,
	TYPE_PACKED_VECTOR3_ARRAY: 3,
	TYPE_PACKED_VECTOR4_ARRAY: 4,
}
const PACKED_NUMBERS: Array[int] = [
	TYPE_PACKED_FLOAT32_ARRAY,
	TYPE_PACKED_FLOAT64_ARRAY,
	TYPE_PACKED_INT32_ARRAY,
	TYPE_PACKED_INT64_ARRAY,
	TYPE_PACKED_BYTE_ARRAY,
]


## A copy that the game's later changes do not reach. Packed arrays are copied only on write.
static func snapshot(data: Variant) -> Variant:
	if typeof(data) < TYPE_ARRAY:
		return data
	# py4godot frees a packed array that it passed, even while another array shares its memory.
	if GDExtensionManager.is_extension_loaded(PY4GODOT):
		return bytes_to_var(var_to_bytes(data)) if data is Array else data.slice(0)
	return data.duplicate(true) if data is Array else data.duplicate()


## Returns [code][values, row_length][/code], or a [String] that says what is wrong.
static func pack(rows: Variant, feature_count: int) -> Variant:
	var type := typeof(rows)
	if type != TYPE_ARRAY and type not in PACKED_VECTOR_SIZES and type not in PACKED_NUMBERS:
		return (
			"The rows are of type %s. Pass an Array of rows, " % type_string(type)
			+ "a packed array of vectors, or a flat PackedFloat32Array."
		)
	if rows.is_empty():
		return "The rows are empty. Pass at least one row."
	if type == TYPE_ARRAY:
		return _pack_nested(rows)
	if type in PACKED_VECTOR_SIZES:
		return [rows, PACKED_VECTOR_SIZES[type]]
	return _pack_flat(rows, feature_count)


static func _pack_flat(values: Variant, feature_count: int) -> Variant:
	if feature_count <= 0:
		return "The rows are one flat array. Set feature_count to the length of a row."
	if values.size() % feature_count != 0:
		return (
			"%d values do not make whole rows of %d features. " % [values.size(), feature_count]
			+ "Check the data and feature_count."
		)
	return [values, feature_count]


static func _pack_nested(rows: Array) -> Variant:
	var values := PackedFloat32Array()
	var width := 0
	for index in rows.size():
		var start := values.size()
		var problem := _append_row(values, rows[index])
		if problem:
			return "Row %d %s" % [index, problem]
		var length := values.size() - start
		if length == 0:
			return "Row %d is empty. Give each row at least one feature." % index
		if index > 0 and length != width:
			return (
				(
					"The rows are ragged: row %d has %d features and row 0 has %d. "
					% [index, length, width]
				)
				+ "Give every row the same length."
			)
		width = length
	return [values, width]


# Godot's own conversion would turn a string or null into 0 without a word.
static func _append_row(values: PackedFloat32Array, row: Variant) -> String:
	var type := typeof(row)
	if type == TYPE_PACKED_FLOAT32_ARRAY:
		values.append_array(row)
	elif type == TYPE_ARRAY or type in PACKED_NUMBERS:
		for value: Variant in row:
			if not (value is float or value is int or value is bool):
				var found := type_string(typeof(value))
				return "holds a value of type %s. Features must be numbers or bools." % found
			values.append(float(value))
	elif type in VECTOR_SIZES:
		for axis in VECTOR_SIZES[type]:
			values.append(row[axis])
	else:
		return (
			"is of type %s, not an array or a vector. " % type_string(type)
			+ "Wrap a single row in an Array, as in [[1.0, 2.0]]."
		)
	return ""
