@tool
extends RefCounted
## What a brain's agents see and do: the names, their places in a row, and their places in a model.

const Numbers := preload("../../values/numbers.gd")
const Result := preload("../../values/result.gd")
const DECLARATION := r"(?i)^\s*([^\[\]:]*[^\[\]:\s])\s*(?:\[\s*(\d+)\s*\]|:\s*(\d+)\s*choices)?\s*$"
const MOST := 65536


## The observations or the actions.
class Space:
	## Each is [code][name, size, choices][/code]. Numbers have no choices.
	var parts := []
	var width := 0
	var starts: Dictionary[String, int] = {}
	var by_name: Dictionary[String, Array] = {}

	func add(name: String, size: int, choices: int) -> void:
		by_name[name] = [name, size, choices]
		parts.append(by_name[name])
		starts[name] = width
		width += size

	## For each of the other's columns, its place here. It is empty if nothing moves.
	func columns_of(other: Space) -> PackedInt32Array:
		var columns := PackedInt32Array()
		if parts != other.parts:
			for part: Array in other.parts:
				columns.append_array(range(starts[part[0]], starts[part[0]] + part[1]))
		return columns

	func spelt() -> String:
		var words := PackedStringArray()
		for part: Array in parts:
			var size := "[%d]" % part[1] if part[1] > 1 else ""
			words.append(part[0] + (": %d choices" % part[2] if part[2] else size))
		return str(words)


var observations := Space.new()
var actions := Space.new()
## Why these cannot be used, if they cannot.
var problem := ""
## For each of a trained model's columns, its place in the scene's. They are empty if nothing moves.
var observation_columns := PackedInt32Array()
var action_columns := PackedInt32Array()


## [param about] is the [code]model[/code] description of a file, or empty. If it is a policy's, its
## names stand in for any that are not declared.
func _init(seen: PackedStringArray, done: PackedStringArray, about: Dictionary) -> void:
	_declare(observations, seen, "observation")
	_declare(actions, done, "action")
	if str(about.get("kind")) == "policy":
		var trained := [_stored(about.get("observations")), _stored(about.get("actions"))]
		observations = _agreed(observations, trained[0], "observations")
		actions = _agreed(actions, trained[1], "actions")
		if not problem:
			observation_columns = observations.columns_of(trained[0])
			action_columns = actions.columns_of(trained[1])
	if not problem and (observations.width == 0 or actions.width == 0):
		problem = 'Declare its observations and actions, such as "target[2]" and "jump: 2 choices".'


## Gives one row, from an array or from a [Dictionary] by name. A failure's message has no subject.
static func row(space: Space, value: Variant) -> Result:
	var values := PackedFloat32Array()
	if value is not Dictionary:
		var flaw := _append(values, value, space.width)
		return Result.failure(flaw) if flaw else Result.of(values)
	if value.size() != space.parts.size() or not value.has_all(space.starts.keys()):
		var names := [value.keys(), space.starts.keys()]
		return Result.failure("has the names %s, and %s are expected" % names)
	for part: Array in space.parts:
		var flaw := _append(values, value[part[0]], part[1])
		if flaw:
			return Result.failure('"%s" %s' % [part[0], flaw])
	return Result.of(values)


# Returns what is wrong, if anything.
static func _append(values: PackedFloat32Array, value: Variant, count: int) -> String:
	var numbers := PackedFloat64Array()
	if Numbers.append(numbers, value):
		return "holds %s, and numbers or vectors are expected" % var_to_str(value).left(60)
	if numbers.size() != count:
		return "has %d values, and %d are expected" % [numbers.size(), count]
	values.append_array(PackedFloat32Array(Array(numbers)))
	return ""


func _declare(space: Space, declarations: PackedStringArray, noun: String) -> void:
	var pattern := RegEx.create_from_string(DECLARATION)
	for text in declarations:
		var found := pattern.search(text)
		var number := found.get_string(2) + found.get_string(3) if found else ""
		var count := int(minf(float(number), MOST + 1)) if number else 1
		var is_choice := found != null and not found.get_string(3).is_empty()
		if not found or count < 1 or count > MOST or (is_choice and noun != "action"):
			var forms := '"name", "name[3]" or "name: 3 choices"'
			forms = forms if noun == "action" else '"name" or "name[3]"'
			problem = 'The %s "%s" is not understood. Write %s.' % [noun, text, forms]
		elif found.get_string(1) in space.starts:
			problem = 'Two %ss are named "%s". Rename one.' % [noun, found.get_string(1)]
		else:
			space.add(found.get_string(1), 1 if is_choice else count, count if is_choice else 0)


func _stored(items: Variant) -> Space:
	var space := Space.new()
	for item: Variant in items if items is Array else []:
		if item is Dictionary and str(item.get("name")) not in space.starts:
			space.add(
				str(item.get("name")), _count(item.get("size", 1.0)), _count(item.get("choices"))
			)
	return space


func _count(value: Variant) -> int:
	return int(clampf(value, 0.0, 1 << 24)) if value is float else 0


func _agreed(declared: Space, trained: Space, noun: String) -> Space:
	if declared.parts.is_empty():
		return trained
	if declared.by_name != trained.by_name and not problem:
		problem = (
			"Its %s are %s, but the model was trained with %s. Declare those, or take another model."
			% [noun, declared.spelt(), trained.spelt()]
		)
	return declared
