@tool
@icon("../icons/agent.svg")
class_name KomputeAgent
extends Node
## One character's link to a [KomputeBrain]. Extend it, and say what the character sees and does.
##
## [codeblock]
## extends KomputeAgent
##
## func _observe() -> Variant:
##     return {"target": target.position - body.position, "speed": body.speed}
##
## func _act(_action: PackedFloat32Array) -> void:
##     body.steering = get_action("steer")
## [/codeblock]
## The game calls [method add_reward] and [method end_episode] as things happen. An agent takes part
## while it is in the tree, and may come and go in the middle of an episode. While it is disabled it
## makes no decisions, but its rewards and the end of its episode count.

## [method end_episode] was called. [param total_reward] is what the episode earned.
signal episode_ended(total_reward: float)

const Brain := preload("brain.gd")
# Named here so that it is compiled with the scene, and not in the frame in which an agent joins.
const Crowd := preload("../host/brain/crowd.gd")

# Whether each script that extends this one has a mask.
static var _masking_scripts: Dictionary[int, bool] = {}

## The brain that decides for it. Without one, it takes the nearest among its ancestors.
@export var brain: Brain:
	set(value):
		brain = value
		_update_membership(is_inside_tree())
## Whether the player controls this character. The brain then gives it no actions, and in the mode
## [code]"imitate"[/code] learns from [method _demonstrate].
@export var is_demonstrator := false:
	set(value):
		if value != is_demonstrator:
			_update_membership(false)
			is_demonstrator = value
			_update_membership(is_inside_tree())
## Nodes that observe for it, besides any sensors among its children. They declare their own
## observations, which [method _observe] leaves out.
@export var sensors: Array[Node] = []:
	set(value):
		sensors = value
		_look_for_sensors()
## With [member KomputeBrain.self_play], team 0 learns, and past versions of it play the others.
@export_range(0, 7, 1, "or_greater") var team := 0

var _joined: Brain
var _crowd: Crowd
# The crowd's. A game may add a reward for each agent in every tick, so it is kept at hand.
var _roster: Crowd.Roster
# Its place in the crowd, or -1 if the brain does not decide for it.
var _slot := -1
var _is_active := false
var _total_reward := 0.0
# A time limit has it observe once more, and _observe() may be where the game ends episodes.
var _is_ending := false
# By the names of their observations.
var _found_sensors: Dictionary[String, Node] = {}
# The kinds of bad input that have been reported.
var _reported := PackedStringArray()


func _notification(what: int) -> void:
	if what in [NOTIFICATION_ENTER_TREE, NOTIFICATION_ENABLED, NOTIFICATION_DISABLED]:
		_update_membership(is_inside_tree())
	elif what == NOTIFICATION_EXIT_TREE:
		_update_membership(false)
	elif what == NOTIFICATION_CHILD_ORDER_CHANGED:
		_look_for_sensors()


func _get_configuration_warnings() -> PackedStringArray:
	var warnings := PackedStringArray()
	if not _find_brain():
		warnings.append(
			"It has no brain. Set Brain, here or in code, or put it under a KomputeBrain."
		)
	for node in sensors:
		if node and not Crowd.Sensors.is_sensor(node):
			warnings.append(
				"%s is no sensor: it lacks sense() or get_observation_shape()." % node.name
			)
	if get_script().get_global_name() == &"KomputeAgent":
		warnings.append("Extend its script, and write _observe() and _act().")
	return warnings


## Override it to return what the character sees: a [Dictionary] with the names of
## [member KomputeBrain.observations], or an array in their order. The values are numbers,
## vectors, quaternions, colours, bases or transforms. For a crowd, a [PackedFloat32Array] is
## several times faster.
func _observe() -> Variant:
	return null


## Override it to say which choices are allowed now: for an action's name, an array with a bool for
## each choice. An action that is left out allows all.
func _mask() -> Dictionary:
	return {}


## Override it to carry a decision out. [param _row] holds the numbers of
## [member KomputeBrain.actions] in their order, and [method get_action] finds one by name.
func _act(_row: PackedFloat32Array) -> void:
	pass


## Override it to return what the player is doing, by name or in order, as [method _observe] does.
## Return [code]null[/code] for a moment that should not be imitated.
func _demonstrate() -> Variant:
	return null


