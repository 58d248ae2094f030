extends "network_case.gd"
## KomputeRLSync, on a small game whose controllers have the interface of Godot RL Agents'.

const Brain := preload("res://addons/kompute/nodes/brain.gd")
const Run := preload("res://addons/kompute/nodes/training_run.gd")
const Sync := preload("res://addons/kompute/nodes/rl_sync.gd")
# As Godot saves a Sync node, with only the script changed.
const SCENE := """[gd_scene format=3]
[ext_resource type="Script" path="res://addons/kompute/nodes/rl_sync.gd" id="1"]
[node name="Game" type="Node"]
[node name="Sync" type="Node" parent="."]
script = ExtResource("1")
control_mode = 2
action_repeat = 3
speed_up = 8.0
onnx_model_path = "policy.onnx"
"""

var game: Node
var sync: Sync
var failures := []


class Controller:
	extends Node
	var control_mode := 0
	var onnx_model_path := ""
	var policy_name := "shared_policy"
	var heuristic := ""
	var done := false
	var reward := 0.0
	var needs_reset := false
	var seen := {"obs": [0.5, -7, 0, 0.2, 0.1]}
	var obs_space := {"obs": {"size": [5], "space": "box"}}
	var action_space := {
		"turn": {"size": 2, "action_type": "continuous"},
		"gear": {"size": 3, "action_type": "discrete"},
	}
	var actions := []
	var action_ticks := []
	var rewards_taken := 0

	func _ready():
		add_to_group("AGENT")

	func get_obs():
		return seen

	func get_obs_space():
		return obs_space

	func get_action_space():
		return action_space

	func set_action(action):
		actions.append(action)
		action_ticks.append(Engine.get_physics_frames())

	func get_reward():
		rewards_taken += 1
		return reward

	func zero_reward():
		reward = 0.0

	func get_done():
		return done

	func set_done_false():
		done = false

	func set_heuristic(given):
		heuristic = given


## Earns 1 for opening the door that is lit, a tick after it chose. That ends the episode.
class Doors:
	extends Controller
	var lit := 0

	func _init():
		obs_space = {"lit": {"size": 3, "space": "discrete"}}
		action_space = {"door": {"size": 3, "action_type": "discrete"}}

	func _physics_process(_delta):
		if actions:
			reward += float(actions.pop_back().door == lit)
			done = true
			lit = randi() % 3

	func get_obs():
		return {"lit": lit}


func test_all(chosen, pattern):
	device = chosen
	FileAccess.open("user://game.tscn", FileAccess.WRITE).store_string(SCENE)
	await run_all(pattern)
	game.free()
	check_equal([Engine.physics_ticks_per_second, Engine.time_scale], [60, 1.0])


func renew():
	if is_instance_valid(game):
		game.free()
	seed(1)
	game = load("user://game.tscn").instantiate()
	sync = game.get_node("Sync")
	sync.device = device
	failures = []
	sync.failed.connect(failures.append)


func add(controller := Controller.new()) -> Controller:
	game.add_child(controller)
	game.move_child(controller, 0)
	return controller


func decisions(controller: Controller, count: int):
	if not game.is_inside_tree():
		add_child(game)
	var wanted := controller.action_ticks.size() + count
	while controller.action_ticks.size() < wanted and failures.is_empty():
		await get_tree().physics_frame


func check_failure(pattern: String):
	check_equal(failures.size(), 1)
	for message in failures:
		print("EXPECTED ", message)
		check(RegEx.create_from_string(pattern).search(message) != null, message)


func plays_in_the_declared_order_and_at_the_scenes_pace():
	var first := add()
	var second := add()
	second.seen = {"obs": [0, 0, 9, 0, 0]}
	# The controller of a game that is over stays in the group.
	second.process_mode = PROCESS_MODE_DISABLED
	await decisions(first, 2)
	check_equal([first.heuristic, first.control_mode, first.needs_reset], ["model", 3, false])
	check_equal(first.actions[-1], {"turn": [0.5, -1.0], "gear": 1})
	check_equal(second.actions[-1].gear, 0)
	check_equal([Engine.physics_ticks_per_second, Engine.time_scale], [480, 8.0])
	# The first decision for a crowd of another size may wait for its plan.
	second.free()
	await decisions(first, 1)
	first.rewards_taken = 0
	first.reward = 2.5
	first.done = true
	await decisions(first, 4)
	check_equal([first.action_ticks[-1] - first.action_ticks[-5], first.rewards_taken], [12, 4])
	check_equal([sync.get_brain().get_mean_reward(), first.done, first.reward], [2.5, false, 0.0])


