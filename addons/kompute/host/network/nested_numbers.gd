@tool
extends RefCounted
## Numbers and their shape, from Arrays nested to any depth. No digit is lost on the way.

const Floats := preload("../../values/floats.gd")
const NestedNumbers := preload("nested_numbers.gd")
const Result := preload("../../values/result.gd")
const Numbers := preload("../../values/numbers.gd")
## It also stops an Array that holds itself.
const MOST_AXES := 32
## Up to here a 64-bit float holds every integer.
const EXACT_IN_FLOAT := 1 << 53

## A packed array of numbers.
var values: Variant
## The length at each depth. It is empty for one number and for a flat packed array.
var shape := []

var _numbers := []
var _has_floats := false
var _has_vast_integers := false
var _problem := ""


## Gives NestedNumbers. A vector counts as an Array of its parts.
static func pack(given: Variant) -> Result:
	var packed := NestedNumbers.new()
	if typeof(given) in Numbers.PACKED:
		packed.values = given
		return Result.of(packed)
	packed.shape = packed._append(given, 0)
	if packed._problem:
		return Result.failure(packed._problem)
	if not packed._has_floats:
		packed.values = PackedInt64Array(packed._numbers)
	elif packed._has_vast_integers:
		return Result.failure("It mixes floats with an integer beyond 2⁵³. Give only integers.")
	else:
		packed.values = PackedFloat64Array(packed._numbers)
	return Result.of(packed)


# Appends the numbers in an item, and gives its shape.
func _append(item: Variant, depth: int) -> Array:
	var type := typeof(item)
	if type == TYPE_FLOAT or type == TYPE_INT or type == TYPE_BOOL:
		_append_number(item)
		return []
	if type in Numbers.VECTOR_SIZES:
		for axis in Numbers.VECTOR_SIZES[type]:
			_append_number(item[axis])
		return [Numbers.VECTOR_SIZES[type]]
	if (
		type != TYPE_ARRAY
		and type not in Numbers.PACKED
		and type not in Numbers.PACKED_VECTOR_SIZES
	):
		return _fail("It holds a value of type %s. Give numbers or bools." % type_string(type))
	if item.is_empty() or depth >= MOST_AXES:
		return _fail("It holds an array that is empty or nested too deeply. Check the data.")
	if type == TYPE_ARRAY or type == TYPE_PACKED_INT64_ARRAY:
		return _append_items(item, depth)
	var is_vectors := type in Numbers.PACKED_VECTOR_SIZES
	_numbers.append_array(Array(Floats.flattened(item) if is_vectors else item))
	_has_floats = _has_floats or item[0] is not int
	return [item.size(), Numbers.PACKED_VECTOR_SIZES[type]] if is_vectors else [item.size()]


func _append_items(items: Variant, depth: int) -> Array:
	var start := _numbers.size()
	var has_numbers := false
	var has_arrays := false
	var shapes := {}
	for item: Variant in items:
		if item is float or item is int or item is bool:
			_append_number(item)
			has_numbers = true
			continue
		shapes[_append(item, depth + 1)] = true
		has_arrays = has_arrays or typeof(item) >= TYPE_ARRAY
		if _problem:
			return []
	# Vectors with a number among them are one flat row.
	if has_numbers and not has_arrays:
		return [_numbers.size() - start]
	if has_numbers or shapes.size() > 1:
		return _fail("Its rows are ragged. Give every row the same length.")
	return [items.size()] + shapes.keys()[0]


func _append_number(number: Variant) -> void:
	_numbers.append(number)
	if number is float:
		_has_floats = true
	elif number is int and (number > EXACT_IN_FLOAT or number < -EXACT_IN_FLOAT):
		_has_vast_integers = true


func _fail(problem: String) -> Array:
	_problem = problem
	return []