## The latest action of a name: an [int] for a choice, a [float] for one number, and a
## [PackedFloat32Array] for several. Before the first decision it is zero.
func get_action(action_name: String) -> Variant:
	var field := _field(action_name, "action")
	if not field:
		return 0
	var values := _crowd.actions_of(self, field)
	if field.size > 1:
		return values
	return int(values[0]) if field.choices else values[0] as Variant


## How likely each choice of an action was at the latest decision, with 0 for a forbidden one. It is
## empty before the first decision, and for an action that is no choice.
func get_action_probabilities(action_name: String) -> PackedFloat32Array:
	var field := _field(action_name, "action")
	var part := _crowd.latest_part(self, field) if field else null
	if not part:
		return []
	return part.own(get_instance_id(), part.answer.probabilities, field.first_choice, field.choices)


## What it observed under a name, or a sensor did, at the latest decision. It is empty before that.
func get_observation(observation_name: String) -> PackedFloat32Array:
	var field := _field(observation_name, "observation")
	var part := _crowd.latest_part(self, field) if field else null
	return part.question.observed(part.agents.find(get_instance_id()), field) if part else []


## Credits the latest decision with a reward, or with a penalty if it is negative.
func add_reward(amount: float) -> void:
	if is_finite(amount):
		_total_reward += amount
	if _slot >= 0:
		_roster.rewards[_slot] += amount
	elif _crowd and not is_demonstrator:
		_roster.reward_suspended(self, amount)


## Ends the episode. Call it before putting the character back to its start. Give
## [param timed_out] if the episode could have gone on, so that its end does not count as a death.
func end_episode(timed_out := false) -> void:
	if _is_ending:
		return
	var total := _total_reward
	_total_reward = 0.0
	_is_ending = true
	var last_reward := _crowd.end_episode(self, timed_out) if _crowd else 0.0
	_is_ending = false
	if is_instance_valid(_joined) and not is_demonstrator:
		_joined._on_episode_ended(self, total, last_reward)
	episode_ended.emit(total)


# A row is laid out as for the latest decision, whatever has been declared since.
func _field(field_name: String, noun: String) -> Crowd.Field:
	if not is_instance_valid(_joined):
		return null
	var decided := _crowd.spaces
	if decided:
		var space := decided.actions if noun == "action" else decided.observations
		if field_name in space.by_name:
			return space.by_name[field_name]
	var fields: Dictionary = _joined._declared().get(noun + "s").by_name
	if field_name not in fields:
		_joined._refuse('It has no %s "%s". It has %s.' % [noun, field_name, fields.keys()])
	return fields.get(field_name)


func _look_for_sensors() -> void:
	if _crowd:
		var before := _found_sensors.size()
		_found_sensors = Crowd.Sensors.of(self)
		if _is_active and _found_sensors.size() > before:
			_crowd.has_new_sensors = true
		if _found_sensors:
			_crowd.observer.has_sensors = true


# Calling _mask() on each of a crowd that has none would cost a tenth of a decision.
func _has_mask() -> bool:
	var script: Script = get_script()
	if script.get_instance_id() not in _masking_scripts:
		var methods := script.get_script_method_list()
		var masks := methods.filter(func(method: Dictionary) -> bool: return method.name == "_mask")
		_masking_scripts[script.get_instance_id()] = masks.size() > 1
	return _masking_scripts[script.get_instance_id()]


func _find_brain() -> Brain:
	if is_instance_valid(brain):
		return brain
	var ancestor := get_parent()
	while ancestor and ancestor is not Brain:
		ancestor = ancestor.get_parent()
	return ancestor


func _update_membership(is_present: bool) -> void:
	if Engine.is_editor_hint():
		update_configuration_warnings()
		return
	_joined = _find_brain() if is_present else null
	var crowd: Crowd = _joined._agents() if _joined else null
	if crowd != _crowd:
		if _crowd:
			_crowd.remove(self)
		_crowd = crowd
		_roster = crowd.roster if crowd else null
		_is_active = false
		if _crowd:
			_crowd.observer.has_masks = _crowd.observer.has_masks or _has_mask()
			_look_for_sensors()
	if _crowd and _is_active == _is_disabled():
		_is_active = not _is_active
		if _is_active:
			_crowd.add(self)
		else:
			_crowd.suspend(self)


# Unlike can_process, it ignores a pause.
func _is_disabled() -> bool:
	var node: Node = self
	while node and node.process_mode == PROCESS_MODE_INHERIT:
		node = node.get_parent()
	return node != null and node.process_mode == PROCESS_MODE_DISABLED
