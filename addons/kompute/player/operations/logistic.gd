@tool
extends "module.gd"
## The operations behind KomputeLogisticRegression. bridge/logistic.py has their twins.

const Model := preload("../logistic_model.gd")
const Run := preload("../logistic_run.gd")
const UNTRAINED := "The model is not trained yet. Call train() and await finished, or load one."
const DIVERGED := (
	"Training diverged: the loss was %s after %d iterations at learning_rate %s. Lower "
	+ 'learning_rate, scale the features, or use solver="auto". The model is unchanged.'
)
const OTHER_FEATURES := (
	"The rows have %d features, but the model was trained on %d. Give the same features, in the "
	+ "same order."
)
const OVERFLOW := (
	"The score of row %d overflows: its features are far larger than those the model was trained "
	+ "on. Check that row."
)
const TOO_LARGE := (
	"%d rows of %d features in %d classes are too many for the renderer. Its plans take up to %d "
	+ "rows, %d features and %d classes, and %d values in all. "
	+ 'Use fewer, or device "vulkan" or "cpu", which need Python.'
)


class Holder:
	extends Keeper
	var model: Model:
		get:
			return _read(&"model")
		set(value):
			_write(&"model", value)


func do_train(
	task: Task, handle: int, settings: Dictionary, budget_ms: float, rows: Array, labels: Array
) -> Variant:
	var run := Run.new(settings, rows, labels)
	if not (_are_sound(task, settings, budget_ms) and _is_posed(task, run)):
		return null
	var baked := _built_in(task)
	var executor: Executor = _load_training(task, baked, run) if baked else null
	if not executor:
		return null
	executor.pacer.budget_ms = budget_ms
	task.report = {"iteration": 0, "loss": NAN, "device_ms": 0.0}
	task.report.merge(_player.describe(task))
	task.report.has_string_labels = run.classes is PackedStringArray
	var holder := _holder(handle)
	var before := holder.model
	var turn := executor.repeat.bind([["step", 1]], run.most_turns())
	await _follow(task, executor, run.regions(), turn, _receive.bind(task, run, holder))
	if task.has_failed():
		holder.model = before
	return task.report


func do_predict(task: Task, handle: int, rows: Array) -> Variant:
	var model := _holder(handle).model
	var chances: Variant = await _chances(task, handle, model, rows)
	if chances == null:
		return null
	var labels: Variant = model.classes.slice(0, 0)
	for best in Floats.argmax(chances, model.classes.size()):
		labels.append(model.classes[best])
	return labels


func do_predict_proba(task: Task, handle: int, rows: Array) -> Variant:
	return await _chances(task, handle, _holder(handle).model, rows)


func do_classes(_task: Task, handle: int) -> Variant:
	var model := _holder(handle).model
	return model.classes.duplicate() if model else PackedInt32Array()


func do_loss_history(_task: Task, handle: int) -> PackedFloat32Array:
	var model := _holder(handle).model
	return model.part("losses") if model else PackedFloat32Array()


func do_content(task: Task, handle: int) -> Variant:
	var model := _holder(handle).model
	return model.to_content() if model else task.fail(UNTRAINED)


func do_save(task: Task, handle: int, path: String) -> Variant:
	var content: Variant = do_content(task, handle)
	var problem: Files.Problem = Files.write(path, content) if content else null
	return task.fail(problem.message) if problem else null


func do_load(task: Task, handle: int, content: PackedByteArray, _device: String) -> Variant:
	var model: Variant = Model.from_content(content)
	if model is String:
		return task.fail(model)
	_holder(handle).model = model
	return model.classes


func _holder(handle: int) -> Holder:
	if not _player.held(handle):
		_player.hold(handle, Holder.new())
	return _player.held(handle)


func _are_sound(task: Task, settings: Dictionary, budget_ms: float) -> bool:
	var solver: String = settings.solver
	return (
		_require(task, solver in ["auto", "gd"], "solver", solver, '"auto" or "gd"')
		and _is_amount(task, "learning_rate", settings.learning_rate)
		and _is_count(task, "iterations", settings.iterations)
		and (settings.l2 == null or _is_amount(task, "l2", settings.l2, true))
		and _is_amount(task, "gpu_budget_ms", budget_ms)
	)


func _is_posed(task: Task, run: Run) -> bool:
	if not _are_finite(task, run.values, run.features):
		return false
	if run.targets.size() != run.rows:
		var counts := [run.rows, run.targets.size()]
		task.fail("There are %d rows but %d labels. Give one for each row." % counts)
	elif run.classes.size() < 2:
		var message := "The rows have only one class (%s). Training needs at least two classes: "
		task.fail(message % run.classes[0] + "add rows of another class.")
	return not task.has_failed()


