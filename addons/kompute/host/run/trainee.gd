@tool
extends RefCounted
## A run's hold on its brain. It must be dropped before the brain is freed.

const BrainHost := preload("../brain/host.gd")
const Checkpoint := preload("../../files/checkpoint.gd")
const LearningControl := preload("../brain/learning_control.gd")
const ModelFile := preload("../../files/model_file.gd")

var brain: Node
var learning: LearningControl

var _host: BrainHost
var _mode_before: String


func _init(node: Node) -> void:
	brain = node
	_host = node._host()
	learning = _host.learning


## Has it learn from rewards, in lockstep with the game. [param optimizer] may be null.
func take_over(optimizer: Checkpoint.Optimizer) -> void:
	_mode_before = brain.mode
	brain.mode = "reinforce"
	if not _host.is_training():
		_host.try_again()
	learning.resumed = optimizer
	learning.is_in_lockstep = true


## Leaves it playing, with these weights unless they are null.
func hand_back(weights: ModelFile) -> void:
	if weights:
		_host._model_for(brain).publish(weights)
	learning.is_in_lockstep = false
	learning.is_evaluating = false
	if brain.mode == "reinforce":
		brain.mode = _mode_before
	learning.stop()


## The game may have changed the mode, or cancelled.
func is_learning() -> bool:
	return brain.mode == "reinforce" and _host.is_training()


func has_failed() -> bool:
	return _host.is_stuck() or learning.has_failed


func has_weights() -> bool:
	return brain.model != null and brain.model._has_weights()


func is_in_self_play() -> bool:
	return brain.self_play


func resume_rating(rating: float) -> void:
	_host.league.rating = rating


## It is null until the model has been opened.
func policy() -> ModelFile:
	return _host._model_for(brain).latest()


func loss() -> float:
	return _host.report().loss