func plays_in_another_order_when_told():
	sync.action_order = ["gear", "turn"]
	var controller := add()
	controller.seen = {"obs": [0, 0, 9, 0.25, 0.5]}
	await decisions(controller, 1)
	check_equal(controller.actions[0], {"gear": 2, "turn": [0.25, 0.5]})


func plays_by_chance_if_it_is_not_deterministic():
	sync.deterministic_inference = false
	sync.action_repeat = 1
	var controller := add()
	await decisions(controller, 40)
	var gears := controller.actions.map(func(action): return action.gear)
	check(gears.has(0) and gears.has(1) and gears.has(2), gears)


func plays_each_controller_in_its_own_mode_and_gives_pixels_as_they_come():
	var human := add()
	human.control_mode = 1
	human.done = true
	var usual := add()
	var looking := add()
	looking.onnx_model_path = "res://camera.kpmodel"
	looking.obs_space = {"camera_2d": {"size": [3, 1, 2], "space": "box"}}
	looking.seen = {"camera_2d": PackedByteArray([0, 51, 102, 153, 204, 255]).hex_encode()}
	looking.action_space = {"pixels": {"size": 6, "action_type": "continuous"}}
	await decisions(looking, 1)
	await decisions(usual, 1)
	check_close(looking.actions[0].pixels, [0, 0.2, 0.4, 0.6, 0.8, 1])
	check_equal([human.heuristic, human.actions, human.done], ["human", [], false])
	check(sync.get_brain("policy.onnx") != sync.get_brain("camera.kpmodel"), "each has a brain")


func learns_from_a_camera_as_an_image():
	sync.control_mode = Sync.ControlModes.TRAINING
	var looking := add()
	looking.obs_space = {"camera_2d": {"size": [3, 8, 8], "space": "box"}}
	looking.seen = {"camera_2d": "ff0033".repeat(64)}
	await decisions(looking, 2)
	check_equal(sync.get_brain().observations, PackedStringArray(["camera_2d[3, 8, 8]"]))
	var pixels: PackedFloat32Array = looking.get_child(0, true)._observe().camera_2d
	check_close([pixels[0], pixels[63], pixels[64], pixels[128]], [1, 1, 0, 0.2])


func explains_a_game_that_it_cannot_drive():
	var odd := {"turn": {"size": 2, "action_type": "analogue"}}
	for item in [
		["onnx_model_path", "", "no policy to play"],
		["onnx_model_path", "absent.onnx", "res://absent.onnx"],
		["action_order", ["gear", "tunr"], r'\["turn", "gear"\], but action_order'],
		["action_space", odd, '"turn".*analogue'],
		["obs_space", {"obs": {"size": [4], "space": "box"}}, r"takes obs\[5\]"],
		["control_mode", 4, "records demonstrations"],
	]:
		renew()
		var controller := add()
		(sync if item[0] in sync and item[0] != "control_mode" else controller).set(
			item[0], item[1]
		)
		await decisions(controller, 1)
		check_failure(item[2])
		check_equal(controller.heuristic, "human")


func learns_in_a_training_run_and_plays_that():
	sync.control_mode = Sync.ControlModes.TRAINING
	sync.action_repeat = 1
	var brain := Brain.new()
	brain.device = device
	brain.hidden_layers = [16]
	brain.rollout = 256
	brain.learning_rate = 0.01
	sync.add_child(brain)
	var doors := range(16).map(func(_index): return add(Doors.new()))
	var run := Run.new()
	run.steps = 20_000
	run.target_score = 0.99
	run.evaluation_interval = 1024
	run.evaluation_episodes = 64
	run.resume = false
	run.show_progress = false
	run.model_path = "user://doors-%s.kpmodel" % device
	game.add_child(run)
	add_child(game)
	check(await run.finished and run.get_best_score() > 0.99, run.get_best_score())
	check_equal([sync.get_brain(), doors[0].needs_reset], [brain, true])
	var path := run.model_path
	await frames(1)
	renew()
	sync.onnx_model_path = path
	await decisions(add(Doors.new()), 20)
	check_equal(sync.get_brain().get_mean_reward(), 1.0)
