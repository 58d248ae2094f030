@tool
extends RefCounted
## The shapes that an imported model takes and gives. docs/formats.md explains each field.

const Form := preload("form.gd")
const Formulas := preload("formulas.gd")
const Json := preload("../../files/json.gd")
const PlanFile := preload("plan_file.gd")
const Port := preload("../port.gd")
const Result := preload("../../values/result.gd")
const AXIS := [0, 7]
const FIELDS := {
	"plans": TYPE_STRING,
	"inputs": {"*": TYPE_ARRAY},
	"outputs": {"*": TYPE_ARRAY},
	"bounds": {"*": TYPE_ARRAY},
	"dummies": [TYPE_STRING],
	"keys": TYPE_STRING,
	"repeats": {"*": TYPE_STRING},
	"lengths": {},
	"conditions": {},
	"max_lengths": {"*": Json.COUNT},
	"carry": {"*": TYPE_STRING},
	"empty": [TYPE_STRING],
	"growing": [TYPE_ARRAY],
	"batch": TYPE_STRING,
	"rows": TYPE_STRING,
	"input_rows": {"*": AXIS},
	"output_rows": {"*": AXIS},
}
## Goes before a free length's name in a plan's sizes.
const LENGTH := "length/"

var plans: String
var inputs: Dictionary
var outputs: Dictionary
var bounds: Dictionary
var dummies: Array
var keys: String
var repeats: Dictionary
var lengths: Dictionary
var conditions: Dictionary
var max_lengths: Dictionary
var carry: Dictionary
var empty: Array
var growing: Array
var batch: String
var rows: String
var input_rows: Dictionary
var output_rows: Dictionary
## The manifest's entries for its plans, smaller ones first.
var entries: Array
## The names of its free lengths.
var names := []


## Gives an Array of the forms of a name, the most general first.
static func all_in(file: PlanFile, name: String) -> Result:
	var listed: Variant = file.json("forms/" + name)
	var forms := []
	for json: Dictionary in listed if Json.fits(listed, [FIELDS]) else []:
		var form := Form.new()
		for field: String in FIELDS:
			form.set(field, json[field])
		form.entries = file.entries(form.plans)
		if not form._holds_together():
			return PlanFile.damaged(name)
		forms.append(form)
	return Result.of(forms) if forms else PlanFile.damaged(name)


## The free lengths that these inputs' shapes show.
func lengths_in(shapes: Dictionary) -> Dictionary:
	var found := {}
	for input: String in shapes:
		for axis: int in inputs[input].size():
			var name := Formulas.name_of(inputs[input][axis])
			if name:
				found.get_or_add(name, shapes[input][axis])
	return found


## Why it cannot run with these shapes of all its inputs, or nothing.
func problem_with(shapes: Dictionary, found: Dictionary) -> String:
	for input: String in shapes:
		var wanted := Formulas.shape_of(inputs[input], found)
		if shapes[input] != wanted and input in carry.values():
			var message := 'The inputs call for a state "%s" of shape %s, but it has %s. %s'
			return message % [input, wanted, shapes[input], "Call reset_state() first."]
		if shapes[input] != wanted:
			var message := 'The input "%s" has the shape %s, but the other inputs call for %s.'
			return message % [input, shapes[input], wanted]
	for name: String in names:
		if found[name] < int(name not in empty):
			return "The inputs are empty: %s is 0." % name
		if found[name] > max_lengths.get(name, INF):
			return beyond(name, found[name], max_lengths[name])
	for condition: String in conditions:
		if Formulas.value_of(conditions[condition], found) < 0:
			return "For this model, %s, and it is given %s." % [condition, found]
	return ""


## The room that a call needs for each length. A state must also fit once it has grown.
func room_for(found: Dictionary) -> Dictionary:
	var room := found.duplicate()
	for pair: Array in growing:
		room[pair[0]] = maxi(room[pair[0]], Formulas.value_of(pair[1], found))
	return room


## What is wrong with an input's values, or nothing.
func problem_with_values(input: String, values: PackedFloat32Array, shape: Array) -> String:
	var json := {"role": "input", "type": "float32", "shape": shape, "places": []}
	var port := Port.new(json.merged({"bounds": bounds["in/" + input]}))
	return port.problem_with(values, maxi(port.width, 1))


static func beyond(name: String, length: int, bound: int) -> String:
	var message := "%s is %d, beyond its bound of %d. Shorten the input, or raise %s."
	return message % [name, length, bound, "Max Lengths in the model's import options"]


func _holds_together() -> bool:
	var formulas := lengths.values() + conditions.values()
	for shape: Array in inputs.values():
		names += shape.map(Formulas.name_of).filter(func(n: String) -> bool: return n not in names)
	names = names.filter(func(name: String) -> bool: return name != "")
	for shape: Array in inputs.values() + outputs.values():
		formulas += shape
	for pair: Array in growing:
		if pair.size() != 2 or pair[0] not in names:
			return false
		formulas.append(pair[1])
	for input: String in inputs:
		if PlanFile.types_of(bounds.get("in/" + input, [])) != PlanFile.BOUNDS:
			return false
	var sizes := names.map(func(name: String) -> String: return LENGTH + name)
	return (
		not entries.is_empty()
		and entries.all(func(entry: Dictionary) -> bool: return entry.sizes.has_all(sizes))
		and formulas.all(Formulas.is_sound.bind(names))
		and inputs.has_all(carry.values() + ([keys] if keys else []))
		and (keys.is_empty() or inputs[keys].size() == 1)
		and outputs.has_all(carry.keys())
		and (rows.is_empty() or rows in names)
		and _has_axes(inputs, input_rows)
		and _has_axes(outputs, output_rows)
	)


static func _has_axes(shapes: Dictionary, axes: Dictionary) -> bool:
	return axes.keys().all(func(n: String) -> bool: return shapes.get(n, []).size() > axes[n])
