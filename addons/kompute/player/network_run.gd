@tool
extends RefCounted
## One training of a network: what goes into its plan, and what comes out.

const Executor := preload("executor.gd")
const Floats := preload("floats.gd")
const Model := preload("network_model.gd")
const ENDLESS := (1 << 31) - 1

var settings: Dictionary
## The model that it began with, with any labels that were met since.
var start: Model
var loss: String
## Where the plan keeps things. kpcore/bake/network.py gives them.
var facts: Dictionary
## It is null once the run is over.
var executor: Executor
## The mean loss of each finished epoch. Other threads than the worker use [method history].
var losses := PackedFloat32Array()
var capacity: int
var is_ring: bool
## If the records come from the device, it brings them up to date. It takes the executor.
var refresh: Callable

var _mutex := Mutex.new()
var _added := 0
var _held_out := 0
var _record_bytes := 0
var _steps := 0
var _refreshed_at := -1

## What the buffers hold at the start. The records that are held out for validation come first.
@warning_ignore("integer_division")
func first_contents(records: PackedByteArray, count: int, held_out: int) -> Dictionary:
	_record_bytes = records.size() / count
	_held_out = held_out
	_added = count - held_out
	var stored := _split(records, count) if held_out else records.duplicate()
	stored.resize((held_out + capacity) * _record_bytes)
	var optimizer: Dictionary = facts.optimizers[settings.optimizer]
	var fields: Dictionary = facts.first_state.merged(optimizer.fixed)
	for name: String in optimizer.fields:
		fields[optimizer.fields[name]] = settings[name]
	fields.rows = _added
	fields.validation_rows = held_out
	fields.last_epoch = settings.epochs if settings.epochs else ENDLESS
	fields.patience = settings.patience
	fields.seed = settings.seed
	fields.clip = settings.clip_norm
	var control := Floats.encode(facts.control, fields, facts.control_bytes)
	return {"control": control, facts.records: stored}


func write_weights() -> void:
	var weights := start.flattened(facts.trainable)
	for vector: String in ["weights", "backup"]:
		executor.write(facts.buffer, weights, facts.vectors[vector])
	for name: String in facts.variables:
		executor.write(facts.buffer, start.tensors[name].data, facts.variables[name])


func has_room(count: int) -> bool:
	return is_ring or _added + count <= capacity


## Sends more records. They join from the next epoch.
func add(records: PackedByteArray) -> void:
	var sent := 0
	while sent < records.size():
		var slot := _added % capacity
		var piece := records.slice(sent, sent + (capacity - slot) * _record_bytes)
		executor.write(facts.records, piece, (_held_out + slot) * _record_bytes)
		sent += piece.size()
		@warning_ignore("integer_division")
		_added += piece.size() / _record_bytes
	var rows := PackedInt32Array([mini(_added, capacity)]).to_byte_array()
	executor.write("control", rows, facts.control.rows[0])


## Lets the plan go on for as many epochs as the ring of losses can hold.
func go_on() -> void:
	# Only after a step, or on a slow device refreshing would take the whole budget for good.
	if refresh and _refreshed_at != _steps:
		_refreshed_at = _steps
		refresh.call(executor)
	var steps := ceili(mini(_added, capacity) / float(settings.batch_size))
	var cycle := [["step", steps]]
	if _held_out:
		cycle.append(["validate", ceili(_held_out / float(settings.batch_size))])
	executor.repeat(cycle, steps * int(facts.history) >> 1)


## What to read back, for [method note]: the control buffer, the weights and perhaps the best.
func regions() -> Array:
	var size: int = facts.trainable.reduce(
		func(sum: int, item: Array) -> int: return sum + item[1], 0
	)
	var listed := [["control", 0, facts.control_bytes], [facts.buffer, facts.vectors.weights, size]]
	return listed + [[facts.buffer, facts.vectors.best, size]] if settings.patience else listed


## Takes in a snapshot of the control buffer, and returns its fields.
func note(control: PackedByteArray) -> Dictionary:
	var state := Floats.decode(facts.control, control)
	state.phase = facts.phases[state.phase]
	_steps = state.step
	var ring: int = facts.control.history[0]
	_mutex.lock()
	for epoch in range(losses.size(), state.epoch):
		losses.append(
			control.decode_float(ring + facts.history_pitch * (epoch % int(facts.history)))
		)
	_mutex.unlock()
	return state


func history() -> PackedFloat32Array:
	_mutex.lock()
	var copy := losses.duplicate()
	_mutex.unlock()
	return copy


func _split(records: PackedByteArray, count: int) -> PackedByteArray:
	var random := RandomNumberGenerator.new()
	random.seed = settings.seed
	var parts: Array[PackedByteArray] = [[], []]
	var wanted := _held_out
	for index in count:
		var is_held := random.randi_range(1, count - index) <= wanted
		wanted -= int(is_held)
		var first := index * _record_bytes
		parts[int(not is_held)].append_array(records.slice(first, first + _record_bytes))
	return parts[0] + parts[1]
