@tool
extends "network.gd"
## The part of brain.gd that updates a policy. kpcore/rl/updating.py is its twin.

const Rollouts := preload("../rollouts.gd")
const MOST_ROWS := 1 << 22
const SHORTEST_ROLLOUT := 8
const UPDATE_DIVERGED := (
	"The update diverged: its loss or its weights became NaN or infinite. The policy is as it was "
	+ "before. Lower the learning rate."
)


## What lasts from one mode to the next, as long as the settings do.
class Learner:
	var settings: Dictionary
	var baked: Baked
	var rollouts: Rollouts
	## By mode. Each holds its optimiser's state.
	var executors: Dictionary[String, Executor] = {}


func do_learn(task: Task, handle: int, settings: Dictionary, budget_ms: float) -> Variant:
	var holder := _held(task, handle)
	var learner: Learner = _learner(task, holder, settings, budget_ms) if holder else null
	if not learner:
		return null
	task.controls = {"budget_ms": budget_ms}
	task.report = {"iteration": 0, "loss": NAN, "device_ms": 0.0}
	task.report.merge(_player.describe(task))
	var mode: String = settings.mode
	while not (task.is_cancelled or task.has_failed()):
		var rollouts := learner.rollouts
		var given := rollouts.take_examples() if mode == "imitate" else rollouts.take_rollout()
		if given.is_empty():
			task.report.device_ms = 0.0
			await task.resumed
		elif not await _update(task, holder, learner, mode, given) and mode in learner.executors:
			learner.executors[mode].stop()
			learner.executors.erase(mode)
	return null


func _learner(task: Task, holder: Holder, settings: Dictionary, budget_ms: float) -> Learner:
	if holder.model.kind != Model.POLICY:
		return task.fail(
			'This model was not trained by a brain, so it can only play. Set mode to "play".'
		)
	if not (_can_train(task, settings) and _can_learn(task, settings, budget_ms)):
		return null
	var lasting := settings.merged({"mode": "", "device": ""}, true)
	var learner: Learner = holder.learner
	if learner and learner.settings == lasting:
		return learner
	var found: Variant = holder.model.learning_plans(_player.library, settings)
	if found is String or not _acting_plans(task, holder.model):
		return task.fail(found) if found is String else null
	var plan := _plan_named(task, found, "reinforce")
	if not plan:
		return null
	learner = Learner.new()
	learner.settings = lasting
	learner.baked = found
	learner.rollouts = Rollouts.new(plan.facts, settings.examples, found.facts.terminated)
	holder.learner = learner
	return learner


func _can_learn(task: Task, settings: Dictionary, budget_ms: float) -> bool:
	for name: String in ["rollout", "batch_size", "examples"]:
		var least := SHORTEST_ROLLOUT if name == "rollout" else 1
		var fits: bool = settings[name] >= least and settings[name] <= MOST_ROWS
		_require(task, fits, name, settings[name], "a number from %d to %d" % [least, MOST_ROWS])
	for name: String in ["discount", "entropy"]:
		var fits: bool = settings[name] >= 0.0 and settings[name] <= 1.0
		_require(task, fits, name, settings[name], "a number from 0 to 1")
	_is_count(task, "epochs", settings.epochs)
	_is_count(task, "seed", settings.seed, 0)
	_is_amount(task, "learning_rate", settings.learning_rate)
	_is_amount(task, "gpu_budget_ms", budget_ms)
	return not task.has_failed()


func _acting_plans(task: Task, model: Model) -> Baked:
	var found: Variant = model.prediction_plans(_player.library)
	return task.fail(found) if found is String else found


# Returns whether the policy was replaced.
func _update(task: Task, holder: Holder, learner: Learner, mode: String, given: Dictionary) -> bool:
	var executor := _updater(task, learner, mode)
	if not executor:
		return false
	var model := holder.model
	var vectors: Dictionary = _acting_plans(task, model).facts.vectors
	var facts := executor.facts
	var regions := [["control", 0, learner.baked.facts.control_bytes]]
	for name: String in vectors:
		var vector := model.flattened(vectors[name])
		executor.write(facts.buffer, vector, facts.places[name])
		regions.append([facts.buffer, facts.places[name], vector.size()])
	for name: String in given:
		executor.write(facts.buffer, given[name].to_byte_array(), facts.places[name])
	var rows: int = given.count[0] if "count" in given else facts.rows
	var epochs: int = 1 if "count" in given else learner.settings.epochs
	var offset: int = learner.baked.facts.control.rows[0]
	executor.write("control", PackedInt32Array([rows]).to_byte_array(), offset)
	executor.run("prepare")
	executor.run("step", epochs * ceili(rows / facts.batch))
	var reading := executor.read(regions)
	while not reading.is_ready:
		if not _keeps_pace(task, executor):
			return false
		await task.resumed
	return _publish(task, holder, learner.baked.facts, vectors, reading.parts)


func _updater(task: Task, learner: Learner, mode: String) -> Executor:
	if mode in learner.executors:
		return learner.executors[mode]
	var facts := learner.baked.facts
	var settings := learner.settings
	var fields: Dictionary = facts.fixed.merged(
		{"rate": settings.learning_rate, "seed": settings.seed}, true
	)
	var control := Floats.encode(facts.control, fields, facts.control_bytes)
	var plan := _plan_named(task, learner.baked, mode)
	var executor := _load(task, _player.renderer, learner.baked, plan, {"control": control})
	if executor:
		var tuning := PackedFloat32Array()
		for item: Array in facts.tuning:
			tuning.append(settings.get(item[0], item[1]))
		executor.pacer.budget_ms = task.controls.budget_ms
		executor.write(plan.facts.buffer, tuning.to_byte_array(), plan.facts.places.tuning)
		learner.executors[mode] = executor
	return executor


func _publish(
	task: Task,
	holder: Holder,
	facts: Dictionary,
	vectors: Dictionary,
	parts: Array[PackedByteArray]
) -> bool:
	var state := Floats.decode(facts.control, parts[0])
	if facts.phases[state.phase] != "training" or not parts.slice(1).all(Floats.are_finite):
		task.fail(UPDATE_DIVERGED)
		return false
	var model := holder.model
	for index in vectors.size():
		model = model.unflattened(vectors.values()[index], parts[1 + index])
	holder.model = model
	var last: int = (state.epoch - 1) % int(facts.history)
	task.report.loss = parts[0].decode_float(facts.control.history[0] + facts.history_pitch * last)
	task.report.iteration += 1
	return true
