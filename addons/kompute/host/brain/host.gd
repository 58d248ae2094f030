@tool
extends "../model_runner.gd"
## The work behind [KomputeBrain]: when to decide, and on which thread.

const BrainModel := preload("model.gd")
const Crowd := preload("crowd.gd")
const Decision := preload("decision.gd")
const League := preload("league.gd")
const LearningControl := preload("learning_control.gd")
const WarmUp := preload("warm_up.gd")
## A decision may have failed for a passing reason, such as a reset of the GPU.
const TICKS_UNTIL_RETRY := 60
const SHORTEST_REAL_TICK_USEC := 4000

var learning: LearningControl
var league: League

var _ticks := 0
var _decisions := 0
# The device that the model is being prepared on or has been, and whether that succeeded.
var _prepared_on := ""
var _is_prepared := false
# After a failure it waits before it tries again, rather than failing in every tick.
var _is_stuck := false
var _is_deciding := false
# Whether the model has been opened for the sensors that the agents turned out to have.
var _knows_sensors := false
var _decision: Decision
var _decision_began := 0
var _warm_up := WarmUp.new()


func _init(node: Node) -> void:
	super(node)
	learning = LearningControl.new(node, self)
	_open_model = BrainModel
	_setting_names = ["device", "mode", "observations", "actions", "_sensors"]
	_setting_names.append_array(["hidden_layers", "memory", "seed", "self_play"])
	league = League.new(node.seed)


func close() -> void:
	drop_decision()
	super()


func steps() -> int:
	return _decisions


func tick() -> void:
	var interval: int = _node.decision_interval
	_ticks += 1
	if learning.is_in_lockstep:
		_tick_in_lockstep(interval)
		return
	if _is_running_late(_ticks >= interval):
		return
	if _decision and not _decision.has_acted:
		_act()
	if _ticks < interval and _decision and not _decision.is_idle():
		return
	_finish_decision()
	if interval < 1 or _ticks < interval or _node._crowd.size() == 0:
		return
	_follow_sensors()
	if _prepared_on != _node.device and not (_is_prepared and _is_training):
		_prepare_for_the_crowd()
	elif _is_prepared and (not _is_stuck or _ticks >= TICKS_UNTIL_RETRY):
		learning.learn_if_due(_model_for(_node), _setting_names)
		if not _node.threaded or _is_warm():
			_ticks = 0
			_begin_decision(_node.threaded, _node.delay_actions)


func decide(agents: Array) -> bool:
	if _is_deciding:
		fail("decide() was called during a decision. Call it with call_deferred().")
		return false
	for agent: Variant in agents:
		if not (is_instance_valid(agent) and is_same(agent.get(&"_joined"), _node)):
			fail("decide() was given %s, which is not one of its agents in the tree." % [agent])
			return false
	_finish_decision()
	return _get_ready() and _begin_decision(false, false, agents)


## Whether the latest decision failed.
func is_stuck() -> bool:
	return _is_stuck


func drop_decision() -> void:
	_warm_up.join()
	if _decision:
		_decision.join()
	_decision = null


## Stops learning, so that the next decision begins it with the node's mode.
func try_again(_call: Call = null) -> void:
	cancel()
	learning.try_again()
	_is_stuck = false
	# A model that could not be opened may have been waiting for this mode.
	if _opened and not _opened.latest():
		_forget()
	elif not _is_prepared:
		_prepared_on = ""


func _forget() -> void:
	drop_decision()
	super()
	learning.forget()
	league = League.new(_node.seed)
	_knows_sensors = false
	_is_stuck = false
	_prepared_on = ""
	_is_prepared = false
	_warm_up = WarmUp.new()


# Its agents may not have come yet, but the loaded model knows their sensors.
func _untrained_design(loaded: Model) -> Dictionary:
	var is_own: bool = loaded._described().kind == "policy"
	if not is_own or (_node.model and _node.model._is_from_file()):
		return {}
	var design := BrainModel.Recipe.design(_node, loaded)
	return design.merged({"hidden": _node.hidden_layers.duplicate()}, true)


