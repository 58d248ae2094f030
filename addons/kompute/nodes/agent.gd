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

var _joined: Brain
var _crowd: Crowd
# Its place in the crowd, or -1 if the brain does not decide for it.
var _slot := -1
var _is_active := false
var _total_reward := 0.0
# The kinds of bad input that have been reported.
var _reported := PackedStringArray()


func _notification(what: int) -> void:
	if what in [NOTIFICATION_ENTER_TREE, NOTIFICATION_ENABLED, NOTIFICATION_DISABLED]:
		_update_membership(is_inside_tree())
	elif what == NOTIFICATION_EXIT_TREE:
		_update_membership(false)


func _get_configuration_warnings() -> PackedStringArray:
	var warnings := PackedStringArray()
	if not _find_brain():
		warnings.append(
			"It has no brain. Set Brain, here or in code, or put it under a KomputeBrain."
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
	if not is_instance_valid(_joined):
		return 0
	var actions: RefCounted = _joined._declared().actions
	if action_name not in actions.by_name:
		var known: Array = actions.by_name.keys()
		_joined._refuse('It has no action "%s". It has %s.' % [action_name, known])
		return 0
	var field: RefCounted = actions.by_name[action_name]
	var values: PackedFloat32Array = _crowd.actions_of(_slot, field.start, field.size)
	if field.size > 1:
		return values
	return int(values[0]) if field.choices else values[0] as Variant


## Credits the latest decision with a reward, or with a penalty if it is negative.
func add_reward(amount: float) -> void:
	if is_finite(amount):
		_total_reward += amount
	if _slot >= 0:
		_crowd.rewards[_slot] += amount
	elif _crowd and not is_demonstrator:
		_crowd.reward_suspended(self, amount)


## Ends the episode. Call it before putting the character back to its start. Give
## [param timed_out] if the episode could have gone on, so that its end does not count as a death.
func end_episode(timed_out := false) -> void:
	var total := _total_reward
	_total_reward = 0.0
	if _crowd and not is_demonstrator:
		_crowd.end_episode(self, timed_out)
		if is_instance_valid(_joined):
			_joined._on_episode_ended(self, total)
	episode_ended.emit(total)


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
		_is_active = false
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
