@tool
extends RefCounted
## Keeps what agents got wrong out of a decision, and moves rows between the scene's order and the
## model's.

const Floats := preload("../../values/floats.gd")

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
		left_out[row] = true
		for index in width:
			values[row * width + index] = 0.0
	return left_out


## Column i of the result is column [code]order[i][/code] of the rows. No order changes nothing.
static func reordered(rows: PackedFloat32Array, order: PackedInt32Array) -> PackedFloat32Array:
	if order.is_empty() or rows.is_empty():
		return rows
	var bytes := rows.to_byte_array()
	var parts := []
	for column in order:
		parts.append([Floats.columns(bytes, order.size(), column, 1), 1, parts.size()])
	return Floats.joined(parts, order.size()).to_float32_array()


static func inverse(order: PackedInt32Array) -> PackedInt32Array:
	var places := order.duplicate()
	for index in order.size():
		places[order[index]] = index
	return places
