extends "game_part.gd"
## KomputeNetwork: predictions beside the same network in typed GDScript, and training.

const WIDTHS: Array[int] = [64, 64, 64, 8]
const MANY := 1000
const ROUNDS := 15

# For each layer: a row of weights for each output, and the biases.
var _weights: Array[Array] = []
var _biases: Array[PackedFloat32Array] = []


func _measure(settings: Dictionary) -> Dictionary:
	var network := _add_node("network")
	_time_first_use(network.load_model.bind("res://network.kpmodel"))
	_read_weights()
	var rows := _floats("network_rows")
	var one := rows.slice(0, WIDTHS[0])
	var many := rows.slice(0, MANY * WIDTHS[0])
	var readings := {"answers": [], "one": [], "one_script": [], "many": [], "many_script": []}
	for answer: PackedFloat32Array in [network.predict(one), _forward(one)]:
		readings.answers.append(answer)
	readings.answers.append_array([network.predict(many), _forward_all(many)])
	# They take turns, so that a busy moment slows both.
	for turn in ROUNDS:
		readings.one.append(_time_calls(network.predict.bind(one), 1000))
		readings.one_script.append(_time_calls(_forward.bind(one), 100))
		readings.many.append(_time_calls(network.predict.bind(many), 30))
		readings.many_script.append(_time(_forward_all.bind(many)))
	readings.one_a_frame = await _time_each_frame(network.predict.bind(one))
	readings.one_a_frame_script = await _time_each_frame(_forward.bind(one))

	network.device = settings.device
	network.epochs = 0
	network.batch_size = int(settings.batch)
	var train: Callable = network.train.bind(rows, _floats("network_targets"))
	# A software driver compiles each kernel inside its first dispatch.
	network.gpu_budget_ms = 100.0
	var began := Time.get_ticks_usec()
	train.call()
	await network.progress
	readings.first_weights = _since(began)
	readings.budgets = []
	for budget: float in settings.budgets:
		network.gpu_budget_ms = budget
		readings.train_call = _time(train)
		readings.budgets.append(await _watch(network, int(settings.frames)))
	readings.device = network.get_device_reason()
	return readings


func _time_calls(work: Callable, count: int) -> float:
	var began := Time.get_ticks_usec()
	for turn in count:
		work.call()
	return _since(began) / count


func _read_weights() -> void:
	for layer in WIDTHS.size() - 1:
		var flat := _floats("weight%d" % layer)
		var matrix: Array[PackedFloat32Array] = []
		for start in range(0, flat.size(), WIDTHS[layer]):
			matrix.append(flat.slice(start, start + WIDTHS[layer]))
		_weights.append(matrix)
		_biases.append(_floats("bias%d" % layer))


# Typed throughout, and with a row of weights for each output, so that no index is computed.
func _forward(row: PackedFloat32Array) -> PackedFloat32Array:
	var values := row
	for layer in _weights.size():
		var matrix: Array[PackedFloat32Array] = _weights[layer]
		var outputs := _biases[layer].duplicate()
		var count := values.size()
		var is_last := layer == _weights.size() - 1
		for output in outputs.size():
			var weights := matrix[output]
			var total := outputs[output]
			for index in count:
				total += weights[index] * values[index]
			outputs[output] = total if is_last else tanh(total)
		values = outputs
	return values


func _forward_all(rows: PackedFloat32Array) -> PackedFloat32Array:
	var outputs := PackedFloat32Array()
	for start in range(0, rows.size(), WIDTHS[0]):
		outputs.append_array(_forward(rows.slice(start, start + WIDTHS[0])))
	return outputs
