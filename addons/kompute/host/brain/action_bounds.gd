@tool
extends RefCounted
## The values that each number of a policy's actions may take, in the model's order.

var low := PackedFloat32Array()
var high := PackedFloat32Array()
var is_choice: Array[bool] = []
## What an agent does when its observation cannot be used.
var idle := PackedFloat32Array()


## [param actions] are as a policy's file describes them.
func _init(actions: Array) -> void:
	for action: Dictionary in actions:
		var has_choices: bool = action.kind == "discrete"
		low.append_array([action.start] if has_choices else action.low)
		high.append_array([action.start + action.choices - 1] if has_choices else action.high)
		while is_choice.size() < low.size():
			var column := is_choice.size()
			is_choice.append(has_choices)
			idle.append(low[column] if has_choices else clampf(0.0, low[column], high[column]))


## Brings rows of actions within bounds. It returns the index of a value that is NaN or none of the
## choices, or -1.
func confine(actions: PackedFloat32Array) -> int:
	for column in low.size():
		for index in range(column, actions.size(), low.size()):
			var within := clampf(actions[index], low[column], high[column])
			if is_nan(within) or (is_choice[column] and actions[index] != floorf(within)):
				return index
			actions[index] = within
	return -1
