@tool
extends "../model_runner.gd"
## The work behind [KomputeBrain]: when to decide, on which thread, and when to learn.

const BrainModel := preload("model.gd")
const Crowd := preload("crowd.gd")
const Experience := preload("experience.gd")
const Learning := preload("learning.gd")
## A decision may have failed for a passing reason, such as a reset of the GPU.
const TICKS_UNTIL_RETRY := 60
const SHORTEST_REAL_TICK_USEC := 4000
const LEARNING: Array[String] = [
	"rollout", "batch_size", "epochs", "learning_rate", "discount", "entropy", "examples", "seed"
]


## A decision that is under way.
class Decision:
	var step: Crowd.Step
	var result: Result
	## The thread pool's, or -1.
	var task := -1
	var began := Time.get_ticks_usec()
	## Whether it is the first of its size, and so may have kernels to compile.
	var is_cold := false

	func make(
		model: BrainModel, settings: Dictionary, experience: Experience, explores: bool
	) -> void:
		result = model.decide(step, settings, experience, explores)


var _ticks := 0
var _decisions := 0
var _should_learn := true
# The device that the model is being prepared on or has been, and whether that succeeded.
var _prepared_on := ""
var _is_prepared := false
# After a failure it rests, rather than failing in every tick.
var _is_stuck := false
var _is_deciding := false
var _decision: Decision
var _warm_sizes: Dictionary[Array, bool] = {}
# It lasts from one mode to the next, as long as the settings do.
var _experience: Experience
var _experience_settings := {}


func _init(node: Node) -> void:
	super(node)
	_open_model = BrainModel
	_setting_names = ["device", "mode", "observations", "actions", "hidden_layers", "seed"]


func close() -> void:
	drop_decision()
	super()


func steps() -> int:
	return _decisions


func tick() -> void:
	var interval: int = _node.decision_interval
	_ticks += 1
	if _is_running_late(_ticks >= interval):
		return
	_finish_decision()
	if interval < 1 or _ticks < interval or _node._crowd.size() == 0:
		return
	if _prepared_on != _node.device and not (_is_prepared and _is_training):
		_prepare_for_the_crowd()
	elif _is_prepared and (not _is_stuck or _ticks >= TICKS_UNTIL_RETRY):
		_ticks = 0
		_begin_decision(_node.threaded)


func decide() -> bool:
	if _is_deciding:
		fail("decide() was called during a decision. Call it with call_deferred().")
		return false
	_finish_decision()
	var checked := _model_for(_node).check(_copy_of(_node, _setting_names))
	return code_of(checked) == OK and _begin_decision(false)


func drop_decision() -> void:
	if _decision and _decision.task >= 0:
		WorkerThreadPool.wait_for_task_completion(_decision.task)
	_decision = null


## Stops learning, so that the next decision begins it with the node's mode and settings.
func try_again(_call: Call = null) -> void:
	cancel()
	_should_learn = true
	_is_stuck = false
	# A model that could not be opened may have been waiting for this mode.
	if _opened and not _opened.latest():
		_forget()
	elif not _is_prepared:
		_prepared_on = ""


func _forget() -> void:
	drop_decision()
	super()
	_should_learn = true
	_is_stuck = false
	_prepared_on = ""
	_is_prepared = false
	_warm_sizes = {}
	_experience = null


# Agents wait while the model is checked and its kernels compile. Only a success lets them go on.
func _prepare_for_the_crowd(is_checked := false) -> void:
	_prepared_on = _node.device
	_is_prepared = false
	var call := Call.new()
	var model: BrainModel = _model_for(_node)
	var settings := _copy_of(_node, _setting_names).merged({"agents": _node._crowd.size()})
	_start(call, (model.prepare if is_checked else model.check).bind(settings), false)
	call.on_ended = _on_prepared.bind(weakref(model), _prepared_on, is_checked)
	# Its kernels compile meanwhile.
	if is_checked:
		_learn_if_due(model)


func _on_prepared(call: Call, model: WeakRef, device: String, was_checked: bool) -> void:
	if not (_opened and model.get_ref() == _opened and device == _prepared_on):
		return
	if call.result.failed:
		cancel()
		_report(call.result.error)
	elif was_checked:
		_is_prepared = true
	else:
		_prepare_for_the_crowd(true)


# A slow decision is left until the next is due, rather than hold the frame up. A game that runs
# faster than real time does wait, or its agents would learn with a delay that play lacks.
func _is_running_late(is_due: bool) -> bool:
	if not _decision or _decision.task < 0 or WorkerThreadPool.is_task_completed(_decision.task):
		return false
	var has_taken_long := Time.get_ticks_usec() - _decision.began > SHORTEST_REAL_TICK_USEC
	return has_taken_long and (_decision.is_cold or not is_due)


func _learn_if_due(model: BrainModel) -> void:
	if not _should_learn or _node.mode == "play":
		return
	_should_learn = false
	var settings := _copy_of(_node, LEARNING)
	if not _experience or settings != _experience_settings:
		_experience = Experience.new(settings.rollout, settings.batch_size, settings.examples)
		_experience_settings = settings
	_begin(Learning.new(model, settings.merged(_copy_of(_node, _setting_names)), _experience))


func _begin_decision(on_thread: bool) -> bool:
	var model: BrainModel = _model_for(_node)
	var crowd: Crowd = _node._agents()
	if crowd.spaces != model.spaces:
		crowd.restart(model.spaces)
	_learn_if_due(model)
	var decision := Decision.new()
	_is_deciding = true
	decision.step = crowd.step(_node.mode == "imitate")
	_is_deciding = false
	# An agent's callback may have changed the model.
	if model != _opened:
		return false
	var explores: bool = _node.mode == "reinforce" and _is_training
	var size := [nearest_po2(decision.step.agents.size()), explores]
	decision.is_cold = size not in _warm_sizes
	_warm_sizes[size] = true
	var device: String = _prepared_on if _is_prepared and _is_training else _node.device
	var make := decision.make.bind(model, {"device": device}, _experience, explores)
	_decision = decision
	if on_thread:
		decision.began = Time.get_ticks_usec()
		decision.task = WorkerThreadPool.add_task(make, true)
		return true
	make.call()
	return _finish_decision()


func _finish_decision() -> bool:
	var decision := _decision
	drop_decision()
	if not decision:
		return false
	_is_stuck = decision.result.failed
	if _is_stuck:
		fail(decision.result.error)
		return false
	_decisions += decision.step.agents.size()
	_is_deciding = true
	_node._crowd.act(decision.step)
	_is_deciding = false
	return true
