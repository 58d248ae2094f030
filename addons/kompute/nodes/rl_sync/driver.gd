extends "../agent.gd"
## The agent that a [KomputeRLSync] puts under each AIController.

const Spaces := preload("spaces.gd")

var _spaces: Spaces
var _has_decided := false
var _ticks_since_decision := 0


func _init(own_brain: Brain, spaces: Spaces) -> void:
	name = "Driver"
	brain = own_brain
	# Sync asks a controller even while it is disabled.
	process_mode = PROCESS_MODE_PAUSABLE
	_spaces = spaces


## Takes the controller's reward and its end of an episode, if a decision is due. A game may work
## its reward out in get_reward(), so that is not called more often.
func tick(interval: int) -> void:
	_ticks_since_decision += 1
	if _ticks_since_decision < interval:
		return
	var controller := get_parent()
	var reward: float = controller.get_reward()
	var is_done: bool = controller.get_done()
	controller.zero_reward()
	if is_done:
		controller.set_done_false()
	if _has_decided:
		add_reward(reward)
	if _has_decided and is_done:
		_has_decided = false
		end_episode()


func _observe() -> Variant:
	_has_decided = true
	_ticks_since_decision = 0
	return _spaces.observed(get_parent().get_obs())


func _act(row: PackedFloat32Array) -> void:
	get_parent().set_action(_spaces.named(row))
