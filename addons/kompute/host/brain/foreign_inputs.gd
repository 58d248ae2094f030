@tool
extends RefCounted
## Takes a brain's observations and masks to the inputs of another tool's policy.

## The sources of a row of the port "x".
enum { OBSERVED, ALLOWED }

const Field := preload("field.gd")
const Floats := preload("../../values/floats.gd")
const Port := preload("../../executors/port.gd")
const Question := preload("question.gd")
const RowBuilder := preload("row_builder.gd")
const Spaces := preload("spaces.gd")
const MASKS: Array[String] = ["action_mask", "action_masks"]
const OTHER_INPUTS := (
	"The model takes %s, but the observations are %s. Declare those that it was trained with, "
	+ "under the names of its inputs or in their order."
)
const OTHER_MASK := (
	'The model\'s input "%s" has %d choices, but the declared actions have %d. Declare those that '
	+ "it was trained with."
)
const OTHER_IMAGE := (
	'The model\'s input "%s" has the shape %s, but "%s" is declared. Declare an image as its '
	+ "channels, height and width."
)

## Why the declarations do not suit the model, if they do not.
var problem := ""

var _spaces: Spaces
var _ports: Dictionary[String, Port]
var _row := RowBuilder.new()
var _takes_mask := false
# The observations that have no input yet, and how many columns of the first have one.
var _unnamed: Array[Field] = []
var _used := 0
# One row of each port "image/NAME". kpcore/bake/playing.py explains them.
var _images: Dictionary[String, PackedFloat32Array] = {}


## [param ports] are those of the plan "play".
func _init(ports: Dictionary[String, Port], spaces: Spaces) -> void:
	_spaces = spaces
	_ports = ports
	var inputs: Dictionary[String, Port] = {}
	for name in ports:
		if name.begins_with("in/"):
			inputs[name.trim_prefix("in/")] = ports[name]
	# A network that was not imported has one input, with no name.
	if inputs.is_empty():
		inputs.x = ports.x
	var named: Dictionary[String, Field] = {}
	for field in spaces.observations.fields:
		if field.name in inputs and inputs.size() > 1:
			named[field.name] = field
		else:
			_unnamed.append(field)
	var wanted := PackedStringArray()
	var fits := true
	for name in inputs:
		if name in MASKS and name not in named:
			_take_mask(name, inputs[name])
			continue
		wanted.append(name + str(inputs[name].shape.slice(1)))
		var end := _row.width + inputs[name].width
		if name in named:
			_row.add(OBSERVED, named[name].start, named[name].size)
		_take_image(name, inputs[name], named[name] if name in named else _take_next(end))
		fits = fits and _row.width == end
	if _unnamed or not fits:
		problem = OTHER_INPUTS % [", ".join(wanted), spaces.observations.spelt()]


## The rows of the ports that the question fills, but for its memory.
func ports_for(question: Question) -> Dictionary:
	var allowed := Floats.filled(question.count * _spaces.actions.choices * int(_takes_mask), 1.0)
	for index in question.forbidden.size() if _takes_mask else 0:
		allowed[index] -= question.forbidden[index]
	var inputs := {"x": _row.rows([question.observations, allowed], question.count)}
	for port in _images:
		inputs[port] = PackedFloat32Array()
		for row in question.count:
			inputs[port].append_array(_images[port])
	return inputs


# Fills the row up to `end` from the observations that name no input. It returns the last of them.
func _take_next(end: int) -> Field:
	var field: Field
	while _row.width < end and _unnamed:
		field = _unnamed[0]
		var count := mini(end - _row.width, field.size - _used)
		_row.add(OBSERVED, field.start + _used, count)
		_used = (_used + count) % field.size
		if _used == 0:
			_unnamed.pop_front()
	return field


func _take_mask(name: String, port: Port) -> void:
	_takes_mask = true
	_row.add(ALLOWED, 0, port.width)
	if port.width != _spaces.actions.choices:
		problem = OTHER_MASK % [name, port.width, _spaces.actions.choices]


# What is declared as an image runs from 0 to 1, with its channels first. All else goes in as it is.
func _take_image(name: String, port: Port, field: Field) -> void:
	if "image/" + name not in _ports:
		return
	var own := Array(field.shape) if field and field.size == port.width else []
	var taken := port.shape.slice(1)
	var is_same := _without_ones(own) == _without_ones(taken)
	var moves := own.size() == 3 and not is_same and taken == [own[1], own[2], own[0]]
	if own and not (is_same or moves):
		problem = OTHER_IMAGE % [name, taken, field.spelt()]
	_images["image/" + name] = PackedFloat32Array(
		[255 if own and "bytes" in port.names else 1, moves]
	)


static func _without_ones(shape: Array) -> Array:
	return shape.filter(func(length: int) -> bool: return length > 1)
