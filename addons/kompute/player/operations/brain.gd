@tool
extends "brain_learning.gd"
## The operations behind KomputeBrain. bridge/brain.py has their twins.

const Decision := preload("../decision.gd")
const OTHER_INPUTS := (
	"The model takes %d values through %s, but %d observations are declared. Declare those that it "
	+ "was trained with, in the same order. A brain does not carry a recurrent policy's state."
)
const OTHER_OUTPUTS := (
	"The model gives %d outputs, but the declared actions take %d. Declare those that it was "
	+ "trained with, in the same order."
)


func do_prepare(task: Task, handle: int, _refusal: Variant) -> bool:
	var holder := _held(task, handle)
	if not holder:
		return false
	# As a decision would, which makes the local device here and not in the first of them.
	task.is_blocking = true
	var row := Floats.zeros(4 * _width(holder.source.observations)).to_float32_array()
	await _decide(task, holder, row, 1, false)
	if (
		_player.renderer
		and holder.model.kind == Model.POLICY
		and holder.model.prediction_plans(_player.library) is Baked
	):
		await _decide(task, holder, row, 1, true)
	return true


func do_decide(task: Task, handle: int, step: Dictionary) -> Variant:
	var holder := _held(task, handle)
	if not holder:
		return null
	var decision := Decision.new()
	var rollouts: Rollouts = holder.learner.rollouts if holder.learner else null
	if rollouts:
		_note_outcomes(decision, holder, rollouts, step)
	var agents: PackedInt64Array = step.agents
	if agents.is_empty():
		return {"actions": PackedFloat32Array(), "faults": decision.faults}
	var earned := decision.screened(agents, step.rewards, [], "reward")
	var seen := decision.screened(
		agents, step.observations, holder.source.observation_columns, "observation"
	)
	# With nothing to learn on, the training that asks for this is about to be refused.
	var explores: bool = step.explore and _player.renderer != null
	var decided := await _decide(task, holder, seen.values, agents.size(), explores)
	if decided.is_empty():
		return null
	if not Decision.confine(decided.actions, holder.model.action_bounds):
		return task.fail(Files.damaged("The model", "an action is outside its bounds").message)
	if rollouts and explores:
		rollouts.reward(agents, earned.values, earned.left_out)
		rollouts.add(agents, decided.records, seen.left_out)
	elif rollouts:
		rollouts.cut(agents)
	var idle := holder.model.idle_action(_width(holder.source.actions))
	for row: int in seen.left_out:
		for index in idle.size():
			decided.actions[row * idle.size() + index] = idle[index]
	var order := Decision.inverse(holder.source.action_columns)
	return {"actions": Decision.reordered(decided.actions, order), "faults": decision.faults}


# The model, or a String that says why there is none or why it does not fit the declared names.
func _open(source: Dictionary) -> Variant:
	var model: Variant = Model.from_source(source, _player.library, [Model.POLICY, Model.NETWORK])
	if model is String:
		return model
	var shapes := [model.input_shape, model.dense().output_shape]
	if model.dense().obstacle:
		var plans: Variant = model.prediction_plans(_player.library)
		if plans is String:
			return plans
		if model.kind == Model.POLICY:
			shapes = [[plans.facts.inputs], [plans.facts.idle.size()]]
		elif "problem" in plans.facts.predict:
			return plans.facts.predict.problem
		else:
			shapes = [plans.facts.input_shape, plans.facts.output_shape]
	var declared := _width(source.observations)
	if Floats.count(shapes[0]) != declared:
		return OTHER_INPUTS % [Floats.count(shapes[0]), model.input_names, declared]
	var widths := (
		[_width(source.actions)] if model.kind == Model.POLICY else _foreign_widths(source.actions)
	)
	if Floats.count(shapes[1]) not in widths:
		return OTHER_OUTPUTS % [Floats.count(shapes[1]), widths[0]]
	return model


