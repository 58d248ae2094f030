@tool
@icon("../icons/brain.svg")
class_name KomputeBrain
extends "model_runner.gd"
## Decides for all its [KomputeAgent]s in one batch, and learns from them while the game runs.
##
## Declare [member observations] and [member actions], give it agents, and choose a [member mode].
## It needs no [member model] to begin with. [method save_model] keeps what it has learned, with
## the names and the scaling of its observations. A [code].onnx[/code] policy from Godot RL Agents
## can be its model too, for playing.
## [br][br]
## [signal progress] counts updates. Learning has no end of its own, so [signal finished] comes with
## [code]false[/code] when the mode changes.

## One of its agents has ended an episode. Connect it to [method KomputeLossPlot.add_value].
signal episode_ended(total_reward: float)

const _RECENT_EPISODES := 100
const _SHORTEST_REAL_TICK_USEC := 4000

## [code]"play"[/code] takes the likeliest actions. [code]"imitate"[/code] does too, and learns from
## the agents that the player controls. [code]"reinforce"[/code] tries actions out and learns from
## rewards, with PPO. Setting it applies the settings under Learning.
@export_enum("play", "imitate", "reinforce") var mode := "reinforce":
	set(value):
		mode = value
		cancel()
		_try_again()
## What an agent sees, in order: [code]"speed"[/code] is one number, and [code]"rays[8]"[/code] is
## eight. They need no scaling. A trained model matches them by name, or supplies them.
@export var observations := PackedStringArray():
	set(value):
		observations = value
		_redeclare()
## What an agent does, in order: [code]"steer"[/code] is a number from -1 to 1,
## [code]"move[2]"[/code] is two, and [code]"gear: 3 choices"[/code] is 0, 1 or 2.
@export var actions := PackedStringArray():
	set(value):
		actions = value
		_redeclare()
## The physics ticks from one decision to the next. At 0 it waits for [method decide].
@export_range(0, 60, 1, "or_greater") var decision_interval := 4
## Works each decision out on another thread, so that agents act one tick after they observe, or
## later on a busy machine. Turn it off to have them act in the same tick.
@export var threaded := true

@export_group("Learning")
## The widths of a new model's hidden layers.
@export var hidden_layers := PackedInt32Array([64, 64])
## The decisions, of all agents together, behind each update. Give a crowd 16 for each agent, and a
## few agents a few hundred in all.
@export_range(8, 65536, 1, "or_greater") var rollout := 2048
## The decisions behind each step of an update.
@export_range(1, 4096, 1, "or_greater") var batch_size := 256
## The passes that an update makes over its decisions.
@export_range(1, 30, 1, "or_greater") var epochs := 10
## The size of the optimiser's steps.
@export_range(0.00001, 0.1, 0.00001, "or_greater", "exp") var learning_rate := 0.001
## What a reward is worth one decision earlier. Lower values learn short tasks faster.
@export_range(0.0, 1.0, 0.001) var discount := 0.99
## A bonus for keeping actions varied, which helps when agents settle too early.
@export_range(0.0, 1.0, 0.001) var entropy := 0.0
## The most of the player's latest decisions that imitation learns from.
@export_range(1, 65536, 1, "or_greater") var examples := 8192
## Decides a new model's weights, and the actions that are tried.
@export_range(0, 1000, 1, "or_greater", "hide_control") var seed := 0

# A crowd.gd and a spaces.gd, made on first use.
var _crowd: RefCounted
var _spaces: RefCounted
var _ticks := 0
var _decisions := 0
var _recent_rewards := PackedFloat64Array()
var _should_learn := true
# After a failure it rests until something changes, rather than failing in every tick.
var _is_stuck := false
var _is_deciding := false
# The thread pool's task for the decision under way, or -1, and the array that it answers into.
var _task := -1
var _replies := []
var _task_began := 0


func _notification(what: int) -> void:
	# Not _physics_process, which a game's script may override.
	if what == NOTIFICATION_READY:
		set_physics_process_internal(not Engine.is_editor_hint())
	elif what == NOTIFICATION_INTERNAL_PHYSICS_PROCESS:
		_tick()
	elif what in [NOTIFICATION_EXIT_TREE, NOTIFICATION_PREDELETE]:
		_drop_decision()


func _get_configuration_warnings() -> PackedStringArray:
	var warnings := super()
	if mode != "play" and model and model.content and model._described().kind != "policy":
		warnings.append("This model was not trained by a brain, so it can only play. Set Mode.")
	return warnings


## Makes every agent observe and act now, as a turn-based game needs. Returns whether it did. This
## blocks, and waits for Python unless [method prepare_async] has been awaited.
func decide() -> bool:
	if _is_deciding:
		_fail("decide() was called during a decision. Call it with call_deferred().")
		return false
	_finish_decision()
	return _open_now() and _begin_decision(false)


