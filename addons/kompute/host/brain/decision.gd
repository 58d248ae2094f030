@tool
extends RefCounted
## One decision: agents observe, the policy answers, agents act, and all that is kept for learning.
##
## A crowd is decided in parts. Another thread answers the first while the rest observe, and the
## last while the first act. So agents act on what they see now, and the main thread hardly waits.

const BrainModel := preload("model.gd")
const Crowd := preload("crowd.gd")
const Experience := preload("experience.gd")
const Keeper := preload("keeper.gd")
const Part := preload("part.gd")
const Result := preload("../../values/result.gd")
## Each part has a fixed cost, which fewer agents do not repay.
const SMALLEST_PART := 256
const MOST_PARTS := 2

## These say what to decide, before [method observe]. With no agents, it is for all.
var agents := []
var explores := false
var is_imitating := false
var temperature := 0.0
## In self-play, the weights that play the teams other than 0.
var opponent: BrainModel.ModelFile

var step: Crowd.Step
## The agents that do not play for the opponent.
var learners := PackedInt64Array()
## Whether its agents have been given their actions, or never will be.
var has_acted := false

var _model: BrainModel
var _settings: Dictionary
var _is_threaded: bool
var _parts: Array[Part] = []
# Parts are answered one at a time, since two would only fight over Python's lock.
var _turn := Mutex.new()
# The thread pool's.
var _tasks := PackedInt64Array()


func _init(model: BrainModel, device: String, is_threaded: bool) -> void:
	_model = model
	_settings = {"device": device}
	_is_threaded = is_threaded


## How many agents each part has.
@warning_ignore("integer_division")
static func part_sizes(total: int, may_split: bool) -> Array[int]:
	var count := clampi(total / SMALLEST_PART, 1, MOST_PARTS) if may_split else 1
	var sizes: Array[int] = []
	for index in count if total else 0:
		sizes.append((total + index) / count)
	return sizes


## Has the agents observe. If [param is_delayed], the caller will not [method act] at once.
func observe(crowd: Crowd, may_split: bool, is_delayed: bool) -> void:
	var sides := crowd.begin_step(agents, is_imitating, opponent != null)
	var sizes := part_sizes(sides.x, may_split) + part_sizes(sides.y, may_split)
	crowd.observer.takes_snapshots = crowd.has_sensors and _model.takes_snapshots(_settings)
	var first := 0
	for size in sizes:
		var part := crowd.observe(first, size)
		var question := part.question
		part.opponent = opponent if first >= sides.x else null
		question.explores = explores and not part.opponent
		question.temperature = 1.0 if explores else temperature
		question.key = _model.next_key()
		_parts.append(part)
		first += size
		if question.snapshots:
			_answered(part)
		# Waiting for another thread is slower than doing the work.
		elif _is_threaded and (is_delayed or sizes.size() > 1):
			_tasks.append(WorkerThreadPool.add_task(_answered.bind(part), true))
	step = crowd.end_step(first)
	learners = step.agents.slice(0, sides.x)


## Whether no other thread is working on it.
func is_idle() -> bool:
	return Array(_tasks).all(WorkerThreadPool.is_task_completed)


## Hands the actions out, and keeps the decision in [param experience], which may be null.
func act(crowd: Crowd, experience: Experience) -> Result:
	has_acted = true
	crowd.act(_parts, _answered)
	if _is_threaded:
		_tasks.append(WorkerThreadPool.add_task(_keep.bind(experience), true))
	else:
		_keep(experience)
	for part in _parts:
		if part.result.failed:
			return part.result
	return Result.of()


## Waits for the other threads. After that, [member step] has its faults.
func join() -> void:
	for task in _tasks:
		WorkerThreadPool.wait_for_task_completion(task)
	_tasks.clear()


func _keep(experience: Experience) -> void:
	Keeper.new(_model, _settings, step, experience).keep(_parts)


# Whichever thread comes first does the work, so a busy thread pool holds nothing up.
func _answered(part: Part) -> Part:
	part.mutex.lock()
	if not part.result:
		_turn.lock()
		part.result = _model.answer(part, _settings)
		_turn.unlock()
	part.mutex.unlock()
	return part
