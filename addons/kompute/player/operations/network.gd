@tool
extends "network_training.gd"
## The operations behind KomputeNetwork. bridge/network.py has their twins.

const Math := preload("../dense_math.gd")
const OVERFLOW := (
	"The output for row %d overflows: its features are far larger than the model can take. "
	+ "Check that row."
)

var _opening := Mutex.new()


# A blocking call may overtake a queued one, so only a later revision replaces an earlier.
func do_open(task: Task, handle: int, revision: int, source: Dictionary, _device: String) -> bool:
	if _is_newer(handle, revision):
		var holder := Holder.new()
		var model: Variant = _open(source)
		holder.revision = revision
		holder.source = source
		holder.set(&"problem" if model is String else &"model", model)
		_opening.lock()
		if _is_newer(handle, revision):
			_player.hold(handle, holder)
		_opening.unlock()
	return _held(task, handle) != null


func do_prepare(task: Task, handle: int, _refusal: Variant) -> bool:
	var holder := _held(task, handle)
	if not holder:
		return false
	var plans: Variant = holder.model.prediction_plans(_player.library)
	var width := 0 if holder.model.dense().obstacle else holder.model.dense().width
	if plans is Baked and "problem" not in plans.facts.predict:
		width = Floats.count(plans.facts.input_shape)
	elif plans is Baked:
		return _plans(task, holder.model, "run") != null
	# The second time is as a blocking call, which has a device and pipelines of its own.
	for is_blocking: bool in [false, true]:
		task.is_blocking = is_blocking
		# Loading another model in the meantime releases this one.
		if _player.held(handle) and not (task.is_cancelled or task.has_failed()):
			await do_predict(task, handle, Floats.zeros(4 * width).to_float32_array())
	return true


func do_predict(task: Task, handle: int, rows: PackedFloat32Array) -> Variant:
	var answer := await _answer(task, handle, rows)
	return answer.get("outputs")


func do_predict_proba(task: Task, handle: int, rows: PackedFloat32Array) -> PackedFloat32Array:
	return _as_chances(await _answer(task, handle, rows))


func do_predict_classes(task: Task, handle: int, rows: PackedFloat32Array) -> Variant:
	return _as_classes(await _answer(task, handle, rows))


func do_run(task: Task, handle: int, inputs: Dictionary) -> Variant:
	var holder := _held(task, handle)
	if holder and holder.model.is_imported:
		return await _run_imported(task, holder, holder.model, inputs)
	if inputs.keys() != ["x"]:
		return task.fail('The inputs are %s, but the model takes "x".' % [inputs.keys()])
	return {"y": await do_predict(task, handle, Floats.flattened(inputs.x))}


func do_content(task: Task, handle: int) -> Variant:
	var holder := _held(task, handle)
	return holder.model.to_content() if holder else null


# The model, or a String that says why there is none.
func _open(source: Dictionary) -> Variant:
	return Model.from_source(source, _player.library)


func _is_newer(handle: int, revision: int) -> bool:
	var holder: Holder = _player.held(handle)
	return not holder or holder.revision < revision


func _answer(task: Task, handle: int, rows: PackedFloat32Array) -> Dictionary:
	var holder := _held(task, handle)
	var model := holder.model if holder else null
	var found: Variant = await _outputs(task, holder, model, rows) if holder else null
	return _checked(task, model, found[0], found[1]) if found else {}


# An answer: the outputs, how many a row has, and the labels. An empty one stands for a failure.
@warning_ignore("integer_division")
func _checked(task: Task, model: Model, outputs: PackedFloat32Array, rows: int) -> Dictionary:
	var width := outputs.size() / rows
	var odd := Floats.find_odd(outputs, Floats.LARGEST)
	if odd >= 0:
		task.fail(OVERFLOW % (odd / width))
		return {}
	return {"outputs": outputs, "width": width, "labels": model.labels}


# The outputs and the number of rows, or null.
@warning_ignore("integer_division")
func _outputs(task: Task, holder: Holder, model: Model, rows: PackedFloat32Array) -> Variant:
	var dense := model.dense()
	var plans: Variant = null
	if not _stays_in_script(task, dense, rows.size() / dense.width):
		plans = model.prediction_plans(_player.library)
		dense = model.dense(plans if plans is Baked else null)
	var can_script := task.wanted_device != "renderer" and not dense.obstacle
	if can_script and (plans is String or _stays_in_script(task, dense, rows.size() / dense.width)):
		return (
			[dense.run(rows), rows.size() / dense.width] if _fit(task, rows, dense.width) else null
		)
	if not _player.device_for(task) and not (model.is_imported and plans is String):
		var cause := "Without Python or a GPU only dense layers run, not %s. " % dense.obstacle
		return task.fail((cause if dense.obstacle else "") + Backends.NO_RENDERER)
	var baked := _plans(task, model)
	var width := Floats.count(baked.facts.input_shape) if baked else 0
	if not (baked and _fit(task, rows, width, baked.facts.index_limit)):
		return null
	var count := rows.size() / width
	var outputs: Variant = await _compute(task, holder, model, "predict", {"x": rows}, count)
	return [outputs.y, count] if outputs else null


func _fit(task: Task, rows: PackedFloat32Array, width: int, index_limit := 0) -> bool:
	var problem := "%d values do not make whole rows of %d. Check the data." % [rows.size(), width]
	if rows and rows.size() % width == 0:
		problem = Samples.check_rows(rows, width, index_limit)
	if problem:
		task.fail(problem)
	return problem.is_empty()


@warning_ignore("integer_division")
func _run_imported(task: Task, holder: Holder, model: Model, given: Dictionary) -> Variant:
	if not _player.device_for(task):
		return task.fail("run() needs Python or a GPU; predict() may not. " + Backends.NO_RENDERER)
	var baked := _plans(task, model, "run")
	if not baked:
		return null
	var facts: Dictionary = baked.facts.run
	if not (given.has_all(facts.inputs.keys()) and given.keys().all(facts.names.has)):
		return task.fail("The inputs are %s, but the model takes %s." % [given.keys(), facts.names])
	var inputs := {}
	var counts := {}
	for name: String in facts.inputs:
		inputs[name] = Floats.flattened(given[name])
		counts[inputs[name].size() / int(facts.inputs[name])] = true
		if not _fit(task, inputs[name], facts.inputs[name]):
			return null
	if counts.size() > 1:
		return task.fail("The inputs have %s rows. Give each the same number." % [counts.keys()])
	var rows: int = counts.keys()[0] if counts else 1
	if rows > 1 and not facts.splits:
		return task.fail("The renderer runs this model on one row at a time, not on %d." % rows)
	var outputs: Variant = await _compute(task, holder, model, "run", inputs, rows)
	for name: String in facts.types if outputs else {}:
		if name in outputs:
			outputs[name] = Floats.converted(outputs[name], facts.types[name])
		elif facts.echoes[name] in given:
			var echo := Floats.flattened(given[facts.echoes[name]])
			outputs[name] = Floats.converted(echo, facts.types[name])
	return outputs


static func _as_chances(answer: Dictionary) -> PackedFloat32Array:
	var scores := _scores(answer)
	var chances := PackedFloat32Array()
	for first in range(0, scores.outputs.size(), scores.width):
		var row: PackedFloat32Array = scores.outputs.slice(first, first + scores.width)
		chances.append_array(Math.softmax_of(row, row))
	return chances


static func _as_classes(answer: Dictionary) -> Variant:
	var scores := _scores(answer)
	var best := Floats.argmax(scores.outputs, scores.width)
	return PackedStringArray(Array(best).map(scores.labels.get)) if scores.labels else best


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
