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

const _CROWD := "res://addons/kompute/host/brain/crowd.gd"
# Choices are as good as even at this temperature, and it is far from outweighing a mask.
const _HOTTEST := 1e6
# The editor would take a literal default for a plain Array, and then drop any other value from a
# brain whose script extends this one.
const _HIDDEN_LAYERS: PackedInt32Array = [64, 64]

## [code]"play"[/code] takes the likeliest actions. [code]"imitate"[/code] does too, and learns from
## the agents that the player controls. [code]"reinforce"[/code] tries actions out and learns from
## rewards, with PPO.
@export_enum("play", "imitate", "reinforce") var mode := "reinforce":
	set(value):
		if value == mode:
			return
		mode = value
		_interrupt(&"try_again")
		update_configuration_warnings()
## What an agent sees, in order: [code]"speed"[/code] is one number, and [code]"rays[8]"[/code] is
## eight, [code]"weapon: 3 choices"[/code] is a category and [code]"view[3, 64, 64]"[/code] is an
## image or a grid. They need no scaling. Sensors add their own. A trained model matches them by
## name, or supplies them, and new names start out with no effect.
@export var observations: PackedStringArray:
	set(value):
		observations = value
		_redeclare()
## What an agent does, in order: [code]"steer"[/code] is a number from -1 to 1,
## [code]"move[2]"[/code] is two, [code]"throttle: 0 to 1"[/code] has a range of its own, and
## [code]"gear: 3 choices"[/code] is 0, 1 or 2.
@export var actions: PackedStringArray:
	set(value):
		actions = value
		_redeclare()
## The physics ticks from one decision to the next. At 0 it waits for [method decide].
@export_range(0, 60, 1, "or_greater") var decision_interval := 4
## Stores decisions for learning on a worker thread, and with [member delay_actions] also runs the
## policy there. It does not change the tick in which agents act.
@export var threaded := true
## Has agents act one tick after they observe, or later on a busy machine, so that with
## [member threaded] the game never waits for the policy. It suits agents whose world changes
## slowly. Train and play with the same value.
@export var delay_actions := false
## When it is not exploring: 0 takes the likeliest actions, 1 draws them as in training, and more
## makes play looser and weaker.
@export_range(0.0, 5.0, 0.01, "or_greater") var temperature := 0.0:
	set(value):
		if value >= 0.0:
			temperature = minf(value, _HOTTEST)
		else:
			_refuse("temperature is %s. Use 0 or more." % value)

@export_group("Learning")
## The widths of a new model's hidden layers.
@export var hidden_layers: PackedInt32Array = _HIDDEN_LAYERS:
	get:
		# A script may change it in place.
		if is_same(hidden_layers, _HIDDEN_LAYERS):
			hidden_layers = _HIDDEN_LAYERS.duplicate()
		return hidden_layers
## The width of a memory for each agent, which is cleared between episodes. Give it 32 to 128 if the
## right action depends on what was seen earlier. A trained model that has one keeps its own.
@export_range(0, 256, 1, "or_greater") var memory := 0:
	set(value):
		if value != memory:
			memory = value
			_interrupt(&"reopen")
## Has past versions of the policy play the agents whose [member KomputeAgent.team] is not 0.
@export var self_play := false
## How many decisions, of all agents together, are collected for each update of the policy. Use 16
## for each agent in a crowd, and a few hundred in all for a few agents.
@export_range(8, 65536, 1, "or_greater") var rollout := 2048
## How many decisions each gradient step of an update uses.
@export_range(1, 4096, 1, "or_greater") var batch_size := 256
## How many passes an update makes over its [member rollout].
@export_range(1, 30, 1, "or_greater") var epochs := 10
## Adam's learning rate. Lower it if learning is unsteady or diverges.
@export_range(0.00001, 0.1, 0.00001, "or_greater", "exp") var learning_rate := 0.001
## The discount factor: a reward that comes one decision later is multiplied by it.
## Lower values learn short tasks faster.
@export_range(0.0, 1.0, 0.001) var discount := 0.99
## The weight of the entropy bonus, which keeps actions varied. Raise it if agents settle on one
## behaviour too early.
@export_range(0.0, 1.0, 0.001) var entropy := 0.0
## How many of the player's latest decisions are kept for imitation.
@export_range(1, 65536, 1, "or_greater") var examples := 8192
## The random seed for a new model's weights, and for the actions that are tried.
@export_range(0, 1000, 1, "or_greater", "hide_control") var seed := 0

# Agents join before the host has compiled, so the node keeps them. Both are made on first use.
var _crowd: RefCounted
var _spaces: RefCounted
# The declarations of its agents' sensors, or null if it has no agents. Baking sets them itself.
var _sensors: Variant:
	get:
		return _crowd.sensors() if _crowd else _sensors
# Copies of the observations and the actions, since a script can change those arrays in place.
var _declarations: Array[PackedStringArray] = [PackedStringArray(), PackedStringArray()]
# A training run sets this. It is given an agent and the total reward of the episode that it has
# ended, and says whether that counts in the mean reward.
var _episode_filter: Callable


func _notification(what: int) -> void:
	# Not _physics_process, which a game's script may override.
	if what == NOTIFICATION_READY:
		set_physics_process_internal(not Engine.is_editor_hint())
	elif what == NOTIFICATION_INTERNAL_PHYSICS_PROCESS and _crowd and _prefetch():
		_host().tick()
	elif what == NOTIFICATION_EXIT_TREE and _has_host():
		_link.made.drop_decision()


## Makes these agents observe and act now, as a turn-based game needs. An empty array stands for
## all. The others keep their rewards until their turn. Returns whether it did. This blocks, and
## waits for Python unless [method prepare_async] has been awaited.
func decide(agents := []) -> bool:
	return _host().decide(agents)


## The Elo rating of the policy in [member self_play]. It begins at 1200 with each model.
func get_rating() -> float:
	return _host().league.rating


## The mean total reward of its agents' last 100 episodes, or 0 before the first has ended.
func get_mean_reward() -> float:
	return _crowd.journal.mean_reward() if _crowd else 0.0


## The number of agents that take part now, the player's included.
func get_agent_count() -> int:
	return _crowd.size() if _crowd else 0


## The decisions that it has made, counting one for each agent.
func get_decision_count() -> int:
	return _link.made.steps() if _has_host() else 0


func _family() -> String:
	return "brain"


func _hidden_settings() -> Array[String]:
	return ["_sensors"]


func _agents() -> RefCounted:
	if not _crowd:
		_crowd = load(_CROWD).new()
		_crowd.observer.faulted.connect(_refuse)
	return _crowd


func _declared() -> RefCounted:
	if not _spaces:
		_spaces = _recipe().spaces(self, model)
	return _spaces


func _on_episode_ended(agent: Node, total_reward: float, last_reward: float) -> void:
	if self_play and agent.team != 0:
		return
	if self_play and _has_host() and _link.made.learning.explores():
		_link.made.league.note_game(last_reward)
	if not _episode_filter.is_valid() or _episode_filter.call(agent, total_reward):
		_crowd.journal.count_episode(total_reward)
	episode_ended.emit(total_reward)


func _refuse(cause: String) -> void:
	_host().fail(cause)


func _on_model_changed() -> void:
	_spaces = null
	super()


func _redeclare() -> void:
	if observations == _declarations[0] and actions == _declarations[1]:
		return
	_declarations = [observations.duplicate(), actions.duplicate()]
	_spaces = null
	_interrupt(&"reopen")
	update_configuration_warnings()
