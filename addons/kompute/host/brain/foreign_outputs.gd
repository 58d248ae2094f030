@tool
extends RefCounted
## Finds a brain's actions among the outputs of another tool's policy.
##
## Each action has a run of outputs, in the declared order. Numbers have their means, which some
## exporters follow with as many spreads. A choice has a score for each option, or one number.

## How an exporter writes the actions that it does not pick from scores itself.
enum Style { SCORES, SCORES_AND_SPREADS, INDICES }

const Answer := preload("answer.gd")
const Field := preload("field.gd")
const Floats := preload("../../values/floats.gd")
const Port := preload("../../executors/port.gd")
const Question := preload("question.gd")
const RowBuilder := preload("row_builder.gd")
const Space := preload("space.gd")
const OTHER_OUTPUTS := (
	"The model gives %d outputs%s, but the actions %s take %d%s. Declare those that it was trained "
	+ "with, in the same order."
)

## Why the declarations do not suit the model, if they do not.
var problem := ""

var _actions: Space
var _width: int
# By their first output: the options of each choice that the model makes from scores.
var _picked: Dictionary[int, int] = {}
# For each output, the temperature at which the model itself chooses.
var _own_temperatures: PackedFloat32Array
# The first output of each action.
var _columns: Dictionary[Field, int] = {}
# The choices that are given as one number.
var _indexed: Array[Field] = []
var _settings: Dictionary[String, PackedFloat32Array] = {}
# From rows of choices to rows of outputs, and back.
var _to_outputs := RowBuilder.new()
var _to_choices := RowBuilder.new()


## [param ports] are those of the plan "play". If the model [param gives_probabilities], those are
## its scores, rather than logits.
func _init(ports: Dictionary[String, Port], actions: Space, gives_probabilities: bool) -> void:
	_actions = actions
	_width = ports.y.width
	var order := actions.fields
	for name in ports:
		if name.begins_with("part/"):
			_note_part(ports[name])
			if "numbers" in ports[name].names:
				order = order.filter(_is_number) + order.filter(_is_choice)
	_own_temperatures.resize(_width)
	if Style.values().any(_place.bind(order)):
		_prepare(gives_probabilities and _picked.is_empty())
		return
	var means: int = actions.width - actions.fields.filter(_is_choice).size()
	var picked := ", among them choices of %s" % [_picked.values()] if _picked else ""
	var spreads := ", or %d with spreads" % (2 * means + actions.choices) if means else ""
	problem = OTHER_OUTPUTS % [_width, picked, actions.spelt(), means + actions.choices, spreads]


## The settings of the program "actions". kpcore/graph/decoding.py explains them.
func settings_for(question: Question) -> Dictionary[String, PackedFloat32Array]:
	var temperatures := _own_temperatures.duplicate()
	for field in _actions.fields if question.temperature > 0.0 else []:
		for index: int in field.choices if _has_scores(field) else 0:
			temperatures[_columns[field] + index] = question.temperature
	var settings := _settings.duplicate()
	settings.temperatures = temperatures
	return settings


## The rows of the port "forbidden".
func forbidden_for(question: Question) -> PackedFloat32Array:
	if question.forbidden.is_empty():
		return Floats.filled(question.count * _width)
	return _to_outputs.rows([question.forbidden], question.count)


## From the ports that the program "actions" wrote.
func answer_for(question: Question, ports: Dictionary) -> Answer:
	var answer := Answer.new()
	answer.actions = ports.actions
	if _actions.choices:
		answer.probabilities = _to_choices.rows([ports.shares], question.count)
	for field in _indexed:
		for row in question.count:
			var place := row * _actions.width + field.start
			var first := row * _actions.choices + field.first_choice
			var forbidden := question.forbidden.slice(first, first + field.choices)
			var choice := _nearest(answer.actions[place], field.choices, forbidden)
			answer.actions[place] = choice
			answer.probabilities[first + choice] = 1.0
	return answer


func _note_part(port: Port) -> void:
	var is_drawn := "drawn" in port.names
	if is_drawn or "scores" in port.names:
		_picked[_own_temperatures.size()] = port.width
	_own_temperatures += Floats.filled(port.width, is_drawn)


# Returns whether the actions take exactly the model's outputs, if those are in this style.
func _place(style: Style, order: Array) -> bool:
	var column := 0
	var picked := 0
	_indexed.clear()
	_columns.clear()
	for field: Field in order:
		_columns[field] = column
		if column in _picked and _picked[column] != field.choices:
			return false
		picked += int(column in _picked)
		if field.choices and (column in _picked or style != Style.INDICES):
			column += field.choices
		elif field.choices:
			_indexed.append(field)
			column += 1
		else:
			column += field.size * (2 if style == Style.SCORES_AND_SPREADS else 1)
	return column == _width and picked == _picked.size()


func _prepare(takes_logs: bool) -> void:
	var ranks := Floats.filled(_actions.width * _width)
	var logs := Floats.filled(_width)
	var low := PackedFloat32Array()
	var high := PackedFloat32Array()
	for field in _actions.fields:
		var first := field.start * _width + _columns[field]
		for index in field.choices if _has_scores(field) else 0:
			ranks[first + index] = field.choices - index
			logs[_columns[field] + index] = float(takes_logs)
		for index in 0 if _has_scores(field) else field.size:
			ranks[first + index * _width + index] = -1.0
		low += Floats.filled(field.size, 0.0 if field.choices else field.low)
		high += Floats.filled(field.size, field.choices - 1.0 if field.choices else field.high)
		if field.choices:
			var source := 0 if _has_scores(field) else RowBuilder.ZEROS
			_to_choices.add(source, _columns[field], field.choices)
	for field: Field in _columns.keys().filter(_has_scores):
		_skip_to(_columns[field])
		_to_outputs.add(0, field.first_choice, field.choices)
	_skip_to(_width)
	_settings = {"action_ranks": ranks, "logs": logs, "low": low, "high": high}
	_settings.columns = PackedFloat32Array(range(_width))


func _has_scores(field: Field) -> bool:
	return field.choices > 0 and field not in _indexed


func _skip_to(column: int) -> void:
	if column > _to_outputs.width:
		_to_outputs.add(RowBuilder.ZEROS, 0, column - _to_outputs.width)


# The allowed choice that is nearest to a number. The second of two is taken for any above 0.
static func _nearest(number: float, choices: int, forbidden: PackedFloat32Array) -> int:
	var wanted := int(number > 0.0) if choices == 2 else roundi(number)
	for distance in choices if forbidden else 0:
		for choice: int in [wanted - distance, wanted + distance]:
			if choice >= 0 and choice < choices and not forbidden[choice]:
				return choice
	return wanted


static func _is_choice(field: Field) -> bool:
	return field.choices > 0


static func _is_number(field: Field) -> bool:
	return field.choices == 0
