@tool
extends "model_runner.gd"
## The work behind [KomputeBrain]: when to decide, on which thread, and when to learn.

const Crowd := preload("crowd.gd")
const Recipe := preload("brain_recipe.gd")
const Spaces := preload("spaces.gd")
const RECENT_EPISODES := 100
## A decision may have failed for a passing reason, such as a reset of the GPU.
const TICKS_UNTIL_RETRY := 60
const SHORTEST_REAL_TICK_USEC := 4000

var crowd := Crowd.new()

var _spaces: Spaces
var _ticks := 0
var _decisions := 0
var _recent_rewards := PackedFloat64Array()
var _should_learn := true
# After a failure it rests, rather than failing in every tick.
var _is_stuck := false
var _is_deciding := false
# The thread pool's task for the decision under way, or -1, and the array that it answers into.
var _task := -1
var _replies := []
var _task_began := 0


func _init(node: Node) -> void:
	super(node)
	crowd.faulted.connect(fail)


func close() -> void:
	drop_decision()
	super()


func steps() -> int:
	return _decisions


func declared() -> Spaces:
	if not _spaces:
		_spaces = Recipe.spaces(_node, _node.model)
	return _spaces


func tick() -> void:
	var interval: int = _node.decision_interval
	_ticks += 1
	if _ticks < interval and _is_running_late():
		return
	_finish_decision()
	if interval < 1 or _ticks < interval or crowd.size() == 0:
		return
	if _is_current() and _is_open:
		if not _is_stuck or _ticks >= TICKS_UNTIL_RETRY:
			_ticks = 0
			_begin_decision(_node.threaded)
	elif not (_is_stuck and _node.device == _opened_on):
		# Agents wait while Python starts. Only a success lets them go on.
		_is_stuck = true
		prepare().connect(_on_prepared)
		_opened_on = _node.device


func decide() -> bool:
	if _is_deciding:
		fail("decide() was called during a decision. Call it with call_deferred().")
		return false
	_finish_decision()
	return _open_now() and _begin_decision(false)


func drop_decision() -> void:
	_wait_for_decision()
	_replies.clear()


func count_episode(total_reward: float) -> void:
	_recent_rewards.append(total_reward)
	if _recent_rewards.size() > RECENT_EPISODES:
		_recent_rewards.remove_at(0)
	_node.episode_ended.emit(total_reward)


func mean_reward() -> float:
	var sum := 0.0
	for total in _recent_rewards:
		sum += total
	return sum / maxi(_recent_rewards.size(), 1)


## Stops learning, so that the next decision begins it with the node's mode and settings.
func try_again() -> void:
	link.cancel()
	_should_learn = true
	_is_stuck = false


func _forget() -> void:
	super()
	try_again()


func _close() -> void:
	drop_decision()
	_spaces = null
	super()


# A slow decision is left until the next is due, rather than hold the frame up. A game that runs
# faster than real time does wait, or its agents would learn with a delay that play lacks.
func _is_running_late() -> bool:
	if _task < 0 or WorkerThreadPool.is_task_completed(_task):
		return false
	return Time.get_ticks_usec() - _task_began > SHORTEST_REAL_TICK_USEC


func _begin_decision(on_thread: bool) -> bool:
	if crowd.spaces != declared():
		crowd.restart(_spaces)
	var mode: String = _node.mode
	if _should_learn and mode != "play":
		_should_learn = false
		begin_training("brain.learn", Recipe.settings(_node), [])
	var spaces := _spaces
	_is_deciding = true
	var step: Dictionary = crowd.step(mode == "reinforce" and link.is_busy(), mode == "imitate")
	_is_deciding = false
	# An agent's callback may have changed the model.
	if spaces != _spaces:
		return false
	if on_thread:
		_task_began = Time.get_ticks_usec()
		_task = WorkerThreadPool.add_task(_ask.bind(link, step, _replies), true)
		return true
	_ask(link, step, _replies)
	return _finish_decision()


func _finish_decision() -> bool:
	_wait_for_decision()
	var reply: RefCounted = _replies.pop_back()
	if not reply:
		return false
	_is_stuck = reply.has_failed()
	if _is_stuck:
		fail(reply.value)
		return false
	_decisions += reply.value.actions.size() / _spaces.actions.width
	_is_deciding = true
	crowd.act(reply.value)
	_is_deciding = false
	return true


func _wait_for_decision() -> void:
	if _task >= 0:
		WorkerThreadPool.wait_for_task_completion(_task)
		_task = -1


func _on_prepared(ok: bool) -> void:
	_is_stuck = _is_stuck and not ok


static func _ask(through: Link, step: Dictionary, replies: Array) -> void:
	replies.append(through.request("brain.decide", [step]))
