@tool
extends RefCounted
## The names of named rows' columns, and what each holds. It never changes.

const Columns := preload("columns.gd")
const Floats := preload("floats.gd")
const Numbers := preload("numbers.gd")
const Result := preload("result.gd")
## The sizes of a column of strings, and of one that has had only gaps.
const TEXT := -1
const UNKNOWN := 0

## How many numbers each column has in a row.
var sizes: Dictionary[String, int] = {}


## Gives the Columns of some dictionaries. [param tidy] gets a copy of each, in which a value is
## null, a [String] or a [PackedFloat64Array].
static func read(rows: Array, tidy: Array) -> Result:
	var found := Columns.new()
	for name: Variant in rows[0]:
		found.sizes[str(name)] = UNKNOWN
	if found.sizes.is_empty():
		return Result.failure("Row 0 is empty. Give each row at least one feature.")
	for index in rows.size():
		if rows[index] is not Dictionary:
			var message := "Row %d is of type %s, but row 0 is a Dictionary. Use one kind."
			return Result.failure(message % [index, type_string(typeof(rows[index]))])
		tidy.append({})
		var problem := found._read_row(rows[index], tidy[-1])
		if problem:
			return Result.failure("Row %d %s" % [index, problem])
	return Result.of(found)


## Gives Columns for its own rows and those of [param later] together, if they agree.
func joined(later: Columns) -> Result:
	var problem := _problem_with_names(later.sizes)
	var both := Columns.new()
	for name in sizes:
		problem = problem if problem else _problem_with_size(name, later.sizes[name])
		both.sizes[name] = sizes[name] if sizes[name] else later.sizes.get(name, UNKNOWN)
	return Result.failure("A row " + problem) if problem else Result.of(both)


func _read_row(row: Dictionary, tidy: Dictionary) -> String:
	for key: Variant in row:
		var value: Variant = row[key]
		var is_text := value is String or value is StringName
		tidy[str(key)] = String(value) if is_text else null as Variant
		if not is_text and typeof(value) != TYPE_NIL:
			var numbers := PackedFloat64Array()
			if Numbers.append(numbers, value) or not _are_usable(numbers):
				var cure := "Give finite numbers within ±1e18, a vector, a string, or null for a gap."
				return 'has %s in the column "%s". %s' % [var_to_str(value).left(60), key, cure]
			tidy[str(key)] = numbers
	var problem := _problem_with_names(tidy)
	for name: String in {} if problem else tidy:
		var value: Variant = tidy[name]
		var size: int = UNKNOWN if value == null else TEXT if value is String else value.size()
		if size != UNKNOWN and size != sizes[name]:
			problem = problem if problem else _problem_with_size(name, size)
			sizes[name] = size
	return problem


func _problem_with_names(given: Dictionary) -> String:
	if given.size() == sizes.size() and given.has_all(sizes.keys()):
		return ""
	var faults := PackedStringArray()
	for name in sizes:
		if name not in given:
			faults.append('lacks the column "%s"' % name)
	for name: String in given:
		if name not in sizes:
			faults.append('has the unknown column "%s"' % name)
	var said := ", and ".join(faults.slice(0, 8))
	return "%s. Give the columns %s, with null for a gap." % [said, Array(sizes.keys())]


func _problem_with_size(name: String, size: int) -> String:
	if size == UNKNOWN or sizes[name] in [UNKNOWN, size]:
		return ""
	var message := 'has %s in the column "%s", where earlier rows had %s. Keep to one kind, with '
	return message % [_spelt(size), name, _spelt(sizes[name])] + "null for a gap."


static func _are_usable(numbers: PackedFloat64Array) -> bool:
	for value in numbers:
		if not absf(value) <= Floats.MAX_FEATURE_VALUE:
			return false
	return not numbers.is_empty()


static func _spelt(size: int) -> String:
	return "a string" if size == TEXT else "a number" if size == 1 else "%d numbers" % size
