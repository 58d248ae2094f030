@tool
extends RefCounted
## What a brain's agents see and do: the declarations, the sensors, and how a model fits them.

const Field := preload("field.gd")
const Order := preload("order.gd")
const Space := preload("space.gd")
const FORMS := {
	"observation": '"name", "name[3]", "name: 3 choices" or "name[3, 64, 64]"',
	"action": '"name", "name[3]", "name: 3 choices" or "name: 0 to 1"',
}
const OTHER := (
	"Its %s are %s, but the model was trained with %s. Declare those, or take another model. Names "
	+ "and choices can be added, but not changed or removed."
)

var observations := Space.new()
var actions := Space.new()
## The observations that [method KomputeAgent._observe] gives. Sensors give the others.
var observed := Space.new()
## The declarations of the others. If there was no agent to ask, they are the trained model's.
var sensors := PackedStringArray()
## Why these cannot be used, if they cannot.
var problem := ""
## Whether they have names or choices that the trained model lacks.
var is_extended := false
var observation_order := Order.new()
var action_order := Order.new()
var choice_order := Order.new()


## [param about] is the [code]model[/code] description of a file, or empty. If it is a policy's, its
## names stand in for any that are not declared. [param sensed] has the declarations of the agents'
## sensors, or is null if there are no agents yet.
func _init(
	seen: PackedStringArray, done: PackedStringArray, about: Dictionary, sensed: Variant = null
) -> void:
	var is_policy := str(about.get("kind")) == "policy"
	var trained_seen := Space.read(about.get("observations") if is_policy else null)
	var trained_done := Space.read(about.get("actions") if is_policy else null)
	var were_sensed := _sensors_in(about, trained_seen)
	var from_sensors := were_sensed if sensed == null else _declared(sensed, "observation")
	sensors = from_sensors.fields.map(_spelt)
	_lay_out(_declared(seen, "observation"), from_sensors, trained_seen, were_sensed)
	actions = _declared(done, "action") if done else trained_done
	if is_policy:
		_compare(observations, trained_seen, "observations")
		_compare(actions, trained_done, "actions")
	if is_policy and not (problem or is_extended):
		observation_order = Order.new(observations, trained_seen)
		action_order = Order.new(actions, trained_done)
		choice_order = Order.new(actions, trained_done, true)
	if not problem and (observations.width == 0 or actions.width == 0):
		problem = 'Declare its observations and actions, such as "target[2]" and "jump: 2 choices".'


## For each declaration, what is wrong with it, or an empty string.
static func mistakes_in(declarations: PackedStringArray, noun: String) -> PackedStringArray:
	var space := Space.new()
	var mistakes := PackedStringArray()
	for text in declarations:
		mistakes.append(_add_to(space, text, noun))
	return mistakes


## Whether agents with these sensors can be decided for. Null stands for no agents.
func suits(sensed: Variant) -> bool:
	if sensed == null or sensed.size() != sensors.size():
		return sensed == null
	for text: String in sensed:
		var field := Field.parse(text, false)
		if not field or field.spelt() not in sensors:
			return false
	return true


## The names of the observations that sensors give.
func sensor_names() -> Array:
	return observations.by_name.keys().filter(
		func(name: String) -> bool: return name not in observed.by_name
	)


func _declared(declarations: PackedStringArray, noun: String) -> Space:
	var space := Space.new()
	for text in declarations:
		var mistake := _add_to(space, text, noun)
		problem = mistake if mistake else problem
	return space


# The sensors follow the declarations. One that is declared too has that place instead.
func _lay_out(declared: Space, sensed: Space, trained: Space, were_sensed: Space) -> void:
	for field in declared.fields if declared.fields else trained.fields:
		var sensor: Field = sensed.by_name.get(field.name)
		if sensor and declared.fields and sensor.size != field.size:
			var message := 'It declares "%s", but the sensor of that name gives "%s". Rename one.'
			problem = message % [field.spelt(), sensor.spelt()]
		if sensor:
			observations.add(field.copy() if declared.fields else sensor.copy())
		elif declared.fields or field.name not in were_sensed.by_name:
			observations.add(field.copy())
			observed.add(field.copy())
	for sensor in sensed.fields:
		if sensor.name not in observations.by_name:
			observations.add(sensor.copy())


func _compare(declared: Space, trained: Space, noun: String) -> void:
	is_extended = is_extended or declared.fields.size() > trained.fields.size()
	for known in trained.fields:
		var field: Field = declared.by_name.get(known.name)
		if field and field.extends_from(known):
			is_extended = is_extended or field.choices > known.choices
			field.take_details(known)
		elif not problem:
			problem = OTHER % [noun, declared.spelt(), trained.spelt()]


# Returns what is wrong, if anything.
static func _add_to(space: Space, declaration: String, noun: String) -> String:
	var field := Field.parse(declaration, noun == "action")
	if not field:
		return 'The %s "%s" is not understood. Write %s.' % [noun, declaration, FORMS[noun]]
	if field.name in space.by_name:
		return 'Two %ss are named "%s". Rename one.' % [noun, field.name]
	space.add(field)
	return ""


static func _spelt(field: Field) -> String:
	return field.spelt()


static func _sensors_in(about: Dictionary, trained: Space) -> Space:
	var found := Space.new()
	var scene: Variant = about.get("scene")
	var names: Variant = scene.get("sensors") if scene is Dictionary else null
	for field in trained.fields:
		if names is Array and field.name in names:
			found.add(field.copy())
	return found
