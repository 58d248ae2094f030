@tool
@icon("../icons/training_run.svg")
class_name KomputeTrainingRun
extends "kompute_node.gd"
## Trains the scene's [KomputeBrain] as fast as the machine allows, and keeps its best model.
##
## Add it to a scene and play. Physics, timers and tweens behave as usual, only sooner. Now and then
## the brain stops exploring and is scored, and a checkpoint is written from which the next run goes
## on. [signal finished] comes with [code]true[/code] at [member steps] or [member target_score],
## and the brain then plays with its best weights. [method cancel] writes a checkpoint and stops.

## The run has begun or resumed, and [member level] is the one that it goes on with.
signal started
## The brain has been scored and the files are written. [param score] is the mean total reward of
## an episode without exploring, or in self-play the rating.
signal evaluated(score: float)
## Reports the steps trained so far, a few times a second.
signal progress(steps_done: int)

const Brain := preload("brain.gd")
# A scene may make its brain a little after it is ready.
const _FRAMES_TO_FIND_BRAIN := 30

## Without one, it takes the only brain in the scene.
@export var brain: Brain
## Whether it begins as soon as its scene is ready. If not, call [method start].
@export var autostart := true
## The decisions to train for, counting one for each agent. Those of a resumed run are included.
@export_range(1, 10_000_000, 1, "or_greater", "hide_control") var steps := 1_000_000
## It stops early once an evaluation scores this much.
@export var target_score := INF
## Where the best model goes, with the checkpoint and the log beside it. If it is empty, that is in
## [code]user://[/code] under the scene's name.
@export_custom(PROPERTY_HINT_SAVE_FILE, "*.kpmodel") var model_path := ""
## Whether it goes on from the checkpoint, if there is one. If not, the earlier files are kept under
## other names.
@export var resume := true
## Whether it shows a progress bar, in the window and in a terminal.
@export var show_progress := true

@export_group("Evaluation")
## The steps between evaluations. At 0 there are up to 20, which take about a fifth of the time at
## most.
@export_range(0, 1_000_000, 1, "or_greater", "hide_control") var evaluation_interval := 0
## A score is the mean of at least this many episodes. Every agent plays equally many.
@export_range(1, 1000, 1, "or_greater") var evaluation_episodes := 20
## An evaluation cuts an episode off after this many decisions, and scores what it has earned, so
## episodes need not end. The limit rises to twice the longest episode that has ended in training.
@export_range(1, 100_000, 1, "or_greater", "hide_control") var longest_episode := 1000

## The game's difficulty, which is kept in the checkpoint. Scores of different levels cannot be
## compared, so after a change the next one is the best. Changing it on [signal evaluated] also
## keeps that score from ending the run.
var level := 0:
	set(value):
		level = value
		if _has_host():
			_link.made.set_level(value)

# How many more frames it looks for a brain.
var _search := 0


func _notification(what: int) -> void:
	if Engine.is_editor_hint():
		return
	if what == NOTIFICATION_ENTER_TREE and autostart and not is_node_ready():
		# This comes before any _ready(), in which a game may lay its level out at random.
		var brains := _brains()
		seed(brains[0].seed if brains else 0)
	elif what == NOTIFICATION_READY and autostart:
		_start_with_scene()
	elif what == NOTIFICATION_EXIT_TREE:
		cancel()


## Begins training, unless it is under way. Await [signal finished] for the end.
func start() -> void:
	if is_running():
		return
	if not is_inside_tree():
		_refuse("It is not in the scene tree. Add it before calling start().")
		return
	_search = _FRAMES_TO_FIND_BRAIN
	if not get_tree().process_frame.is_connected(_on_frame):
		get_tree().process_frame.connect(_on_frame)
	_look_for_brain()


## Writes a checkpoint and stops. [signal finished] follows with [code]false[/code].
func cancel() -> void:
	if _search > 0:
		_search = 0
		_host().announce_end(false, "")
	super()


## Whether it has begun and not yet ended. A loop of [method KomputeBrain.decide] can run on this.
func is_running() -> bool:
	if _has_host():
		_link.made.end_if_brain_failed()
	return _search > 0 or (_has_host() and _link.made.episodes != null)


## Whether the brain is being scored now, and so neither explores nor learns.
func is_evaluating() -> bool:
	return is_running() and _search == 0 and _link.made.episodes.evaluation != null


## The steps that have been trained for. Those of evaluations do not count.
func get_steps_done() -> int:
	return _link.made.checkpoint.steps if _has_host() else 0


## The best score of this [member level], or [code]-INF[/code] before its first evaluation.
func get_best_score() -> float:
	return _link.made.checkpoint.best_score if _has_host() else -INF


## [member model_path], or what stands in for it if it is empty.
func get_model_path() -> String:
	if model_path:
		return "res://" + model_path if model_path.is_relative_path() else model_path
	var scene := owner if owner else get_tree().current_scene if is_inside_tree() else null
	var scene_name := scene.scene_file_path.get_file().get_basename() if scene else ""
	return "user://%s.kpmodel" % (scene_name if scene_name else "brain")


func _family() -> String:
	return "run"


func _refuse(cause: String) -> void:
	_host().announce_end(false, cause)


func _start_with_scene() -> void:
	var last_to_be_ready: Node = self
	while last_to_be_ready.get_parent() and not last_to_be_ready.get_parent().is_node_ready():
		last_to_be_ready = last_to_be_ready.get_parent()
	if last_to_be_ready != self:
		last_to_be_ready.ready.connect(_start_unless_used, CONNECT_ONE_SHOT)
		return
	# The script that added it may go on to set it up. No tick must come before the start, though.
	get_tree().physics_frame.connect(_start_unless_used, CONNECT_ONE_SHOT)
	_start_unless_used.call_deferred()


# The game may have called start() in its own _ready(), and even run to the end.
func _start_unless_used() -> void:
	if autostart and is_inside_tree() and not _has_host():
		start()


func _on_frame() -> void:
	if _search > 0:
		_look_for_brain()
	elif _has_host():
		_link.made.watch()


func _look_for_brain() -> void:
	var brains := _brains()
	_search = 0 if brains else _search - 1
	if brains.size() == 1:
		_host().start(brains[0])
	elif brains:
		var paths := ", ".join(brains.map(func(one: Node) -> String: return str(one.get_path())))
		_refuse("The scene has several brains: %s. Set brain to the one to train." % paths)
	elif _search == 0:
		_refuse("The scene has no KomputeBrain. Add one, and give it agents.")


# Those of its own scene come first. Beside brains that only play, one that learns is meant.
func _brains() -> Array[Node]:
	if is_instance_valid(brain):
		return [brain]
	var found: Array[Node] = []
	for scene: Node in [owner, get_tree().root]:
		if scene and found.is_empty():
			var nodes: Array = [scene] + scene.find_children("*", "Node", true, false)
			found.assign(nodes.filter(func(node: Node) -> bool: return node is Brain))
	var learning := found.filter(func(one: Brain) -> bool: return one.mode != "play")
	return learning if learning else found
