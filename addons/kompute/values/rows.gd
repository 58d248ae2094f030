@tool
extends RefCounted
## Rows, made from any of the shapes in which a game keeps its features.

const Columns := preload("columns.gd")
const Floats := preload("floats.gd")
const Numbers := preload("numbers.gd")
const Result := preload("result.gd")
const Rows := preload("rows.gd")
const NOT_ROWS := (
	"The rows are of type %s. Pass an Array of rows, a packed array of vectors, or a flat "
	+ "PackedFloat32Array."
)

## Row after row: a [PackedFloat32Array], or a [PackedFloat64Array] if they were given so exactly.
## Named rows are an [Array] with a [Dictionary] for each, and have a width of 1.
var given: Variant
var width: int
var count: int
## It is null unless the rows are named.
var columns: Columns

@warning_ignore("integer_division")
func _init(flat: Variant = PackedFloat32Array(), row_width := 1, named: Columns = null) -> void:
	given = flat
	width = row_width
	count = flat.size() / row_width
	columns = named


## Gives Rows. [param feature_count] is the width of a row if they come as one flat array.
static func pack(rows: Variant, feature_count: int) -> Result:
	var type := typeof(rows)
	if is_named(rows):
		return _pack_named(rows if rows is Array else [rows])
	if type < TYPE_ARRAY or type == TYPE_PACKED_STRING_ARRAY:
		return Result.failure(NOT_ROWS % type_string(type))
	if rows.is_empty():
		return Result.failure("The rows are empty. Pass at least one row.")
	if type == TYPE_ARRAY:
		return _pack_nested(rows)
	return _pack_flat(rows, Numbers.PACKED_VECTOR_SIZES.get(type, feature_count))


## Like [method pack], but it also takes one row by itself, and knows a row's width. With a
## [param wanted] width of 0, any will do. With [param is_grid], one row may be an array of arrays.
static func pack_one_or_many(rows: Variant, wanted := 0, is_grid := false) -> Result:
	var is_one := is_one_row(rows)
	var packed := pack([rows if rows is Array else [rows]] if is_one else rows, 1)
	if packed.failed or wanted == 0 or packed.value.columns:
		return packed
	var found: Rows = packed.value
	var is_flat := typeof(rows) in Numbers.PACKED or (wanted == 1 and is_one)
	var size: int = found.given.size()
	# Vectors that are too short for a row each, as in [position, velocity], are one row together.
	var is_whole := size == wanted and (is_grid or is_one or typeof(rows[0]) < TYPE_ARRAY)
	if is_whole or found.width == wanted or (is_flat and size % wanted == 0):
		return Result.of(Rows.new(found.given, wanted))
	if is_flat:
		return Result.failure(
			"%d values do not make whole rows of %d. Check the data." % [size, wanted]
		)
	var message := "A row has %d values, but %d are expected. Check the data."
	return Result.failure(message % [found.width, wanted])


static func is_one_row(rows: Variant) -> bool:
	if rows is Array:
		# Vectors alone are a row each, but with a number among them they are one row.
		return rows and typeof(rows[0]) < TYPE_DICTIONARY and rows.any(Numbers.is_number)
	return Numbers.is_compound(rows) or Numbers.is_number(rows)


static func is_named(rows: Variant) -> bool:
	return rows is Dictionary or (rows is Array and rows and rows[0] is Dictionary)


## The numbers of rows that have no names.
func floats() -> PackedFloat32Array:
	return Floats.flattened(given)


## One feature of every row. [param bytes] are those of [member given].
func column(place: int, bytes: PackedByteArray) -> Array:
	if given is PackedFloat64Array:
		return Floats.columns(bytes, 2 * width, 2 * place, 2).to_float64_array()
	return Floats.columns(bytes, width, place, 1).to_float32_array()


## A copy of some of them.
func slice(first: int, end := count) -> Rows:
	var is_all := first == 0 and end == count
	var part: Variant = given.duplicate() if is_all else given.slice(first * width, end * width)
	return Rows.new(part, width, columns)


## Adds rows of the same kind, or says why they are not.
func append(more: Rows) -> String:
	if count == 0:
		given = more.given.slice(0, 0)
		width = more.width
		columns = more.columns
	if (columns == null) != (more.columns == null):
		return "Either all rows have names or none. Give the kind that came first."
	if more.width != width:
		var message := "The new rows have %d values, and the earlier ones %d. Give all the same."
		return message % [more.width, width]
	if columns:
		var joined := columns.joined(more.columns)
		if joined.failed:
			return joined.error
		columns = joined.value
	var added: Variant = more.given
	if typeof(added) != typeof(given):
		given = Floats.widened(given)
		added = Floats.widened(added)
	given.append_array(added)
	count += more.count
	return ""


static func _pack_named(rows: Array) -> Result:
	var tidy := []
	var found := Columns.read(rows, tidy)
	return found if found.failed else Result.of(Rows.new(tidy, 1, found.value))


static func _pack_flat(rows: Variant, row_width: int) -> Result:
	if row_width <= 0:
		return Result.failure(
			"The rows are one flat array. Set feature_count to the length of a row."
		)
	if typeof(rows) in Numbers.PACKED and rows.size() % row_width != 0:
		var message := "%d values do not make whole rows of %d features. Check feature_count."
		return Result.failure(message % [rows.size(), row_width])
	var is_wide := (
		rows is PackedFloat64Array or rows is PackedInt64Array or rows is PackedInt32Array
	)
	var flat: Variant = Floats.widened(rows) if is_wide else Floats.flattened(rows) as Variant
	return Result.of(Rows.new(flat, row_width))


static func _pack_nested(rows: Array) -> Result:
	if typeof(rows[0]) < TYPE_ARRAY and not Numbers.is_compound(rows[0]):
		var message := "Row 0 is of type %s, not an array or a vector. "
		var cure := "Wrap a single row in an Array, as in [[1.0, 2.0]]."
		return Result.failure(message % type_string(typeof(rows[0])) + cure)
	var is_narrow := rows.all(func(row: Variant) -> bool: return row is PackedFloat32Array)
	var narrow := PackedFloat32Array()
	var wide := PackedFloat64Array()
	var row_width := 0
	for index in rows.size():
		var wrong_type := "" if is_narrow else Numbers.append(wide, rows[index])
		if wrong_type:
			var message := "Row %d holds a value of type %s. Features must be numbers or bools, "
			return Result.failure(message % [index, wrong_type] + "unless the row is a Dictionary.")
		if is_narrow:
			narrow.append_array(rows[index])
		var length := narrow.size() + wide.size() - index * row_width
		if length == 0:
			return Result.failure("Row %d is empty. Give each row at least one feature." % index)
		if index > 0 and length != row_width:
			var message := "The rows are ragged: row %d has %d features and row 0 has %d. "
			message += "Give every row the same length."
			return Result.failure(message % [index, length, row_width])
		row_width = length
	return Result.of(Rows.new(narrow if is_narrow else wide as Variant, row_width))
