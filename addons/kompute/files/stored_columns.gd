@tool
extends RefCounted
## How named rows lie in a [code].kpdata[/code] file: as a matrix, with a string as its index among
## the column's categories, and NaN for a gap.

const Json := preload("json.gd")
const Result := preload("../values/result.gd")
const Rows := preload("../values/rows.gd")
const COLUMN := {"name": TYPE_STRING, "size": [1, 1 << 27], "categories": [TYPE_STRING]}

## The matrix. [param described] gets a description of each column.
@warning_ignore("integer_division")
static func encode(rows: Rows, described: Array) -> Rows:
	var sizes := rows.columns.sizes
	var categories: Dictionary[String, Dictionary] = {}
	var flat := PackedFloat64Array()
	for row: Dictionary in rows.given:
		for name in sizes:
			var value: Variant = row[name]
			var known: Dictionary = categories.get_or_add(name, {})
			if value is String:
				flat.append(known.get_or_add(value, known.size()))
			elif value != null:
				flat.append_array(value)
			for part in maxi(sizes[name], 1) if value == null else 0:
				flat.append(NAN)
	for name in sizes:
		var size := maxi(sizes[name], 1)
		described.append({"name": name, "size": size, "categories": categories[name].keys()})
	return Rows.new(flat, flat.size() / rows.count)


## Gives the named Rows, or fails if the description does not fit the matrix.
static func decode(matrix: Rows, described: Variant) -> Result:
	var width := 0
	for column: Dictionary in described if Json.fits(described, [COLUMN]) else []:
		width += int(column.size)
	if width != matrix.width:
		return Result.failure("")
	var rows := []
	var start := 0
	for index in matrix.count:
		rows.append({})
		for column: Dictionary in described:
			var numbers: Variant = matrix.given.slice(start, start + int(column.size))
			start += numbers.size()
			var is_gap := is_nan(numbers[0])
			var last: int = column.categories.size() - 1
			if (
				column.name in rows[-1]
				or not (is_gap or last < 0 or Json.fits(numbers[0], [0, last]))
			):
				return Result.failure("")
			var value: Variant = (
				numbers if is_gap or last < 0 else column.categories[int(numbers[0])]
			)
			rows[-1][column.name] = null if is_gap else value
	return Rows.pack(rows, 0)