## The mean total reward of its agents' last 100 episodes, or 0 before the first has ended.
func get_mean_reward() -> float:
	var sum := 0.0
	for total in _recent_rewards:
		sum += total
	return sum / maxi(_recent_rewards.size(), 1)


## The number of agents that take part now, the player's included.
func get_agent_count() -> int:
	return _crowd.size() if _crowd else 0


## The decisions that it has made, counting one for each agent.
func get_decision_count() -> int:
	return _decisions


func _family() -> String:
	return "brain"


func _steps() -> int:
	return _decisions


func _problem(of: Model = model) -> String:
	if mode not in ["play", "imitate", "reinforce"]:
		return 'mode is "%s". Use "play", "imitate" or "reinforce".' % mode
	if of and of.layers and not of.content:
		return "A brain lays its own layers out. Clear its model, and set hidden_layers instead."
	return _spaces_for(of).problem


func _source(of: Model = model) -> Dictionary:
	var source: Dictionary = _spaces_for(of).source()
	source.merge({"content": of.content} if of and of.content else {})
	return source.merged({"hidden": hidden_layers.duplicate(), "seed": seed})


func _settings() -> Dictionary:
	var names := ["rollout", "batch_size", "epochs", "learning_rate", "discount", "entropy"]
	return _properties(names + ["examples", "seed", "mode", "device"])


func _declared() -> RefCounted:
	if not _spaces:
		_spaces = _spaces_for(model)
	return _spaces


func _spaces_for(of: Model) -> RefCounted:
	var about: Dictionary = of._described().about if of and of.content else {}
	return load(_ADDON + "nodes/spaces.gd").new(observations, actions, about)


func _gathered() -> RefCounted:
	if not _crowd:
		_crowd = load(_ADDON + "nodes/crowd.gd").new()
		_crowd.faulted.connect(_fail)
	return _crowd


func _tick() -> void:
	_ticks += 1
	if _ticks < decision_interval and _is_running_late():
		return
	_finish_decision()
	if decision_interval < 1 or _ticks < decision_interval or get_agent_count() == 0:
		return
	if _is_current() and _is_open:
		if not _is_stuck:
			_ticks = 0
			_begin_decision(threaded)
	elif not (_is_stuck and device == _opened_on):
		# Agents wait while Python starts. Only a success lets them go on.
		_is_stuck = true
		prepare_async().connect(_on_prepared)
		_opened_on = device


# A slow decision is left until the next is due, rather than hold the frame up. A game that runs
# faster than real time does wait, or its agents would learn with a delay that play lacks.
func _is_running_late() -> bool:
	if _task < 0 or WorkerThreadPool.is_task_completed(_task):
		return false
	return Time.get_ticks_usec() - _task_began > _SHORTEST_REAL_TICK_USEC


func _begin_decision(on_thread: bool) -> bool:
	if _gathered().spaces != _declared():
		_crowd.restart(_spaces)
	if _should_learn and mode != "play":
		_should_learn = false
		_begin_training("brain.learn", _settings(), [])
	var spaces := _spaces
	_is_deciding = true
	var step: Dictionary = _crowd.step(mode == "reinforce" and is_training(), mode == "imitate")
	_is_deciding = false
	# An agent's callback may have changed the model.
	if spaces != _spaces:
		return false
	if on_thread:
		_task_began = Time.get_ticks_usec()
		_task = WorkerThreadPool.add_task(_ask.bind(_link, step, _replies), true)
		return true
	_ask(_link, step, _replies)
	return _finish_decision()


func _finish_decision() -> bool:
	_wait_for_decision()
	var reply: RefCounted = _replies.pop_back()
	if not reply:
		return false
	_is_stuck = reply.has_failed()
	if _is_stuck:
		_fail(reply.value)
		return false
	_decisions += reply.value.actions.size() / _spaces.actions.width
	_is_deciding = true
	_crowd.act(reply.value)
	_is_deciding = false
	return true


func _wait_for_decision() -> void:
	if _task >= 0:
		WorkerThreadPool.wait_for_task_completion(_task)
		_task = -1


func _drop_decision() -> void:
	_wait_for_decision()
	_replies.clear()


func _count_episode(total_reward: float) -> void:
	_recent_rewards.append(total_reward)
	if _recent_rewards.size() > _RECENT_EPISODES:
		_recent_rewards.remove_at(0)
	episode_ended.emit(total_reward)


func _try_again() -> void:
	_should_learn = true
	_is_stuck = false
	update_configuration_warnings()


# What it has learned is kept, and must then fit the new names.
func _redeclare() -> void:
	_fetch_news()
	_forget_model()


func _forget_model() -> void:
	super()
	_try_again()


func _close() -> void:
	_drop_decision()
	_spaces = null
	super()


func _on_prepared(ok: bool) -> void:
	_is_stuck = _is_stuck and not ok


static func _ask(link: RefCounted, step: Dictionary, replies: Array) -> void:
	replies.append(link.request("brain.decide", [step]))
