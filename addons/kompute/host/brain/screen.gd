@tool
extends RefCounted
## Finds observations, rewards and actions that cannot be used, and keeps them out of training.

const Floats := preload("../../values/floats.gd")
const Space := preload("space.gd")

## Puts zeros in each row that has a value out of bounds, and adds to [param faults]. It
## returns the indices of those rows, as keys.
@warning_ignore("integer_division")
static func clean(
	faults: Array[Array], agents: PackedInt64Array, values: PackedFloat32Array, noun: String
) -> Dictionary:
	var left_out := {}
	if Floats.find_beyond(values, Floats.MAX_AGENT_VALUE) < 0:
		return left_out
	var width := values.size() / agents.size()
	for row in agents.size():
		var column := Floats.find_beyond(
			values.slice(row * width, (row + 1) * width), Floats.MAX_AGENT_VALUE
		)
		if column < 0:
			continue
		var value := String.num_scientific(values[row * width + column])
		var found := "is %s" % value if noun == "reward" else "has %s at index %d" % [value, column]
		var sentence := "its %s %s, and a finite number within ±1e12 is expected" % [noun, found]
		faults.append([agents[row], sentence])
		left_out[row] = false
		for index in width:
			values[row * width + index] = 0.0
	return left_out


## Finds the rows in which an observation is none of its choices, as [method clean] does.
static func choices(
	faults: Array[Array], agents: PackedInt64Array, values: PackedFloat32Array, space: Space
) -> Dictionary:
	var left_out := {}
	for field in space.fields if space.choices else []:
		var extent := Vector2i(field.first_value, field.first_value + field.choices - 1)
		for row in agents.size() if field.choices else 0:
			var value := values[row * space.width + field.start]
			if value != floorf(clampf(value, extent.x, extent.y)):
				faults.append([agents[row], no_choice("observation", value, field.start, extent)])
				left_out[row] = false
	return left_out


static func no_choice(noun: String, value: float, column: int, extent: Vector2i) -> String:
	var sentence := "its %s has %s at index %d, and a whole number from %d to %d is expected"
	return sentence % [noun, Floats.spelt(value), column, extent.x, extent.y]
