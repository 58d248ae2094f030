@tool
extends RefCounted
## When a brain learns, and whether it explores. Only the main thread may use it.

## Agents have observed, and are about to act.
signal observed(agents: PackedInt64Array)
## Their decision has been kept.
signal kept

const BrainModel := preload("model.gd")
const Experience := preload("experience.gd")
const Learner := preload("../learner.gd")
const Learning := preload("learning.gd")
## Learning begins again when one of these changes, and takes the others up as it goes.
const SIZES: Array[String] = ["rollout", "batch_size", "examples"]
const TUNING: Array[String] = [
	"epochs", "learning_rate", "discount", "entropy", "seed", "gpu_budget_ms", "device"
]

## It lasts from one mode to the next, as long as the sizes do. It is null until learning begins.
var experience: Experience
## Whether the game waits for whatever the brain needs, so that nothing depends on real time.
var is_in_lockstep := false
## Turns exploring off, while learning keeps its state.
var is_evaluating := false

var _node: Node
# It owns this.
var _host: WeakRef
var _should_learn := true
var _has_failed := false
var _sizes := {}
var _tuning := {}


func _init(node: Node, host: Learner) -> void:
	_node = node
	_host = weakref(host)


func explores() -> bool:
	return _node.mode == "reinforce" and _host.get_ref().is_training() and not is_evaluating


## Has the next decision begin learning, even if that was cancelled or has failed.
func try_again() -> void:
	_should_learn = true


## The model has been replaced.
func forget() -> void:
	_should_learn = true
	experience = null


## Begins learning, or passes changed settings on. [param model_settings] names the properties that
## the model is opened with.
func learn_if_due(model: BrainModel, model_settings: Array[String]) -> void:
	if _node.mode == "play":
		return
	var host: Learner = _host.get_ref()
	var sizes := Learner._copy_of(_node, SIZES)
	var tuning := Learner._copy_of(_node, TUNING)
	var has_changed := sizes != _sizes or tuning != _tuning
	var settings := sizes.merged(tuning)
	_tuning = tuning
	if host.is_training() and sizes == _sizes and not _should_learn:
		if has_changed:
			host.training.retune(settings)
	elif _should_learn or (has_changed and (host.is_training() or _has_failed)):
		_should_learn = false
		_has_failed = false
		_resize_experience(sizes)
		settings.merge(Learner._copy_of(_node, model_settings))
		var learning := Learning.new(model, settings, experience)
		learning.ended.connect(_on_ended)
		host._begin(learning)


## Call it once for each decision, between observing and acting.
func after_observing(agents: PackedInt64Array) -> void:
	observed.emit(agents)


## Call it once a decision is in [member experience], and no other is under way. It may wait for the
## learner, and emit the node's signals.
func after_keeping() -> void:
	kept.emit()


func _on_ended(_ok: bool, error: String) -> void:
	_has_failed = _has_failed or not error.is_empty()


func _resize_experience(sizes: Dictionary) -> void:
	if experience and sizes == _sizes:
		return
	var earlier := experience
	experience = Experience.new(sizes.rollout, sizes.batch_size, sizes.examples)
	_sizes = sizes
	if earlier:
		experience.inherit_examples(earlier)
