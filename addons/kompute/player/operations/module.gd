@tool
extends RefCounted
## What every family of operations has.

const Backends := preload("../../service/backends.gd")
const Baked := preload("../baked.gd")
const Dense := preload("../dense.gd")
const Device := preload("../device.gd")
const Executor := preload("../executor.gd")
const Files := preload("../../files/files.gd")
const Floats := preload("../floats.gd")
const Keeper := preload("../holder.gd")
const Library := preload("../library.gd")
const Player := preload("../player.gd")
const Reading := preload("../reading.gd")
const Task := preload("../task.gd")
## Below this many multiply-adds, plain GDScript answers sooner than a GPU can.
const SMALL_WORK := 20_000
const REFUSED := (
	"The renderer's device has no room for the model and its data, or refused a kernel. "
	+ "Use fewer rows or a smaller model."
)

var _player: Player


func _init(player: Player) -> void:
	_player = player


# Each of these helpers fails the task, and returns null, false or nothing, if it must.
func _built_in(task: Task) -> Baked:
	var found: Variant = _player.library.find(Library.BUILT_IN, "the addon's built-in work")
	return task.fail(found) if found is String else found


func _plan_named(task: Task, baked: Baked, name: String) -> Dictionary:
	var found: Variant = baked.plan(name)
	if found is String:
		task.fail(found)
	return {} if found is String else found


func _load(task: Task, device: Device, baked: Baked, plan: Dictionary, filled := {}) -> Executor:
	var executor := Executor.new(device)
	if plan and executor.take(baked, plan, filled):
		return executor
	return task.fail(REFUSED)


# An executor of a plan, into which `send` has put this model.
func _holding(
	task: Task,
	holder: Keeper,
	baked: Baked,
	name: String,
	model: RefCounted,
	send: Callable,
	user := ""
) -> Executor:
	var device := _player.device_for(task)
	var key := [baked, name, user]
	var loaded: Array = holder.loaded(task.is_blocking).get(key, [null, null])
	var executor: Executor = (
		loaded[0] if loaded[0] else _load(task, device, baked, _plan_named(task, baked, name))
	)
	if executor and loaded[1] != model:
		send.call(executor)
		holder.loaded(task.is_blocking)[key] = [executor, model]
	return executor


func _are_finite(task: Task, values: PackedFloat32Array, width: int, noun := "feature") -> bool:
	var problem := Floats.check(values, width, noun)
	if problem:
		task.fail(problem)
	return problem.is_empty()


func _require(task: Task, holds: bool, name: String, value: Variant, wanted: String) -> bool:
	if not holds:
		task.fail("%s is %s; use %s." % [name, value, wanted])
	return holds


func _is_amount(task: Task, name: String, value: float, zero_allowed := false) -> bool:
	var holds := (value > 0.0 and value < 3e38) or (zero_allowed and value == 0.0)
	var wanted := "a finite number " + ("of 0 or more" if zero_allowed else "above 0")
	return _require(task, holds, name, value, wanted)


func _is_count(task: Task, name: String, value: int, least := 1) -> bool:
	var wanted := "a whole number from %d to %d" % [least, (1 << 31) - 1]
	return _require(task, value >= least and value < 1 << 31, name, value, wanted)


# Whether a prediction is left to plain GDScript.
func _stays_in_script(task: Task, dense: Dense, rows: int) -> bool:
	if task.wanted_device == "renderer" or dense.obstacle:
		return false
	return dense.work * rows < SMALL_WORK or not _player.device_for(task)


# Keeps a cycle of programs going within the budget, and gives each snapshot of the regions to
# `receive` until that returns false. Returns whether it was `receive` that ended the run.
func _follow(
	task: Task, executor: Executor, regions: Array, turn: Callable, receive: Callable
) -> bool:
	var readings: Array[Reading] = []
	var size: int = regions.reduce(
		func(sum: int, region: Array) -> int: return sum + int(region[2]), 0
	)
	# Training stands still while a large snapshot is copied, so those are taken less often.
	@warning_ignore("integer_division")
	var interval := 1 + 8 * (size / Executor.TRANSFER_BYTES)
	var slices := 0
	var goes_on := true
	while goes_on:
		if slices % interval == 0 and readings.size() < 4:
			readings.append(executor.read(regions))
			turn.call()
		slices += 1
		await task.resumed
		if not _keeps_pace(task, executor):
			break
		while goes_on and readings and readings[0].is_ready:
			goes_on = receive.call(readings.pop_front().parts)
	executor.stop()
	return not goes_on


# Passes the node's budget on, and reports the device's time. Returns whether the call goes on.
func _keeps_pace(task: Task, executor: Executor) -> bool:
	var budget: float = task.controls.get("budget_ms", executor.pacer.budget_ms)
	if task.is_cancelled or task.has_failed() or not _is_amount(task, "gpu_budget_ms", budget):
		return false
	executor.pacer.budget_ms = budget
	task.report.device_ms = executor.pacer.device_ms
	return true


# The floats that the readings bring of one of their regions, or null if the call is cancelled.
func _gather(task: Task, device: Device, readings: Array[Reading], part := 0) -> Variant:
	var bytes := PackedByteArray()
	for reading in readings:
		if not await task.wait_for(reading, device):
			return null
		bytes.append_array(reading.parts[part])
	return bytes.to_float32_array()


# The first of the sizes that is large enough, or 0.
static func _rung(sizes: Array, wanted: int) -> int:
	var index := sizes.bsearch(float(wanted))
	return sizes[index] if index < sizes.size() else 0
