@icon("../icons/rl_sync.svg")
class_name KomputeRLSync
extends Node
## Stands in for Godot RL Agents' Sync node, and drives a game's AIControllers from a brain.
##
## Give the Sync node this script in place of its own. The scene keeps its values, and the game
## then plays its [code].onnx[/code] policy or learns, with no .NET and no server.
## [br][br]
## It makes a brain for each policy. To choose the first one's learning settings, device or model,
## add a [KomputeBrain] as its child. It sets that brain's mode, declarations and interval.

## The game is set up wrongly. [param message] names the node, the cause and the cure.
signal failed(message: String)

## An AIController's modes are these plus one, since its first is to inherit.
enum ControlModes {
	HUMAN,  ## The player controls the game.
	TRAINING,  ## A brain learns from the controllers' rewards.
	ONNX_INFERENCE,  ## A brain plays [member onnx_model_path].
}

const Brain := preload("brain.gd")
const Driver := preload("rl_sync/driver.gd")
const Spaces := preload("rl_sync/spaces.gd")
const Summary := preload("../files/model_summary.gd")
## The physics ticks in a second of game time, with which Godot RL Agents trains every policy.
const _TICK_RATE := 60.0

## For the controllers that inherit theirs. It is read as the scene begins.
@export var control_mode := ControlModes.TRAINING
## The physics ticks from one decision to the next.
@export_range(1, 10, 1, "or_greater") var action_repeat := 8
## How many times faster than real time the game runs. Each physics tick stays 1/60 s long.
@export_range(0, 10, 0.1, "or_greater") var speed_up := 1.0
## The policy to play, unless a controller has its own: an [code].onnx[/code] file, or a
## [code].kpmodel[/code] that was learned here.
@export_file_path("*.onnx", "*.kpmodel") var onnx_model_path := ""
## If it is off, choices are drawn by their probabilities in play.
@export var deterministic_inference := true

@export_group("Kompute")
## The names of the actions, in the order of an [code].onnx[/code] file's outputs. Set it only if
## that is not the order of [code]get_action_space()[/code].
@export var action_order: PackedStringArray
## Where the brains that it makes run, as [member KomputeBrain.device].
@export_custom(PROPERTY_HINT_ENUM_SUGGESTION, "auto,cpu,vulkan,renderer") var device := "auto"

# By the name of a policy that learns, or the path of one that plays.
var _brains: Dictionary[String, Brain] = {}
var _drivers: Array[Driver] = []
var _humans: Array[Node] = []
var _ticks := 0
# The engine's tick rate and time scale as it found them.
var _usual_rate := 0
var _usual_scale := 1.0


func _notification(what: int) -> void:
	if what == NOTIFICATION_ENTER_TREE:
		_set_speed()
		# Controllers join their group as they get ready.
		if not (is_node_ready() or get_parent().is_node_ready()):
			get_parent().ready.connect(_begin, CONNECT_ONE_SHOT)
	elif what == NOTIFICATION_READY:
		set_physics_process_internal(true)
		if get_parent().is_node_ready():
			_begin()
	elif what == NOTIFICATION_INTERNAL_PHYSICS_PROCESS:
		_tick()
	elif what == NOTIFICATION_EXIT_TREE:
		Engine.physics_ticks_per_second = _usual_rate
		Engine.time_scale = _usual_scale
	elif what == NOTIFICATION_PREDELETE:
		for driver in _living_drivers():
			driver.queue_free()


## The brain of a policy, from when the scene is ready. [param policy] is the controllers'
## [code]policy_name[/code] if they learn, and their model's path if they play. Without one, it is
## the first brain. It is null if there is none.
func get_brain(policy := "") -> Brain:
	if policy.is_empty():
		return _brains.values()[0] if _brains else null
	return _brains.get(policy, _brains.get(_resolved(policy)))


func _set_speed() -> void:
	_usual_rate = Engine.physics_ticks_per_second
	_usual_scale = Engine.time_scale
	Engine.physics_ticks_per_second = maxi(roundi(speed_up * _TICK_RATE), 1)
	Engine.time_scale = Engine.physics_ticks_per_second / _TICK_RATE