# Each step comes in a fixed tick, however long it takes.
func _tick_in_lockstep(interval: int) -> void:
	if _decision and _decision.has_acted and _ticks < interval:
		return
	_finish_decision()
	if interval > 0 and _ticks >= interval and _node._crowd.size() > 0 and _get_ready():
		_ticks = 0
		_begin_decision(_node.threaded, _node.delay_actions)


# The model may have been opened before there were agents, or before their sensors were set up.
func _follow_sensors() -> void:
	var crowd: Crowd = _node._agents()
	if _knows_sensors and not crowd.has_new_sensors:
		return
	crowd.has_new_sensors = false
	var sensors: Variant = _node._sensors
	if _opened and not _opened.spaces.suits(sensors):
		# Once agents have been decided for, a sensor that they lose or resize is their own fault.
		if not _knows_sensors or sensors.size() > _opened.spaces.sensors.size():
			reopen()
	_node._spaces = null
	_knows_sensors = _knows_sensors or sensors != null


# Checks the model and begins learning, however long that takes.
func _get_ready() -> bool:
	_follow_sensors()
	var model: BrainModel = _model_for(_node)
	var checked := model.check({"device": _node.device})
	_is_stuck = checked.failed
	if not _is_stuck:
		learning.learn_if_due(model, _setting_names)
	return code_of(checked) == OK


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
		learning.learn_if_due(model, _setting_names)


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


# A slow delayed decision is left until the next is due, rather than hold the frame up. A game that
# runs faster than real time does wait, or its agents would learn with a delay that play lacks.
func _is_running_late(is_due: bool) -> bool:
	if is_due or not _decision or _decision.has_acted or _decision.is_idle():
		return false
	return Time.get_ticks_usec() - _decision_began > SHORTEST_REAL_TICK_USEC


func _deciding_device() -> String:
	return _prepared_on if _is_prepared and _is_training else _node.device


func _is_warm() -> bool:
	var mode := "reinforce" if learning.explores() else "play"
	var settings := {"device": _deciding_device(), "mode": mode, "self_play": _node.self_play}
	return _warm_up.is_ready(_model_for(_node), settings, _node._crowd.roster.size())


func _begin_decision(is_threaded: bool, is_delayed: bool, agents := []) -> bool:
	var model: BrainModel = _model_for(_node)
	var crowd: Crowd = _node._agents()
	if crowd.spaces != model.spaces:
		crowd.restart(model.spaces, model.memory_width)
	var decision := Decision.new(model, _deciding_device(), is_threaded)
	decision.agents.assign(agents)
	decision.explores = learning.explores()
	decision.is_imitating = _node.mode == "imitate"
	decision.temperature = _node.temperature
	if _node.self_play and decision.explores:
		decision.opponent = league.opponent_of(model.latest())
	_is_deciding = true
	decision.observe(crowd, is_delayed)
	_is_deciding = false
	# An agent's callback may have changed the model.
	if model != _opened:
		decision.join()
		return false
	_decision = decision
	_decision_began = Time.get_ticks_usec()
	learning.after_observing(decision.learners)
	var has_succeeded := is_delayed or _act()
	if not (is_threaded or is_delayed):
		_finish_decision()
	return has_succeeded


func _act() -> bool:
	var decision := _decision
	_is_deciding = true
	var result := decision.act(_node._crowd, learning.experience)
	_is_deciding = false
	# An agent's callback may have dropped it.
	if decision != _decision:
		decision.join()
	_is_stuck = result.failed
	if _is_stuck:
		fail(result.error)
	else:
		_decisions += decision.step.agents.size()
	return not _is_stuck


func _finish_decision() -> void:
	if _decision and not _decision.has_acted:
		_act()
	var decision := _decision
	_decision = null
	if decision:
		decision.join()
		_node._crowd.observer.report(decision.step.faults)
		if decision.step.problem and _is_training:
			fail(decision.step.problem)
			learning.stop()
		learning.after_keeping()
