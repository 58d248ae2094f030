@tool
extends RefCounted
## Checks what one decision's agents gave, and moves rows between the scene's order and the model's.

const Floats := preload("floats.gd")
## It keeps the squares of their sums finite.
const LARGEST := 1e12
const LEFT_OUT := ". Such steps are kept out of training."

## Each is an agent and a sentence.
var faults := []


## [code]{values, left_out}[/code]: the rows in the model's order, with zeros for the bad ones,
## and the indices of those.
func screened(
	agents: PackedInt64Array, given: PackedFloat32Array, order: Variant, noun: String
) -> Dictionary:
	var values := reordered(given, order)
	var left_out := {}
	if Floats.find_odd(values, LARGEST) < 0:
		return {"values": values, "left_out": left_out}
	values = values.duplicate()
	@warning_ignore("integer_division")
	var width := values.size() / agents.size()
	for row in agents.size():
		var odd := Floats.find_odd(given.slice(row * width, (row + 1) * width), LARGEST)
		if odd < 0:
			continue
		var value := String.num_scientific(given[row * width + odd])
		var found := "is %s" % value if noun == "reward" else "has %s at index %d" % [value, odd]
		note(agents[row], "its %s %s, and a finite number within ±1e12 is expected" % [noun, found])
		left_out[row] = true
		for index in width:
			values[row * width + index] = 0.0
	return {"values": values, "left_out": left_out}


## Brings a demonstrated action within its bounds. It returns false if a choice is none of them.
func bound(agent: int, action: PackedFloat32Array, facts: Dictionary) -> bool:
	for index in action.size():
		var within := clampf(action[index], facts.low[index], facts.high[index])
		if facts.whole[index] and action[index] != floorf(within):
			var message := "its action has %s at index %d, and a whole number from %d to %d is expected"
			note(agent, message % [action[index], index, facts.low[index], facts.high[index]])
			return false
		action[index] = within
	return true


func note(agent: int, sentence: String) -> void:
	faults.append([agent, sentence + LEFT_OUT])


## Column i of the result is column [code]order[i][/code] of the rows. No order changes nothing.
static func reordered(rows: PackedFloat32Array, order: Variant) -> PackedFloat32Array:
	if order.is_empty() or rows.is_empty():
		return rows
	var bytes := rows.to_byte_array()
	var parts := []
	for column: int in order:
		parts.append([Floats.columns(bytes, order.size(), column, 1), 1, parts.size()])
	return Floats.joined(parts, order.size()).to_float32_array()


static func inverse(order: Variant) -> Array:
	var places := range(order.size())
	for index: int in order.size():
		places[order[index]] = index
	return places


## Brings a policy's actions within their bounds. It returns false if one is NaN or no choice.
static func confine(actions: PackedFloat32Array, bounds: Dictionary) -> bool:
	var width: int = bounds.whole.size() if bounds else 0
	for column in width:
		var low: float = bounds.low[column]
		var high: float = bounds.high[column]
		var is_whole: bool = bounds.whole[column]
		for index in range(column, actions.size(), width):
			var within := clampf(actions[index], low, high)
			if is_nan(within) or (is_whole and actions[index] != floorf(within)):
				return false
			actions[index] = within
	return true


## The actions in the outputs of a policy that Godot RL Agents exported: for each action, a score
## for each choice or the means of its numbers, which as many spreads may follow.
static func foreign_actions(
	outputs: PackedFloat32Array, actions: Array, has_spreads: bool
) -> PackedFloat32Array:
	var found := PackedFloat32Array()
	var at := 0
	while at < outputs.size():
		for action: Array in actions:
			var choices: int = action[2]
			if choices:
				found.append(Floats.argmax(outputs.slice(at, at + choices), choices)[0])
			for index: int in 0 if choices else action[1]:
				found.append(clampf(outputs[at + index], -1.0, 1.0))
			at += choices if choices else action[1] * (1 + int(has_spreads))
	return found
