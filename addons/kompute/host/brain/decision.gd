@tool
extends RefCounted
## One decision: agents observe, the policy answers, agents act, and all that is kept for learning.
##
## A crowd is decided in parts. Another thread answers the first while the rest observe, and the
## last while the first act. So agents act on what they see now, and the main thread hardly waits.

const BrainModel := preload("model.gd")
const Crowd := preload("crowd.gd")
const Experience := preload("experience.gd")
const Part := preload("part.gd")
const Result := preload("../../values/result.gd")
## Each part has a fixed cost, which fewer agents do not repay.
const SMALLEST_PART := 128
const MOST_PARTS := 2

var step: Crowd.Step
## Whether its agents have been given their actions, or never will be.
var has_acted := false

var _model: BrainModel
var _settings: Dictionary
var _explores: bool
var _is_threaded: bool
var _parts: Array[Part] = []
# Parts are answered one at a time, since two would only fight over Python's lock.
var _turn := Mutex.new()
# The thread pool's.
var _tasks := PackedInt64Array()


func _init(model: BrainModel, device: String, explores: bool, is_threaded: bool) -> void:
	_model = model
	_settings = {"device": device}
	_explores = explores
	_is_threaded = is_threaded


## How many agents each part has.
@warning_ignore("integer_division")
static func part_sizes(agents: int, may_split: bool) -> Array[int]:
	var count := clampi(agents / SMALLEST_PART, 1, MOST_PARTS) if may_split else 1
	var sizes: Array[int] = []
	for index in count if agents else 0:
		sizes.append((agents + index) / count)
	return sizes


## Has every agent observe. If [param is_delayed], the caller will not [method act] at once.
func observe(crowd: Crowd, is_imitating: bool, may_split: bool, is_delayed: bool) -> void:
	var sizes := part_sizes(crowd.begin_step(is_imitating), may_split)
	var first := 0
	for size in sizes:
		var part := crowd.observe(first, size)
		part.key = _model.next_key() if _explores else 0.0
		_parts.append(part)
		first += size
		# Waiting for another thread is slower than doing the work.
		if _is_threaded and (is_delayed or sizes.size() > 1):
			_tasks.append(WorkerThreadPool.add_task(_answered.bind(part), true))
	step = crowd.end_step(first)


## Whether no other thread is working on it.
func is_idle() -> bool:
	return Array(_tasks).all(WorkerThreadPool.is_task_completed)


## Hands the actions out, and keeps the decision in [param experience], which may be null.
func act(crowd: Crowd, experience: Experience) -> Result:
	has_acted = true
	crowd.act(_parts, _answered)
	if _is_threaded:
		_tasks.append(WorkerThreadPool.add_task(_model.keep.bind(step, _parts, experience), true))
	else:
		_model.keep(step, _parts, experience)
	for part in _parts:
		if part.result.failed:
			return part.result
	return Result.of()


## Waits for the other threads. After that, [member step] has its faults.
func join() -> void:
	for task in _tasks:
		WorkerThreadPool.wait_for_task_completion(task)
	_tasks.clear()


# Whichever thread comes first does the work, so a busy thread pool holds nothing up.
func _answered(part: Part) -> Part:
	part.mutex.lock()
	if not part.result:
		_turn.lock()
		part.result = _model.answer(part, _settings, _explores)
		_turn.unlock()
	part.mutex.unlock()
	return part
