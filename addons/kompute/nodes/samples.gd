@tool
extends RefCounted
## Turns a network's rows and targets into flat floats. Any thread may use it.
##
## Each function returns its result, or a [String] that says what is wrong.

const Labels := preload("labels.gd")
const Rows := preload("rows.gd")
const LARGEST := 1e18


## One row or several, each of [param width] values. At 0, any width will do.
static func floats(rows: Variant, width := 0) -> Variant:
	var packed: Variant = _pack(rows)
	if packed is String:
		return packed
	var values := _as_floats(packed[0], packed[1])
	var is_flat := typeof(rows) in Rows.PACKED_NUMBERS or (width == 1 and _is_one_row(rows))
	if width == 0 or values.size() == width or packed[1] == width:
		return values
	if is_flat and values.size() % width == 0:
		return values
	if is_flat:
		return "%d values do not make whole rows of %d. Check the data." % [values.size(), width]
	return "A row has %d values, but %d are expected. Check the data." % [packed[1], width]


## [code]{rows, targets, count, labels}[/code], where the targets index any string labels.
static func pack(rows: Variant, targets: Variant, width: int) -> Variant:
	var values: Variant = floats(rows, width)
	if values is String:
		return values
	if width == 0 and typeof(rows) in Rows.PACKED_NUMBERS:
		return "The rows are one flat array. Also give the length of a row."
	if typeof(targets) < TYPE_ARRAY:
		var found := type_string(typeof(targets))
		return "The targets are of type %s. Pass an array with one for each row." % found
	@warning_ignore("integer_division")
	var count: int = values.size() / width if width else (1 if _is_one_row(rows) else rows.size())
	var is_flat: bool = typeof(targets) in Rows.PACKED_NUMBERS and not targets.is_empty()
	if targets.size() != count and not (is_flat and targets.size() % count == 0):
		return "There are %d rows but %d targets. Give one for each row." % [count, targets.size()]
	var is_text := typeof(targets[0]) in [TYPE_STRING, TYPE_STRING_NAME]
	var packed: Variant = Labels.pack(targets) if is_text else _pack(targets)
	if packed is String:
		return "The targets cannot be used. " + packed
	return {
		"rows": values,
		"targets": _as_floats(packed[0], 1 if is_text else packed[1]),
		"count": count,
		"labels": packed[1] if is_text else PackedStringArray(),
	}


## Flat packed arrays by name, from a [Dictionary] of rows. Integers stay integers. An input that
## comes with its shape becomes [code]{values, shape}[/code].
static func named(inputs: Dictionary) -> Variant:
	var packed := {}
	for key: Variant in inputs:
		var input: Variant = _input(inputs[key])
		if input is String:
			return 'The input "%s" cannot be used. %s' % [key, input]
		packed[str(key)] = input
	return packed


## The index of the first value that is NaN or too large to train on, or -1.
static func find_unusable(values: PackedFloat32Array) -> int:
	for index in values.size():
		if not absf(values[index]) <= LARGEST:
			return index
	return -1


static func _input(rows: Variant) -> Variant:
	if rows is not Dictionary:
		return rows if typeof(rows) in Rows.PACKED_NUMBERS else floats(rows)
	var values: Variant = _input(rows.get("values"))
	var shape: Variant = floats(rows.get("shape"))
	if values is String or values is Dictionary or shape is String:
		return 'Give rows, or a Dictionary with "values" and "shape".'
	return {"values": values, "shape": PackedInt64Array(Array(shape))}


static func _pack(rows: Variant) -> Variant:
	if not _is_one_row(rows):
		return Rows.pack(rows, 1)
	var row := []
	for item: Variant in rows if rows is Array else [rows]:
		var axes: int = Rows.VECTOR_SIZES.get(typeof(item), 0)
		for axis in axes:
			row.append(item[axis])
		if axes == 0:
			row.append(item)
	return Rows.pack([row], 1)


static func _is_one_row(rows: Variant) -> bool:
	if rows is Array:
		# Vectors alone are a row each, but with a number among them they are one row.
		return not rows.is_empty() and typeof(rows[0]) < TYPE_ARRAY and rows.any(_is_number)
	return typeof(rows) in Rows.VECTOR_SIZES or _is_number(rows)


static func _is_number(value: Variant) -> bool:
	return value is float or value is int or value is bool


static func _as_floats(values: Variant, width: int) -> PackedFloat32Array:
	if values is PackedFloat32Array:
		return values
	if typeof(values) in Rows.PACKED_NUMBERS:
		return PackedFloat32Array(Array(values))
	var bytes: PackedByteArray = values.to_byte_array()
	if bytes.size() == values.size() * width * 4:
		return bytes.to_float32_array()
	return PackedFloat32Array(Array(bytes.to_float64_array()))  # A double-precision Godot.
