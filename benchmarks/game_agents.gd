extends "game_part.gd"
## A KomputeBrain that decides for 1,000 agents while it learns.

const Agent := preload("res://addons/kompute/nodes/agent.gd")
const COUNT := 1000
const INTERVAL := 4

var _brain: Node
var _walkers: Array[Walker] = []
# As many again, which belong to no brain.
var _twins: Array[Walker] = []
var _tick_began := 0
# The main thread's time in the brain, for each physics tick.
var _ticks := PackedFloat64Array()
var _callbacks := PackedFloat64Array()
var _observing := 0.0
var _decisions := 0
# The ticks since agents last acted.
var _rested := 0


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
	_brain = _add_node("brain")
	_add_probe(_end_tick)
	_brain.observations = ["sight[16]"]
	_brain.actions = ["move[2]", "gear: 3 choices"]
	_brain.decision_interval = INTERVAL
	_brain.rollout = 16 * COUNT
	_brain.batch_size = 1000
	_brain.epochs = 4
	var started: Array[Signal] = []
	_time_first_use(func() -> void: started.append(_brain.prepare_async()))
	await started[0]
	for index in COUNT:
		_walkers.append(Walker.new())
		for feature in 16:
			_walkers[-1].seen.append(randfn(0.0, 1.0))
		_brain.add_child(_walkers[-1])
		_twins.append(Walker.new())
		add_child(_twins[-1])
	await _brain.progress

	var readings := {"updates": 0}
	_brain.progress.connect(func(_count: int, _loss: float) -> void: readings.updates += 1)
	_main_thread.clear()
	for run: String in ["threaded", "delayed", "blocking"]:
		_brain.threaded = run != "blocking"
		_brain.delay_actions = run == "delayed"
		readings[run] = await _time_decisions(ceili(settings.frames / INTERVAL))
	return readings.merged({"main_thread": _main_thread, "device": _brain.get_device_reason()})


func _time_decisions(count: int) -> Dictionary:
	var times := PackedFloat64Array()
	var before := _decisions
	_callbacks.clear()
	for decision in count:
		_ticks.clear()
		while _ticks.size() < INTERVAL:
			await get_tree().physics_frame
		times.append(Array(_ticks).reduce(func(a: float, b: float) -> float: return a + b))
		for walker in _walkers:
			walker.add_reward(walker.turn * walker.seen[0])
			if randf() < 0.01:
				walker.end_episode()
	return {"whole": times, "callbacks": _callbacks.duplicate(), "acts": _decisions - before}


# The game's own share. Each loop takes a tick in which the brain rests, between its decisions, so
# that it meets the same load and caches as cold. The twins leave the brain's agents cold too.
func _time_callbacks() -> void:
	var decisions: int = _brain.get_decision_count()
	_rested = _rested + 1 if decisions == _decisions else 0
	_decisions = decisions
	var row := PackedFloat32Array([0.0, 0.0, 0.0])
	var began := Time.get_ticks_usec()
	if _rested == 1:
		for twin in _twins:
			twin._observe()
		_observing = _since(began)
	elif _rested == 2:
		for twin in _twins:
			twin._act(row)
		_callbacks.append(_observing + _since(began))


func _add_probe(on_tick: Callable) -> void:
	var probe := Probe.new()
	probe.on_tick = on_tick
	add_child(probe)


func _begin_tick() -> void:
	_tick_began = Time.get_ticks_usec()


func _end_tick() -> void:
	_ticks.append(_since(_tick_began))
	_time_callbacks()
