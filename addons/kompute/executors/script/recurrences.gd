@tool
extends RefCounted
## A GRU and an LSTM over sequences, as in kpcore/graph/recurrence.py. Each gives all its states.
##
## The recurrent weight comes from [method Kernels.as_quads], and [code]shape[/code] is the
## result's: sequences, steps and hidden units.

const Floats := preload("../../values/floats.gd")
const Kernels := preload("kernels.gd")


## [param keep] and [param start] may be empty.
static func gru(
	gates: PackedFloat32Array,
	weight: PackedVector4Array,
	bias: PackedFloat32Array,
	keep: PackedFloat32Array,
	start: PackedFloat32Array,
	shape: Array
) -> PackedFloat32Array:
	var size: int = shape[2]
	var states := PackedFloat32Array()
	var state := Floats.filled(size)
	for step: int in shape[0] * shape[1]:
		if step % shape[1] == 0:
			state.fill(0.0)
		for unit in size if keep else 0:
			state[unit] = keep[step] * state[unit] + start[step * size + unit]
		var recurrent := Kernels.product(state, weight, 1, size, 3 * size)
		var given := gates.slice(3 * size * step, 3 * size * (step + 1))
		for r in size:
			var z := r + size
			var n := z + size
			var reset := _sigmoid(given[r] + recurrent[r] + bias[r])
			var update := _sigmoid(given[z] + recurrent[z] + bias[z])
			state[r] = lerpf(tanh(given[n] + reset * (recurrent[n] + bias[n])), state[r], update)
		states.append_array(state)
	return states


static func lstm(
	gates: PackedFloat32Array, weight: PackedVector4Array, shape: Array
) -> PackedFloat32Array:
	var size: int = shape[2]
	var states := PackedFloat32Array()
	var state := Floats.filled(size)
	var cell := Floats.filled(size)
	for step: int in shape[0] * shape[1]:
		if step % shape[1] == 0:
			state.fill(0.0)
			cell.fill(0.0)
		var total := Kernels.product(state, weight, 1, size, 4 * size)
		for index in 4 * size:
			total[index] += gates[4 * size * step + index]
		for unit in size:
			var written := _sigmoid(total[unit]) * tanh(total[2 * size + unit])
			cell[unit] = _sigmoid(total[size + unit]) * cell[unit] + written
			state[unit] = _sigmoid(total[3 * size + unit]) * tanh(cell[unit])
		states.append_array(state)
	return states


static func _sigmoid(value: float) -> float:
	return 0.5 + 0.5 * tanh(0.5 * value)