func _note_outcomes(
	decision: Decision, holder: Holder, rollouts: Rollouts, step: Dictionary
) -> void:
	var order: Variant = holder.source.observation_columns
	var facts: Dictionary = holder.model.prediction_plans(_player.library).facts
	for kind: String in ["terminated", "truncated"]:
		var earned := decision.screened(step[kind], step[kind + "_rewards"], [], "reward")
		rollouts.reward(step[kind], earned.values, earned.left_out)
	rollouts.cut(step.terminated, true)
	if step.truncated:
		var last := decision.screened(step.truncated, step.final_observations, order, "observation")
		var padded := Floats.joined(
			[[last.values.to_byte_array(), facts.inputs, 0]], facts.record_width
		)
		rollouts.add(step.truncated, padded.to_float32_array(), last.left_out, true)
	rollouts.cut(step.removed)
	rollouts.cut(step.shown)
	var seen := decision.screened(step.shown, step.shown_observations, order, "observation")
	var done := decision.screened(
		step.shown, step.shown_actions, holder.source.action_columns, "action"
	)
	var width: int = facts.idle.size()
	for row: int in step.shown.size():
		var action: PackedFloat32Array = done.values.slice(row * width, (row + 1) * width)
		var is_sound: bool = row not in seen.left_out and row not in done.left_out
		if is_sound and decision.bound(step.shown[row], action, facts):
			rollouts.demonstrate(
				seen.values.slice(row * facts.inputs, (row + 1) * facts.inputs) + action
			)


# The actions in the model's order and, if it explores, the records. It is empty on failure.
func _decide(
	task: Task, holder: Holder, rows: PackedFloat32Array, count: int, explores: bool
) -> Dictionary:
	var model := holder.model
	if model.kind == Model.NETWORK:
		var found: Variant = await _outputs(task, holder, model, rows)
		if not found or not _checked(task, model, found[0], count):
			return {}
		var actions: Array = holder.source.actions
		var has_spreads: bool = found[0].size() > count * _foreign_widths(actions)[0]
		return {"actions": Decision.foreign_actions(found[0], actions, has_spreads)}
	var can_script := not (explores or task.wanted_device == "renderer" or model.dense().obstacle)
	if (
		can_script
		and (
			_stays_in_script(task, model.dense(), count)
			or model.prediction_plans(_player.library) is String
		)
	):
		return {"actions": model.dense().run(rows)}
	var device := _player.device_for(task)
	var baked: Baked = _acting_plans(task, model) if device else task.fail(Backends.NO_RENDERER)
	var executor := _actor(task, holder, model, baked, count) if baked else null
	if not executor:
		return {}
	return await _act(task, executor, baked.facts, rows, _random(holder) if explores else null)


func _random(holder: Holder) -> RandomNumberGenerator:
	if "random" not in holder.loaded(true):
		holder.loaded(true).random = RandomNumberGenerator.new()
		holder.loaded(true).random.seed = holder.source.seed
	return holder.loaded(true).random


func _actor(task: Task, holder: Holder, model: Model, baked: Baked, count: int) -> Executor:
	var name := "act %d" % _rung(baked.facts.rows, mini(count, baked.facts.rows[-1]))
	var send := func(executor: Executor) -> void:
		for vector: String in baked.facts.vectors:
			var bytes := model.flattened(baked.facts.vectors[vector])
			executor.write(executor.facts.buffer, bytes, executor.facts[vector])
	return _holding(task, holder, baked, name, model, send)


# Without `random` it takes the likeliest actions.
@warning_ignore("integer_division")
func _act(
	task: Task,
	executor: Executor,
	facts: Dictionary,
	rows: PackedFloat32Array,
	random: RandomNumberGenerator
) -> Dictionary:
	var places := executor.facts
	var readings: Array[Reading] = []
	for first in range(0, rows.size(), places.rows * facts.inputs):
		var part := rows.slice(first, first + places.rows * facts.inputs)
		var request := PackedFloat32Array([random.randf(), 1.0] if random else [0.0, 0.0]) + part
		var count := part.size() / int(facts.inputs)
		executor.write(places.buffer, request.to_byte_array(), places.request)
		executor.run("act")
		var regions := [[places.buffer, places.actions, 4 * count * facts.idle.size()]]
		regions.append([places.buffer, places.records, 4 * count * facts.record_width])
		readings.append(executor.read(regions))
	var device := _player.device_for(task)
	return {
		"actions": await _gather(task, device, readings, 0),
		"records": await _gather(task, device, readings, 1)
	}


static func _width(declared: Array) -> int:
	return declared.reduce(func(sum: int, item: Array) -> int: return sum + item[1], 0)


# How many outputs a policy from Godot RL Agents has: without spreads, and with them.
static func _foreign_widths(actions: Array) -> Array:
	var means := _width(actions.filter(func(item: Array) -> bool: return item[2] == 0))
	var scores: int = actions.reduce(func(sum: int, item: Array) -> int: return sum + item[2], 0)
	return [means + scores, 2 * means + scores]
