extends RefCounted
## An AIController's spaces as a brain's declarations, and its values as a brain's.

const MOST_CHANNELS := 4

var observations := PackedStringArray()
var actions := PackedStringArray()
## What is wrong with the controller, if anything. It has no subject.
var problem := ""

var _observation_names := []
var _action_space: Dictionary
var _action_names := []
# For each image that the brain gets as one: the channels that lie side by side in its bytes.
var _interleaved: Dictionary[String, int] = {}


## [param is_foreign] says that Godot RL Agents trained the policy. Its actions are then in
## [param order], if that names any.
func _init(controller: Node, is_foreign: bool, order: PackedStringArray) -> void:
	var seen: Dictionary = controller.get_obs_space()
	# Gymnasium sorts them, which counts where a trainer joins them into one input.
	_observation_names = seen.keys()
	_observation_names.sort_custom(func(a: String, b: String) -> bool: return a < b)
	for name: String in _observation_names:
		observations.append(_observation(name, seen[name], is_foreign))
	_action_space = controller.get_action_space()
	_action_names = Array(order).filter(_action_space.keys().has) if is_foreign else []
	if _action_names.is_empty():
		_action_names = _action_space.keys()
	elif not _action_space.keys().all(_action_names.has):
		problem = "has the actions %s, but action_order is %s." % [_action_space.keys(), order]
	for name: String in _action_names:
		actions.append(_action(name, _action_space[name]))


func has_actions_of(controller: Node) -> bool:
	return controller.get_action_space() == _action_space


## What get_obs() gave, for the brain. That reports anything which is missing or of another size.
func observed(given: Dictionary) -> Dictionary:
	var values := {}
	for name: String in _observation_names:
		if name in given:
			values[name] = _pixels(name, given[name]) if given[name] is String else given[name]
	return values


## A row of actions, for set_action().
func named(row: PackedFloat32Array) -> Dictionary:
	var values := {}
	var start := 0
	for name: String in _action_names:
		var is_choice: bool = _action_space[name].action_type == "discrete"
		var size: int = 1 if is_choice else _action_space[name]["size"]
		values[name] = (
			int(row[start]) as Variant if is_choice else Array(row.slice(start, start + size))
		)
		start += size
	return values


func _observation(name: String, space: Dictionary, is_foreign: bool) -> String:
	var size: Variant = space.get("size")
	if space.get("space") == "discrete" and size is int:
		return "%s: %d choices" % [name, size]
	if space.get("space") != "box" or size is not Array or size.is_empty():
		problem = (
			'has the observation "%s" as %s. Give a "box" or a "discrete" space.' % [name, space]
		)
		return ""
	if "2d" in name and size.size() == 3:
		var has_channels_last: bool = size[2] <= MOST_CHANNELS and size[0] > MOST_CHANNELS
		var shape: Array = [size[2], size[0], size[1]] if has_channels_last else size
		# The camera sensors claim to have their channels first, but send them pixel by pixel. That
		# project's trainers take them at their word, so its policies must get the bytes as they are.
		if has_channels_last or not is_foreign:
			_interleaved[name] = shape[0] if shape[0] <= MOST_CHANNELS else 1
			return "%s[%d, %d, %d]" % ([name] + shape)
	return (
		"%s[%d]" % [name, size.reduce(func(count: int, length: int) -> int: return count * length)]
	)


func _action(name: String, space: Dictionary) -> String:
	if space.get("action_type") not in ["discrete", "continuous"] or space.get("size") is not int:
		problem = (
			'has the action "%s" as %s. Give a "discrete" or "continuous" size.' % [name, space]
		)
		return ""
	return (
		("%s: %d choices" if space.action_type == "discrete" else "%s[%d]") % [name, space["size"]]
	)


# An image comes as the hexadecimal text of its bytes.
func _pixels(name: String, text: String) -> PackedFloat32Array:
	var bytes := text.hex_decode()
	if name not in _interleaved:
		return Array(bytes)
	var values := PackedFloat32Array()
	for channel in _interleaved[name]:
		for index in range(channel, bytes.size(), _interleaved[name]):
			values.append(bytes[index] / 255.0)
	return values
