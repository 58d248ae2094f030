@tool
extends RefCounted
## One decision: agents observe, the policy answers, agents act, and all that is kept for learning.
##
## It has a part for the learners and, in self-play, one for their opponents. Another thread answers
## only if agents will act later, since waiting for one is slower than doing the work.

const BrainModel := preload("model.gd")
const Crowd := preload("crowd.gd")
const Experience := preload("experience.gd")
const Keeper := preload("keeper.gd")
const Part := preload("part.gd")
const Result := preload("../../values/result.gd")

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
# Held while parts are being answered.
var _answering := Mutex.new()
# The thread pool's.
var _tasks := PackedInt64Array()


func _init(model: BrainModel, device: String, is_threaded: bool) -> void:
	_model = model
	_settings = {"device": device}
	_is_threaded = is_threaded


## Has the agents observe. If [param is_delayed], the caller will not [method act] at once.
func observe(crowd: Crowd, is_delayed: bool) -> void:
	var sides := crowd.begin_step(agents, is_imitating, opponent != null)
	var observer := crowd.observer
	observer.takes_snapshots = observer.has_sensors and _model.takes_snapshots(_settings)
	if sides.x:
		_add_part(crowd.observe(0, sides.x), null)
	if sides.y:
		_add_part(crowd.observe(sides.x, sides.y), opponent)
	step = crowd.end_step(sides.x + sides.y)
	learners = step.agents.slice(0, sides.x)
	if _is_threaded and is_delayed:
		_tasks.append(WorkerThreadPool.add_task(_answer_all, true))


## Whether no other thread is working on it.
func is_idle() -> bool:
	return Array(_tasks).all(WorkerThreadPool.is_task_completed)


## Hands the actions out, and keeps the decision in [param experience], which may be null.
func act(crowd: Crowd, experience: Experience) -> Result:
	has_acted = true
	_answer_all()
	crowd.act(_parts)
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


func _add_part(part: Part, past_version: BrainModel.ModelFile) -> void:
	part.opponent = past_version
	part.question.explores = explores and not past_version
	part.question.temperature = 1.0 if explores else temperature
	part.question.key = _model.next_key()
	_parts.append(part)
	# The pictures may have changed by the time that agents act.
	if part.question.snapshots:
		_answer_all()


func _keep(experience: Experience) -> void:
	Keeper.new(_model, _settings, step, experience).keep(_parts)


# Whichever thread comes first does the work, so a busy thread pool holds nothing up.
func _answer_all() -> void:
	_answering.lock()
	for part in _parts:
		if not part.result:
			part.result = _model.answer(part, _settings)
	_answering.unlock()