func _load_training(task: Task, baked: Baked, run: Run) -> Executor:
	var facts: Dictionary = baked.facts.logistic
	var rungs := [_rung(facts.training_rows, run.rows)] + _shape(facts, run.features, run.classes)
	var name := "logistic %s %d %d %d" % ([run.settings.solver] + rungs)
	if not baked.has_blob("plan/" + name):
		return task.fail(_too_large(facts, run.rows, run.features, run.classes.size()))
	var plan := _plan_named(task, baked, name)
	if not plan:
		return null
	run.facts = facts.merged(plan.facts)
	var executor := _load(task, _player.renderer, baked, plan, run.first_contents(plan.buffers))
	if executor:
		executor.run("prepare")
	return executor


func _receive(parts: Array[PackedByteArray], task: Task, run: Run, holder: Holder) -> bool:
	var state := run.note(parts[0])
	if state.status == "diverged":
		var loss := String.num_scientific(state.loss)
		var rate := String.num_scientific(run.settings.learning_rate)
		task.fail(DIVERGED % [loss, state.passes - 1, rate])
		return false
	# The first pass only measures the start, and a loss over the ceiling may yet diverge.
	if state.status != "running" or (state.passes > 1 and state.loss <= state.ceiling):
		holder.model = run.model(parts, state.status == "converged")
		task.report.merge({"iteration": maxi(state.passes - 1, 0), "loss": state.loss}, true)
	return state.status == "running"


# Each row's probability of each class, or null.
func _chances(task: Task, handle: int, model: Model, rows: Array) -> Variant:
	if not model:
		return task.fail(UNTRAINED)
	var values := Floats.flattened(rows[0])
	if rows[1] != model.features:
		return task.fail(OTHER_FEATURES % [rows[1], model.features])
	if not _are_finite(task, values, model.features):
		return null
	var chances: Variant
	@warning_ignore("integer_division")
	if _stays_in_script(task, model.dense(), values.size() / model.features):
		chances = _in_script(model, values)
	else:
		chances = await _on_gpu(task, _holder(handle), model, values)
	var odd := Floats.find_odd(chances) if chances != null else -1
	if odd >= 0:
		@warning_ignore("integer_division")
		return task.fail(OVERFLOW % (odd / model.classes.size()))
	return chances


func _in_script(model: Model, values: PackedFloat32Array) -> PackedFloat32Array:
	var outputs := model.dense().run(values)
	if model.classes.size() > 2:
		return outputs
	var both := PackedFloat32Array()
	for second in outputs:
		both.append_array([1.0 - second, second])
	return both


func _on_gpu(task: Task, holder: Holder, model: Model, values: PackedFloat32Array) -> Variant:
	var device := _player.device_for(task)
	if not device:
		return task.fail(Backends.NO_RENDERER)
	@warning_ignore("integer_division")
	var executor := _predictor(task, holder, model, values.size() / model.features)
	if not executor:
		return null
	var facts := executor.facts
	var readings: Array[Reading] = []
	var batch: int = facts.capacity * model.features
	for first in range(0, values.size(), batch):
		var part := values.slice(first, first + batch).to_byte_array()
		@warning_ignore("integer_division")
		var header := {"rows": part.size() / (4 * model.features), "classes": model.classes.size()}
		var padded := Floats.joined([[part, model.features, 0]], facts.stride)
		executor.write("request", Floats.encode(facts.header, header, facts.rows) + padded)
		executor.run("predict")
		readings.append(executor.read([["answers", 0, 4 * header.rows * facts.answer_width]]))
	var answers: Variant = await _gather(task, device, readings)
	if answers == null:
		return null
	var chances := Floats.columns(
		answers.to_byte_array(), facts.answer_width, 0, model.classes.size()
	)
	return chances.to_float32_array()


func _predictor(task: Task, holder: Holder, model: Model, rows: int) -> Executor:
	var baked := _built_in(task)
	if not baked:
		return null
	var facts: Dictionary = baked.facts.logistic
	var rung := _rung(facts.predicted_rows, mini(rows, facts.predicted_rows[-1]))
	var name := (
		"logistic predict %d %d %d" % ([rung] + _shape(facts, model.features, model.classes))
	)
	if not baked.has_blob("plan/" + name):
		return task.fail(_too_large(facts, rows, model.features, model.classes.size()))
	return _holding(task, holder, baked, name, model, _send.bind(model))


static func _send(executor: Executor, model: Model) -> void:
	var places := executor.facts
	var parts := [[model.tensors.weights.data, model.features, 0]]
	parts.append([model.tensors.bias.data, 1, places.bias])
	executor.write("model", Floats.zeros(places.mean + 4 * places.stride))
	executor.write("model", Floats.joined(parts, places.pitch))
	executor.write("model", model.tensors.mean.data, places.mean)


static func _shape(facts: Dictionary, features: int, classes: Variant) -> Array:
	return [_rung(facts.features, features), _rung(facts.classes, classes.size())]


static func _too_large(facts: Dictionary, rows: int, features: int, classes: int) -> String:
	var most := [facts.training_rows[-1], facts.features[-1], facts.classes[-1], facts.most_values]
	return TOO_LARGE % ([rows, features, classes] + most)
