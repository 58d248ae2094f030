@tool
extends RefCounted
## Rows with their targets. Any thread may make them.

const Floats := preload("floats.gd")
const Labels := preload("labels.gd")
const Numbers := preload("numbers.gd")
const Result := preload("result.gd")
const Rows := preload("rows.gd")
const Samples := preload("samples.gd")

var rows := Rows.new()
## With [member labels], each is an index into those.
var targets := PackedFloat32Array()
## How much each counts. It is empty if they count alike.
var weights := PackedFloat32Array()
var labels := PackedStringArray()
## Of the data set that they come from, if any.
var capacity := 0
var ring := false
var count: int:
	get:
		return rows.count

# The index of each label. It catches up with them when it is needed.
var _places: Dictionary[String, int] = {}


## Gives Samples. At a [param width] of 0, rows of any width will do.
static func pack(given_rows: Variant, given: Variant, width: int, is_grid := false) -> Result:
	var packed := Rows.pack_one_or_many(given_rows, width, is_grid)
	if packed.failed:
		return packed
	if width == 0 and typeof(given_rows) in Numbers.PACKED:
		return Result.failure("The rows are one flat array. Also give the length of a row.")
	if typeof(given) < TYPE_ARRAY:
		var message := "The targets are of type %s. Pass an array with one for each row."
		return Result.failure(message % type_string(typeof(given)))
	var samples := Samples.new()
	samples.rows = packed.value
	var size: int = given.size()
	# Too many integers are more likely labels in error than several targets for each row.
	var is_flat := given is PackedFloat32Array or given is PackedFloat64Array
	is_flat = (is_flat or given is PackedByteArray) and size > 0
	if size != samples.count and not (is_flat and size % samples.count == 0):
		var message := "There are %d rows but %d targets. Give one for each row."
		return Result.failure(message % [samples.count, size])
	packed = samples._read_targets(given)
	return packed.prefixed("The targets cannot be used.") if packed.failed else Result.of(samples)


## Like [method pack], for one sample.
static func pack_one(row: Variant, target: Variant) -> Result:
	var packed := Rows.pack_one_or_many(row)
	if packed.failed:
		return packed
	var samples := Samples.new()
	var found: Rows = packed.value
	samples.rows = found if found.columns else Rows.new(found.given, found.given.size())
	if samples.count != 1:
		return Result.failure("There are %d rows but one target. Use add_batch." % samples.count)
	packed = samples._read_targets([target] if Labels.is_text(target) else target)
	return packed.prefixed("The target cannot be used.") if packed.failed else Result.of(samples)


## Takes a weight for each sample, or says what is wrong with them.
func weigh(given: Variant) -> String:
	var numbers := PackedFloat64Array()
	if typeof(given) < TYPE_ARRAY or Numbers.append(numbers, given) or numbers.size() != count:
		return "The sample weights must be an array of %d numbers, one for each row." % count
	weights = Floats.flattened(numbers)
	if Floats.find_beyond(weights) >= 0 or Array(weights).min() < 0.0:
		return "A sample weight is negative or not finite. Use numbers from 0 to 1e18."
	return "Every sample weight is zero. Give a row some." if weights.count(0.0) == count else ""


@warning_ignore("integer_division")
func target_width() -> int:
	return targets.size() / maxi(count, 1)


## A copy of some of them, with all the labels.
func slice(first: int, end := count) -> Samples:
	var part := Samples.new()
	part.rows = rows.slice(first, end)
	part.targets = targets.slice(first * target_width(), end * target_width())
	part.weights = weights.slice(first, end) if weights else weights
	part.labels = labels.duplicate()
	return part


## The index of a label, or -1.
func place_of(label: String) -> int:
	for index in range(_places.size(), labels.size()):
		_places[labels[index]] = index
	return _places.get(label, -1)


## Gives the labels that [param more] uses and these lack, in the order of their first use.
func labels_new_in(more: Samples) -> PackedStringArray:
	var found: Dictionary[String, bool] = {}
	for target in more.targets if more.labels else PackedFloat32Array():
		if place_of(more.labels[int(target)]) < 0:
			found[more.labels[int(target)]] = true
	return found.keys()


## Adds samples of the same kind, or says why they are not. Its time does not grow with the labels.
func append(more: Samples) -> String:
	if count > 0 and more.target_width() != target_width():
		var message := "The new targets have %d values, and the earlier ones %d. Give all the same."
		return message % [more.target_width(), target_width()]
	var problem := rows.append(more.rows)
	if problem:
		return problem
	weights.append_array(more.weights)
	if more.labels.is_empty():
		targets.append_array(more.targets)
		return ""
	labels.append_array(labels_new_in(more))
	for target in more.targets:
		targets.append(place_of(more.labels[int(target)]))
	return ""


func _read_targets(given: Variant) -> Result:
	if typeof(given) >= TYPE_ARRAY and given and Labels.is_text(given[0]):
		var packed := Labels.pack(given)
		if not packed.failed:
			targets = Floats.flattened(packed.value.codes)
			labels = packed.value.names
		return packed
	if Rows.is_named(given):
		return Result.failure("They have names. Give a label, or numbers, for each row.")
	var numbers := Rows.pack_one_or_many(given)
	if not numbers.failed:
		targets = numbers.value.floats()
	return numbers
