@tool
extends "network_training.gd"
## The operations behind KomputeNetwork. bridge/network.py has their twins.

const Math := preload("../dense_math.gd")

var _opening := Mutex.new()


# A blocking call may overtake a queued one, so only a later revision replaces an earlier.
func do_open(task: Task, handle: int, revision: int, source: Dictionary, _device: String) -> bool:
	if _is_newer(handle, revision):
		var holder := Holder.new()
		var model: Variant = Model.from_source(source, _player.library)
		holder.revision = revision
		holder.set(&"problem" if model is String else &"model", model)
		_opening.lock()
		if _is_newer(handle, revision):
			_player.hold(handle, holder)
		_opening.unlock()
	return _held(task, handle) != null


func do_prepare(task: Task, handle: int, _refusal: Variant) -> bool:
	var holder := _held(task, handle)
	var shape: Variant = _input_shape(task, holder.model) if holder else null
	if shape != null:
		await do_predict(task, handle, Floats.zeros(4 * Samples.width_of(shape)).to_float32_array())
	return true


func do_predict(task: Task, handle: int, rows: PackedFloat32Array) -> Variant:
	var answer := await _answer(task, handle, rows)
	return answer.get("outputs")


func do_predict_proba(task: Task, handle: int, rows: PackedFloat32Array) -> PackedFloat32Array:
	var answer := _scores(await _answer(task, handle, rows))
	var chances := PackedFloat32Array()
	for first in range(0, answer.outputs.size(), answer.width):
		var row: PackedFloat32Array = answer.outputs.slice(first, first + answer.width)
		chances.append_array(Math.softmax_of(row, row))
	return chances


func do_predict_classes(task: Task, handle: int, rows: PackedFloat32Array) -> Variant:
	var answer := _scores(await _answer(task, handle, rows))
	var best := Floats.argmax(answer.outputs, answer.width)
	if not answer.labels:
		return best
	return PackedStringArray(Array(best).map(answer.labels.get))


func do_run(task: Task, handle: int, inputs: Dictionary) -> Variant:
	if inputs.keys() != ["x"]:
		return task.fail('The inputs are %s, but the model takes "x".' % [inputs.keys()])
	return {"y": await do_predict(task, handle, Floats.flattened(inputs.x))}


func do_content(task: Task, handle: int) -> Variant:
	var holder := _held(task, handle)
	return holder.model.to_content() if holder else null


func _is_newer(handle: int, revision: int) -> bool:
	var holder: Holder = _player.held(handle)
	return not holder or holder.revision < revision


func _input_shape(task: Task, model: Model) -> Variant:
	if not model.dense().obstacle:
		return model.input_shape
	var baked := _prediction_plans(task, model)
	return baked.facts.input_shape if baked else null


# The outputs, how many a row has, and the labels. It is empty on failure.
@warning_ignore("integer_division")
func _answer(task: Task, handle: int, rows: PackedFloat32Array) -> Dictionary:
	var holder := _held(task, handle)
	var model := holder.model if holder else null
	var outputs: Variant = await _outputs(task, holder, model, rows) if holder else null
	if outputs == null:
		return {}
	var width: int = outputs[0].size() / outputs[1]
	var odd := Floats.find_odd(outputs[0], Floats.LARGEST)
	if odd >= 0:
		task.fail(
			(
				"The output for row %d overflows: its features are far larger than " % (odd / width)
				+ "the model can take. Check that row."
			)
		)
	return {"outputs": outputs[0], "width": width, "labels": model.labels}


# The outputs and the number of rows, or null.
@warning_ignore("integer_division")
func _outputs(task: Task, holder: Holder, model: Model, rows: PackedFloat32Array) -> Variant:
	var dense := model.dense()
	var width := Samples.width_of(model.input_shape)
	var baked: Baked
	if not _stays_in_script(task, dense, rows.size() / width):
		var found: Variant = _player.library.find(
			model.prediction_request(), PREDICTING, model.source
		)
		if found is not String:
			baked = found
			width = Samples.width_of(baked.facts.input_shape)
		elif dense.obstacle and not _player.device_for(task):
			return task.fail(_not_dense(dense))
		elif dense.obstacle or task.wanted_device == "renderer":
			return task.fail(found)
	if rows.is_empty() or rows.size() % width != 0:
		var message := "%d values do not make whole rows of %d. Check the data."
		return task.fail(message % [rows.size(), width])
	var problem := Samples.check_rows(rows, width, baked.facts.index_limit if baked else 0)
	if problem:
		return task.fail(problem)
	if not baked:
		return [dense.run(rows, width), rows.size() / width]
	if not _player.device_for(task):
		return task.fail(_not_dense(dense) if dense.obstacle else _player.why_no_device())
	var outputs: Variant = await _on_gpu(task, holder, model, baked, rows)
	return [outputs, rows.size() / width] if outputs != null else null


@warning_ignore("integer_division")
func _on_gpu(
	task: Task, holder: Holder, model: Model, baked: Baked, rows: PackedFloat32Array
) -> Variant:
	var device := _player.device_for(task)
	var width := Samples.width_of(baked.facts.input_shape)
	var output_bytes := 4 * Samples.width_of(baked.facts.output_shape)
	var executor := predictor(task, device, holder, model, baked, rows.size() / width)
	if not executor:
		return null
	var facts := executor.facts
	var readings: Array[Reading] = []
	for first in range(0, rows.size(), facts.rows * width):
		var part := rows.slice(first, first + facts.rows * width)
		executor.write(facts.buffer, part.to_byte_array(), facts.variables[baked.facts.input])
		executor.run("predict")
		var size := part.size() / width * output_bytes
		readings.append(executor.read([[facts.buffer, facts.outputs[0], size]]))
	return await _gather(task, device, readings)


## An executor that holds the model, for passes of about this many rows.
func predictor(
	task: Task, device: Device, holder: Holder, model: Model, baked: Baked, rows: int
) -> Executor:
	var sizes: Array = baked.facts.rows
	var name := "predict %d" % _rung(sizes, mini(rows, sizes[-1]))
	# Only one thread uses each device's executors.
	var key := [device, baked, name]
	var loaded: Array = holder.loaded.get(key, [null, null])
	var executor: Executor = (
		loaded[0] if loaded[0] else _load(task, device, baked, baked.plan(name))
	)
	if executor and loaded[1] != model:
		var places: Dictionary = executor.facts.variables
		for variable: String in places:
			if variable in model.tensors:
				executor.write(
					executor.facts.buffer, model.tensors[variable].data, places[variable]
				)
		holder.loaded[key] = [executor, model]
	return executor


func _not_dense(dense: Dense) -> String:
	return (
		(
			"This model needs Python or a GPU: plain GDScript runs only dense layers, not %s. "
			% dense.obstacle
		)
		+ "There is no Python. "
		+ _player.why_no_device()
	)


# One for each class. A lone output is the second class's score against the first's.
static func _scores(answer: Dictionary) -> Dictionary:
	if not answer:
		return {"outputs": PackedFloat32Array(), "width": 1, "labels": PackedStringArray()}
	var bytes: PackedByteArray = answer.outputs.to_byte_array()
	if answer.width == 1:
		bytes = Floats.joined([[bytes, 1, 1]], 2)
	var width := maxi(answer.width, 2)
	answer.width = mini(answer.labels.size(), width) if answer.labels else width
	answer.outputs = Floats.columns(bytes, width, 0, answer.width).to_float32_array()
	return answer
