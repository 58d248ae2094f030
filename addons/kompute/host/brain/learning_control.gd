@tool
extends RefCounted
## When a brain learns, and whether it explores. Only the main thread may use it.

## Agents have observed, and are about to act.
signal observed(agents: PackedInt64Array)
## Their decision has been kept.
signal kept

const BrainModel := preload("model.gd")
const Checkpoint := preload("../../files/checkpoint.gd")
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
## Where the optimiser begins when learning next does.
var resumed: Checkpoint.Optimizer
## Whether learning has ended with an error.
var has_failed := false
## How many rollouts have been filled.
var rollouts := 0

var _node: Node
# It owns this.
var _host: WeakRef
var _should_learn := true
var _sizes := {}
var _tuning := {}
# The frame of the latest decision, and how many decisions in that frame have gone into the rollout.
var _frame := -1
var _decisions_in_frame := 0
var _decisions_in_rollout := 0


func _init(node: Node, host: Learner) -> void:
	_node = node
	_host = weakref(host)


func explores() -> bool:
	return _node.mode == "reinforce" and _host.get_ref().is_training() and not is_evaluating


## Has the next decision begin learning, even if that was cancelled or has failed.
func try_again() -> void:
	_should_learn = true
	has_failed = false


## Stops learning until the mode changes.
func stop() -> void:
	_host.get_ref().cancel()
	_should_learn = false


## The model has been replaced.
func forget() -> void:
	_should_learn = true
	experience = null
	resumed = null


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
	elif _should_learn or (has_changed and (host.is_training() or has_failed)):
		_should_learn = false
		has_failed = false
		_resize_experience(sizes)
		settings.merge(Learner._copy_of(_node, model_settings))
		var learning := Learning.new(model, settings, experience)
		learning.optimizer = resumed
		resumed = null
		learning.ended.connect(_on_ended)
		host._begin(learning)


## Call it once for each decision, between observing and acting.
func after_observing(agents: PackedInt64Array) -> void:
	observed.emit(agents)


## Call it once a decision is in [member experience], and no other is under way. It may wait for the
## learner, and emit the node's signals.
func after_keeping() -> void:
	# It is held here, since whoever hears of an update may free the node.
	var host: Learner = _host.get_ref()
	var frame := Engine.get_process_frames() + Engine.get_physics_frames()
	_decisions_in_frame = _decisions_in_frame + 1 if frame == _frame else 1
	_decisions_in_rollout += 1
	_frame = frame
	if host.is_training() and _node.mode == "reinforce":
		_hand_over(experience.take_rollout())
	elif host.is_training() and _decisions_in_frame >= _node.batch_size:
		_decisions_in_frame = 0
		_give({}, true)
	kept.emit()


## Waits until agents have all that can be learned from the rollouts so far.
func catch_up() -> void:
	var host: Learner = _host.get_ref()
	if host.is_training():
		var learning: Learning = host.training
		host._service.wait_for(learning, learning.is_idle)
		learning.release()
		learning.deliver()


## The optimiser's state after [method catch_up], or null if it has none yet.
func optimizer() -> Checkpoint.Optimizer:
	var learning: Learning = _host.get_ref().training
	return learning.optimizer if learning else resumed


func _hand_over(rollout: Dictionary) -> void:
	if rollout.is_empty():
		return
	rollouts += 1
	# A game that fills a whole rollout within one frame has no frame rate to protect.
	var is_tight_loop := _decisions_in_frame >= _decisions_in_rollout
	_decisions_in_rollout = 0
	_give(rollout, is_tight_loop and not is_in_lockstep)


# In lockstep the game gathers the next rollout while this one is learned from.
func _give(rollout: Dictionary, waits: bool) -> void:
	var host: Learner = _host.get_ref()
	var learning: Learning = host.training
	if is_in_lockstep or waits:
		catch_up()
	if host.is_training() and host.training == learning:
		learning.give(rollout, is_in_lockstep)
		if waits:
			catch_up()


func _on_ended(_ok: bool, error: String) -> void:
	has_failed = has_failed or not error.is_empty()


func _resize_experience(sizes: Dictionary) -> void:
	if experience and sizes == _sizes:
		return
	var earlier := experience
	experience = Experience.new(sizes.rollout, sizes.batch_size, sizes.examples)
	_sizes = sizes
	if earlier:
		experience.examples = earlier.examples
