@tool
extends RefCounted
## How a model's input is made from the rows that a game gives it. It never changes.
##
## kpcore/data/features.py does the same in Python.

const Columns := preload("columns.gd")
const Features := preload("features.gd")
const Floats := preload("floats.gd")
const Result := preload("result.gd")
const Rows := preload("rows.gd")
const MOST_CATEGORIES := 1000
## So many strings of digits alone may well be categories.
const MOST_NUMBERED := 10
const NUMBER := r"^\s*[-+]?[\d.,]*\d\.?([eE][-+]?\d+)?\s*$"
const NUMBERS_AS_TEXT := (
	'The column "%s" holds numbers as strings, such as "%s". Convert them with float(). If they are '
	+ "categories, put a letter in front."
)
const NO_NAMES := (
	"The rows have names, but the model was not trained on named columns. Give arrays of numbers, "
	+ "or train a new model with a flat input on these rows."
)
const TOO_MANY := (
	'The column "%s" has over %d different strings, and each is a category. Leave it out, or give '
	+ "it as numbers."
)


## A feature is clipped to low and high. The origin is then subtracted, before rounding to float32.
class Limits:
	var origin := 0.0
	var low := -Floats.MAX_FEATURE_VALUE
	var high := Floats.MAX_FEATURE_VALUE

	func _init(values := []) -> void:
		if values:
			origin = values[0]
			low = values[1]
			high = values[2]

	func to_array() -> Array:
		return [origin, low, high]


## For each feature, its column and its part of that: the index of a number, a string that the
## column may be, or null for a gap. It is empty if rows are plain numbers.
var names := []
## What each named feature is when its column has a gap, or a string that is not known.
var fills := PackedFloat64Array()
## By the feature's place, for those that have any.
var limits: Dictionary[int, Limits] = {}

var _columns := Columns.new()
# The place of each part of each column.
var _places: Dictionary[String, Dictionary] = {}


func column_names() -> PackedStringArray:
	return _places.keys()


## Whether rows go to the model as they are.
func is_plain() -> bool:
	return names.is_empty() and limits.is_empty()


func with_limits(new_limits: Dictionary[int, Limits]) -> Features:
	var copy := Features.new()
	for place in names.size():
		copy.add(names[place][0], names[place][1], fills[place])
	copy.limits = new_limits
	return copy


## Only for features that nobody else has yet. It returns whether the part suits its column.
func add(name: String, part: Variant, fill: float) -> bool:
	var size: int = _columns.sizes.get_or_add(name, Columns.UNKNOWN)
	var places: Dictionary = _places.get_or_add(name, {})
	var suits: bool = part not in places and (size <= 0 if part is String else part in [null, size])
	if part != null:
		_columns.sizes[name] = Columns.TEXT if part is String else size + 1
	places[part] = names.size()
	names.append([name, part])
	fills.append(fill)
	return suits


## Gives Features that have one for whatever is new in these named rows: itself, if nothing is.
func extended(rows: Rows) -> Result:
	var fit := _columns.joined(rows.columns) if names else Result.of()
	if fit.failed:
		return fit
	var wider: Features = self
	for name in rows.columns.sizes:
		var known: Dictionary = _places.get(name, {})
		var parts := _parts_of(rows, name)
		# A late category is no part of the average row that training has got used to.
		var is_late: bool = _columns.sizes.get(name) == Columns.TEXT
		var strings := [] if known.has_all(parts.keys()) else parts.merged(known).keys()
		var problem := _problem_with_categories(name, strings.filter(_is_text))
		if problem:
			return Result.failure(problem)
		for part: Variant in parts:
			if part not in known:
				wider = with_limits(limits) if wider == self else wider
				wider.add(name, part, 0.0 if is_late and part != null else parts[part])
	return Result.of(wider)