func _begin() -> void:
	var learning: Dictionary[String, Array] = {}
	var playing: Dictionary[String, Array] = {}
	for controller in get_tree().get_nodes_in_group("AGENT"):
		# Early versions of the plugin gave a controller no mode, policy or path of its own.
		if _setting(controller, "control_mode", 0) == 0:
			controller.set("control_mode", control_mode + 1)
		controller.set_heuristic("human")
		match _setting(controller, "control_mode", control_mode + 1) - 1:
			ControlModes.TRAINING:
				var policy: String = _setting(controller, "policy_name", "shared_policy")
				learning.get_or_add(policy, []).append(controller)
			ControlModes.ONNX_INFERENCE:
				var path: String = _setting(controller, "onnx_model_path", onnx_model_path)
				playing.get_or_add(_resolved(path), []).append(controller)
			ControlModes.HUMAN:
				_humans.append(controller)
			_:
				_humans.append(controller)
				_fail("%s records demonstrations, which only Sync does." % controller.get_path())
	if not (learning or playing or _humans):
		_fail('No node is in the group "AGENT". Add an AIController to the scene.')
	for policy in learning:
		_drive(policy, learning[policy], true)
	for path in playing:
		_drive(path, playing[path], false)


func _drive(policy: String, controllers: Array, learns: bool) -> void:
	var added := get_children().filter(func(child: Node) -> bool: return child is Brain)
	var own: Brain = added[0] if added and _brains.is_empty() else null
	if not (learns or policy or (own and own.model)):
		_fail("%s has no policy to play. Set onnx_model_path." % controllers[0].get_path())
		return
	var is_foreign := not learns and _kind_of(policy, own) != "policy"
	var spaces := Spaces.new(controllers[0], is_foreign, action_order)
	if spaces.problem:
		_fail("%s %s" % [controllers[0].get_path(), spaces.problem])
		return
	var used := own if own else _new_brain()
	_brains[policy] = used
	used.failed.connect(failed.emit)
	used.mode = "reinforce" if learns else "play"
	used.observations = spaces.observations
	used.actions = spaces.actions
	used.decision_interval = action_repeat
	if not (learns or deterministic_inference):
		used.temperature = 1.0
	# The controllers join once it is loaded, or the brain would play with a new model meanwhile.
	if learns or policy.is_empty() or await used.load_model_async(policy):
		for controller: Node in controllers.filter(is_instance_valid):
			_join(controller, used, spaces, learns)


func _new_brain() -> Brain:
	var made := Brain.new()
	made.name = "Brain"
	made.device = device
	add_child(made, true, INTERNAL_MODE_BACK)
	return made


func _join(controller: Node, used: Brain, spaces: Spaces, learns: bool) -> void:
	if not spaces.has_actions_of(controller):
		var cure := "Give it a policy_name or an onnx_model_path of its own."
		_fail(
			"%s has other actions than the rest of its policy. %s" % [controller.get_path(), cure]
		)
		return
	controller.set_heuristic("model")
	if learns:
		controller.set("needs_reset", true)
	_drivers.append(Driver.new(used, spaces))
	controller.add_child(_drivers[-1], true, INTERNAL_MODE_BACK)


# The brains are its children, so they decide just after this.
func _tick() -> void:
	_ticks += 1
	for used: Brain in _brains.values().filter(is_instance_valid):
		used.decision_interval = action_repeat
	for driver in _living_drivers():
		driver.tick(action_repeat)
	if _ticks % action_repeat == 0:
		for controller: Node in _humans.filter(is_instance_valid):
			controller.set_done_false()


func _living_drivers() -> Array[Driver]:
	return _drivers.filter(is_instance_valid)


func _fail(cause: String) -> void:
	var message := "KomputeRLSync %s: %s" % [get_path(), cause]
	push_error(message)
	failed.emit(message)


# Of the model in a file, or with no path of the brain's. An ONNX file has none.
static func _kind_of(path: String, own: Brain) -> String:
	if path.is_empty():
		return own.model._described().kind
	return Summary.new(FileAccess.get_file_as_bytes(path)).kind


static func _setting(controller: Node, property: String, default: Variant) -> Variant:
	return controller.get(property) if controller.get(property) else default


static func _resolved(path: String) -> String:
	return "res://" + path if path and path.is_relative_path() else ResourceUID.ensure_path(path)
