@tool
extends RefCounted
## Rows of numbers, made from any of the shapes in which a game keeps its features.

const Floats := preload("floats.gd")
const Result := preload("result.gd")
const Rows := preload("rows.gd")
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

## Row after row.
var values: PackedFloat32Array
var width: int
var count: int

@warning_ignore("integer_division")
func _init(flat: PackedFloat32Array, row_width: int) -> void:
	values = flat
	width = row_width
	count = flat.size() / row_width


## Gives Rows. [param feature_count] is the width of a row if they come as one flat array.
static func pack(rows: Variant, feature_count: int) -> Result:
	var type := typeof(rows)
	if type != TYPE_ARRAY and type not in PACKED_VECTOR_SIZES and type not in PACKED_NUMBERS:
		var cure := "Pass an Array of rows, a packed array of vectors, or a flat PackedFloat32Array."
		return Result.failure("The rows are of type %s. %s" % [type_string(type), cure])
	if rows.is_empty():
		return Result.failure("The rows are empty. Pass at least one row.")
	if type == TYPE_ARRAY:
		return _pack_nested(rows)
	var row_width: int = PACKED_VECTOR_SIZES.get(type, feature_count)
	if row_width <= 0:
		return Result.failure(
			"The rows are one flat array. Set feature_count to the length of a row."
		)
	if type in PACKED_NUMBERS and rows.size() % row_width != 0:
		var message := "%d values do not make whole rows of %d features. Check feature_count."
		return Result.failure(message % [rows.size(), row_width])
	return Result.of(Rows.new(Floats.flattened(rows), row_width))


## Like [method pack], but a network also takes one row by itself, and knows a row's width.
## With a [param wanted] width of 0, any will do.
static func pack_one_or_many(rows: Variant, wanted := 0) -> Result:
	var is_one := is_one_row(rows)
	var packed := pack([_unnested(rows)] if is_one else rows, 1)
	if packed.failed or wanted == 0:
		return packed
	var found: Rows = packed.value
	var is_flat := typeof(rows) in PACKED_NUMBERS or (wanted == 1 and is_one)
	var size := found.values.size()
	if size == wanted or found.width == wanted or (is_flat and size % wanted == 0):
		return Result.of(Rows.new(found.values, wanted))
	if is_flat:
		return Result.failure(
			"%d values do not make whole rows of %d. Check the data." % [size, wanted]
		)
	var message := "A row has %d values, but %d are expected. Check the data."
	return Result.failure(message % [found.width, wanted])


static func is_one_row(rows: Variant) -> bool:
	if rows is Array:
		# Vectors alone are a row each, but with a number among them they are one row.
		return not rows.is_empty() and typeof(rows[0]) < TYPE_ARRAY and rows.any(_is_number)
	return typeof(rows) in VECTOR_SIZES or _is_number(rows)


static func _is_number(value: Variant) -> bool:
	return value is float or value is int or value is bool


static func _unnested(one_row: Variant) -> Array:
	var row := []
	for item: Variant in one_row if one_row is Array else [one_row]:
		var axes: int = VECTOR_SIZES.get(typeof(item), 0)
		for axis in axes:
			row.append(item[axis])
		if axes == 0:
			row.append(item)
	return row


static func _pack_nested(rows: Array) -> Result:
	var flat := PackedFloat32Array()
	var row_width := 0
	for index in rows.size():
		var start := flat.size()
		var problem := _append_row(flat, rows[index])
		if problem:
			return Result.failure("Row %d %s" % [index, problem])
		var length := flat.size() - start
		if length == 0:
			return Result.failure("Row %d is empty. Give each row at least one feature." % index)
		if index > 0 and length != row_width:
			var message := "The rows are ragged: row %d has %d features and row 0 has %d. "
			message += "Give every row the same length."
			return Result.failure(message % [index, length, row_width])
		row_width = length
	return Result.of(Rows.new(flat, row_width))


# Godot's own conversion would turn a string or null into 0 without a word.
static func _append_row(flat: PackedFloat32Array, row: Variant) -> String:
	var type := typeof(row)
	if type == TYPE_PACKED_FLOAT32_ARRAY:
		flat.append_array(row)
	elif type == TYPE_ARRAY or type in PACKED_NUMBERS:
		for value: Variant in row:
			if not (value is float or value is int or value is bool):
				var found := type_string(typeof(value))
				return "holds a value of type %s. Features must be numbers or bools." % found
			flat.append(float(value))
	elif type in VECTOR_SIZES:
		for axis in VECTOR_SIZES[type]:
			flat.append(row[axis])
	else:
		return (
			"is of type %s, not an array or a vector. " % type_string(type)
			+ "Wrap a single row in an Array, as in [[1.0, 2.0]]."
		)
	return ""