## Gives Rows with a value for each feature, before its limits.
func numbers(rows: Rows) -> Result:
	if not rows.columns:
		var is_numeric := names.all(func(name: Array) -> bool: return name[1] is int)
		if names.is_empty() or (is_numeric and rows.width == names.size()):
			return Result.of(rows)
		var message := "The rows have no names, but the model was trained on the columns %s. "
		return Result.failure(message % [Array(_places.keys())] + "Give a Dictionary for each row.")
	var fit := _columns.joined(rows.columns) if names else Result.failure(NO_NAMES)
	if fit.failed:
		return fit
	var flat := PackedFloat64Array()
	for row: Dictionary in rows.given:
		var values := fills.duplicate()
		for name in _places:
			_write(values, row[name], _places[name])
		flat.append_array(values)
	return Result.of(Rows.new(flat, names.size()))


## The result of [method numbers] within its limits. Named rows are filled up to [param width].
func narrowed(rows: Rows, width := 0) -> PackedFloat32Array:
	var values := rows.floats().duplicate() if limits else rows.floats()
	for place in limits:
		var own := limits[place]
		for index in range(place, values.size(), rows.width):
			var value: float = rows.given[index]
			# What is no usable number stays, to be refused.
			if absf(value) <= Floats.MAX_FEATURE_VALUE:
				values[index] = clampf(value, own.low, own.high) - own.origin
	if names and width > rows.width:
		return Floats.with_width(values.to_byte_array(), rows.width, width).to_float32_array()
	return values


## Gives the input of a model that takes [param width] values a row.
func encoded(rows: Rows, width: int) -> Result:
	var found := numbers(rows)
	return found if found.failed else Result.of(narrowed(found.value, width))


## How many values a row without names must have, for a model that takes [param width].
func row_width(width: int) -> int:
	if names.is_empty():
		return width
	return names.size() if names.all(func(name: Array) -> bool: return name[1] is int) else 0


func origins(width: int) -> PackedFloat64Array:
	var found := PackedFloat64Array()
	found.resize(width)
	for place in limits:
		found[place] = limits[place].origin
	return found


func to_json() -> Dictionary:
	return {"names": names, "fills": fills, "limits": listed(limits)}


## Limits as a file has them, and in a form that can be compared.
static func listed(by_place: Dictionary[int, Limits]) -> Array:
	var places := Array(by_place.keys())
	places.sort()
	return Array(places).map(func(place: int) -> Array: return [place] + by_place[place].to_array())


# The parts that a column has, each with its usual value.
@warning_ignore("integer_division")
static func _parts_of(rows: Rows, name: String) -> Dictionary:
	var present := []
	for row: Dictionary in rows.given:
		if row[name] != null:
			present.append(row[name])
	var parts := {}
	var size := rows.columns.sizes[name] if present else Columns.UNKNOWN
	for value: String in present if size == Columns.TEXT else []:
		parts[value] = parts.get(value, 0.0) + 1.0 / present.size()
	for index in maxi(size, 0):
		var values := PackedFloat64Array(
			present.map(func(value: PackedFloat64Array) -> float: return value[index])
		)
		values.sort()
		parts[index] = values[values.size() / 2]
	if present.size() < rows.count:
		parts[null] = 1.0
	return parts


# Numbers that were read as text, as from a CSV file, would each become a category.
static func _problem_with_categories(name: String, strings: Array) -> String:
	var written := strings.filter(func(string: String) -> bool: return string.strip_edges() != "")
	if written and written.all(RegEx.create_from_string(NUMBER).search):
		var are_digits := written.all(RegEx.create_from_string(r"^\s*\d+\s*$").search)
		if written.size() > MOST_NUMBERED or not are_digits:
			return NUMBERS_AS_TEXT % [name, written[0]]
	return TOO_MANY % [name, MOST_CATEGORIES] if strings.size() > MOST_CATEGORIES else ""


# Puts a column's value in the place of its fills, if it is known.
static func _write(values: PackedFloat64Array, value: Variant, places: Dictionary) -> void:
	if value is String and value in places:
		for place: int in places.values():
			values[place] = 0.0
		values[places[value]] = 1.0
	elif value is PackedFloat64Array and 0 in places:
		for index: int in value.size():
			values[places[index]] = value[index]
		if null in places:
			values[places[null]] = 0.0


static func _is_text(part: Variant) -> bool:
	return part is String
