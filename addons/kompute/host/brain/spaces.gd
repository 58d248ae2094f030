@tool
extends RefCounted
## What a brain's agents see and do: the names, their places in a row, and their places in a model.

const Field := preload("field.gd")
const Space := preload("space.gd")
const FORMS := {
	"observation": '"name", "name[3]", "name: 3 choices" or "name[3, 64, 64]"',
	"action": '"name", "name[3]", "name: 3 choices" or "name: 0 to 1"',
}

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
		var trained := [Space.read(about.get("observations")), Space.read(about.get("actions"))]
		observations = _agreed(observations, trained[0], "observations")
		actions = _agreed(actions, trained[1], "actions")
		if not problem:
			observation_columns = _columns(observations, trained[0])
			action_columns = _columns(actions, trained[1])
	if not problem and (observations.width == 0 or actions.width == 0):
		problem = 'Declare its observations and actions, such as "target[2]" and "jump: 2 choices".'


func _declare(space: Space, declarations: PackedStringArray, noun: String) -> void:
	for text in declarations:
		var field := Field.parse(text, noun == "action")
		if not field:
			problem = 'The %s "%s" is not understood. Write %s.' % [noun, text, FORMS[noun]]
		elif field.name in space.by_name:
			problem = 'Two %ss are named "%s". Rename one.' % [noun, field.name]
		else:
			space.add(field)


static func _columns(own: Space, other: Space) -> PackedInt32Array:
	var columns := PackedInt32Array()
	for field: Field in other.fields if own.by_name.keys() != other.by_name.keys() else []:
		var start := own.by_name[field.name].start
		columns.append_array(range(start, start + field.size))
	return columns


func _agreed(declared: Space, trained: Space, noun: String) -> Space:
	if declared.fields.is_empty():
		return trained
	var is_same := declared.fields.size() == trained.fields.size()
	for field in declared.fields:
		is_same = is_same and field.name in trained.by_name
		is_same = is_same and field.matches(trained.by_name[field.name])
	if not (is_same or problem):
		problem = (
			"Its %s are %s, but the model was trained with %s. Declare those, or take another model."
			% [noun, declared.spelt(), trained.spelt()]
		)
	return declared
