extends "game_part.gd"
## A KomputeBrain that decides for 1,000 agents while it learns.

const Agent := preload("res://addons/kompute/nodes/agent.gd")
const COUNT := 1000
const INTERVAL := 4

var _walkers: Array[Walker] = []
var _tick_began := 0
# The main thread's time in the brain, for each physics tick.
var _ticks := PackedFloat64Array()


class Walker:
	extends Agent
	var seen := PackedFloat32Array()
	var turn := 0.0

	func _observe() -> Variant:
		return seen

	func _act(row: PackedFloat32Array) -> void:
		turn = row[0]


class Probe:
	extends Node
	var on_tick: Callable

	func _physics_process(_delta: float) -> void:
		on_tick.call()


func _measure(settings: Dictionary) -> Dictionary:
	# Nodes tick in the order of the tree, so two probes enclose the brain.
	_add_probe(_begin_tick)
	var brain := _add_node("brain")
	_add_probe(_end_tick)
	brain.observations = ["sight[16]"]
	brain.actions = ["move[2]", "gear: 3 choices"]
	brain.decision_interval = INTERVAL
	brain.rollout = 16 * COUNT
	brain.batch_size = 1000
	brain.epochs = 4
	var started: Array[Signal] = []
	_time_first_use(func() -> void: started.append(brain.prepare_async()))
	await started[0]
	for index in COUNT:
		_walkers.append(Walker.new())
		for feature in 16:
			_walkers[-1].seen.append(randfn(0.0, 1.0))
		brain.add_child(_walkers[-1])
	await brain.progress

	var readings := {"updates": 0}
	brain.progress.connect(func(_count: int, _loss: float) -> void: readings.updates += 1)
	_main_thread.clear()
	for run: String in ["threaded", "blocking"]:
		brain.threaded = run == "threaded"
		readings[run] = await _time_decisions(ceili(settings.frames / INTERVAL))
	brain.decision_interval = 0
	readings.callbacks = await _time_callbacks()
	return readings.merged({"main_thread": _main_thread, "device": brain.get_device_reason()})


func _time_decisions(count: int) -> PackedFloat64Array:
	var times := PackedFloat64Array()
	for decision in count:
		_ticks.clear()
		while _ticks.size() < INTERVAL:
			await get_tree().physics_frame
		times.append(Array(_ticks).reduce(func(a: float, b: float) -> float: return a + b))
		for walker in _walkers:
			walker.add_reward(walker.turn * walker.seen[0])
			if randf() < 0.01:
				walker.end_episode()
	return times


# Each loop has a tick to itself, as in the brain, so that it meets caches that are as cold.
func _time_callbacks() -> PackedFloat64Array:
	var times := PackedFloat64Array()
	var row := PackedFloat32Array([0.0, 0.0, 0.0])
	for turn in 30:
		await get_tree().physics_frame
		var began := Time.get_ticks_usec()
		for walker in _walkers:
			walker._observe()
		times.append(_since(began))
		await get_tree().physics_frame
		began = Time.get_ticks_usec()
		for walker in _walkers:
			walker._act(row)
		times[-1] += _since(began)
	return times


func _add_probe(on_tick: Callable) -> void:
	var probe := Probe.new()
	probe.on_tick = on_tick
	add_child(probe)


func _begin_tick() -> void:
	_tick_began = Time.get_ticks_usec()


func _end_tick() -> void:
	_ticks.append(_since(_tick_began))
