@tool
extends "module.gd"
## The part of network.gd that finds a network's plans and feeds those that predict.

const Model := preload("../network_model.gd")
const Run := preload("../network_run.gd")
const Samples := preload("../network_samples.gd")


## One node's model, or the reason why it could not be opened.
class Holder:
	extends Keeper
	var revision := 0
	var problem := ""
	## What the node opened it with.
	var source: Dictionary
	var model: Model:
		get:
			return _read(&"model")
		set(value):
			_write(&"model", value)
	## The latest, which may be over.
	var run: Run:
		get:
			return _read(&"run")
		set(value):
			_write(&"run", value)
	## A brain's.
	var learner: RefCounted:
		get:
			return _read(&"learner")
		set(value):
			_write(&"learner", value)


func _held(task: Task, handle: int) -> Holder:
	var holder: Holder = _player.held(handle)
	if not holder or holder.problem:
		return task.fail(holder.problem if holder else "The model could not be opened.")
	return holder


# A family is "predict", or for an imported model also "run".
func _plans(task: Task, model: Model, family := "predict") -> Baked:
	var found: Variant = model.prediction_plans(_player.library)
	if found is String:
		return task.fail(found)
	if "problem" in found.facts[family]:
		return task.fail("The renderer cannot play this. " + found.facts[family].problem)
	return found


# An executor that holds the model, for passes of about this many rows.
func _predictor(
	task: Task, holder: Holder, model: Model, family: String, rows: int, user := ""
) -> Executor:
	var baked := _plans(task, model, family)
	var sizes: Array = baked.facts[family].rows
	var name := "%s %d" % [family, _rung(sizes, mini(rows, sizes[-1]))]
	return _holding(task, holder, baked, name, model, _send.bind(model), user)


static func _send(executor: Executor, model: Model) -> void:
	var facts := executor.facts
	for variable: String in facts.variables:
		if variable in model.tensors:
			executor.write(facts.buffer, model.tensors[variable].data, facts.variables[variable])


# Each output by name, or null. Every input has this many rows.
func _compute(
	task: Task, holder: Holder, model: Model, family: String, inputs: Dictionary, rows: int
) -> Variant:
	var executor := _predictor(task, holder, model, family, rows)
	if not executor:
		return null
	var widths: Dictionary = _plans(task, model, family).facts[family]
	var facts := executor.facts
	var readings: Array[Reading] = []
	for first in range(0, rows, facts.rows):
		var count := mini(facts.rows, rows - first)
		for name: String in widths.inputs:
			var width: int = widths.inputs[name]
			var part: PackedFloat32Array = inputs[name].slice(
				first * width, (first + count) * width
			)
			executor.write(facts.buffer, part.to_byte_array(), facts.variables[name])
		executor.run("predict")
		var regions := []
		for name: String in widths.outputs:
			regions.append([facts.buffer, facts.outputs[name], 4 * count * widths.outputs[name]])
		readings.append(executor.read(regions))
	var outputs := {}
	for name: String in widths.outputs:
		outputs[name] = await _gather(task, _player.device_for(task), readings, outputs.size())
	return null if task.is_cancelled else outputs
