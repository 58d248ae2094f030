extends "network_case.gd"
## A brain plays other tools' policies. foreign_files.py makes them, and asks ONNX Runtime.
## The `once_` case runs only with Python, and the `that_` cases on every executor.

const Agent := preload("res://addons/kompute/nodes/agent.gd")
const Brain := preload("res://addons/kompute/nodes/brain.gd")
const CROWD := 600

var brain: Brain


class Puppet:
	extends Agent
	var seen: Variant
	var allowed := {}
	var row := PackedFloat32Array()

	func _observe() -> Variant:
		return seen

	func _mask() -> Dictionary:
		return allowed

	func _act(new_row: PackedFloat32Array) -> void:
		row = new_row


func play(file: String, observations: Array, actions: Array, count := 1) -> Array:
	if is_instance_valid(brain):
		brain.free()
	brain = Brain.new()
	brain.mode = "play"
	brain.device = device
	brain.decision_interval = 0
	brain.observations = observations
	brain.actions = actions
	add_child(brain)
	check_equal(network.load_model("res://%s.kpmodel" % file), OK)
	brain.model = network.model
	for index in count:
		brain.add_child(Puppet.new())
	return brain.get_children()


func shares_of(choices: Array, count: int) -> PackedFloat32Array:
	return range(count).map(func(choice): return choices.count(choice) / float(choices.size()))


func choices_of(puppets: Array, action: String) -> Array:
	return puppets.map(func(puppet): return puppet.get_action(action))


func that_each_layout_is_played_as_onnx_runtime_plays_it():
	var layouts: Dictionary = JSON.parse_string(FileAccess.get_file_as_string("res://layouts.json"))
	for file in layouts:
		print("LAYOUT ", file)
		var layout: Dictionary = layouts[file]
		var puppets := play(file, layout.observations, layout.actions, layout.agents.size())
		# The second episode is like the first only if memory is cleared between them.
		for decision in [0, 1, 2, 0, 1]:
			for index in puppets.size():
				if decision == 0:
					puppets[index].end_episode()
				puppets[index].seen = PackedFloat32Array(layout.agents[index][decision].seen)
				puppets[index].allowed = layout.agents[index][decision].mask
			check(brain.decide(), brain.get_last_error())
			for index in puppets.size():
				check_decision(puppets[index], layout.agents[index][decision], layout.draws)


func check_decision(puppet: Puppet, wanted: Dictionary, draws: bool):
	if not draws:
		check_close(puppet.row, wanted.actions, 1e-3)
	for action in wanted.probabilities:
		check_close(puppet.get_action_probabilities(action), wanted.probabilities[action], 1e-3)
		check(wanted.probabilities[action][puppet.get_action(action)] > 0.0, "it is allowed")


# Each bound is over four standard errors, and the draws follow from the brain's seed.
func that_a_sampled_policy_draws_for_each_agent_and_decision():
	var puppets := play("sampled", ["odds[3]"], ["move[3]", "go: 3 choices"], CROWD)
	for puppet in puppets:
		puppet.seen = PackedFloat32Array([0.1, 0.3, 0.6])
	brain.decide()
	var first := choices_of(puppets, "go")
	check_close(shares_of(first, 3), [0.1, 0.3, 0.6], 0.09)
	var squares := Vector3.ZERO
	for puppet in puppets:
		var noise := Vector3(puppet.row[0] - 0.1, puppet.row[1] - 0.3, puppet.row[2] - 0.6) / 0.1
		squares += Vector3(noise.x * noise.x, noise.x * noise.y, noise.z) / CROWD
		puppet.allowed = {"go": [true, true, false]}
	check_close([squares.x, squares.y, squares.z], [1, 0, 0], 0.25)
	var moved: float = puppets[0].row[0]
	brain.decide()
	check_close(shares_of(choices_of(puppets, "go"), 3), [0.25, 0.75, 0], 0.09)
	check(2 not in choices_of(puppets, "go") and puppets[0].row[0] != moved, "it draws afresh")


func that_temperature_loosens_a_network_of_our_own():
	var puppets := play("own", ["scores[3]"], ["go: 3 choices"], CROWD)
	for puppet in puppets:
		puppet.seen = PackedFloat32Array([0, log(4.0), log(49.0)])
	brain.decide()
	check_equal(choices_of(puppets, "go").count(2), CROWD)
	brain.temperature = 2.0
	brain.decide()
	check_close(puppets[0].get_action_probabilities("go"), [0.1, 0.2, 0.7])
	check_close(shares_of(choices_of(puppets, "go"), 3), [0.1, 0.2, 0.7], 0.09)


func that_a_bad_observation_spares_the_others():
	var puppets := play("own", ["scores[3]"], ["move[3]"], 2)
	puppets[0].seen = PackedFloat32Array([NAN, 1, 1])
	puppets[1].seen = PackedFloat32Array([0.5, -3, 0])
	brain.decide()
	check_logged(brain, "(?i)nan")
	check_close(puppets[0].row + puppets[1].row, [0, 0, 0, 0.5, -1, 0])


func that_a_network_runs_draws_and_shared_inputs():
	network.load_model("res://sampled.kpmodel")
	var rows := PackedVector3Array()
	rows.resize(CROWD)
	rows.fill(Vector3(0.1, 0.3, 0.6))
	var drawn := Array(network.run({"obs_0": rows}).discrete_actions)
	# These draws have no seed, so each bound is seven standard errors.
	check_close(shares_of(drawn, 3), [0.1, 0.3, 0.6], 0.14)
	check(Array(network.run({"obs_0": rows}).discrete_actions) != drawn, "it draws afresh")
	network.load_model("res://gain.kpmodel")
	check_close(network.run({"x": [[1, 2], [3, 4]], "gain": 2}).y, [2, 4, 6, 8])
	check_equal(network.run({"x": [[1, 2], [3, 4]], "gain": [2, 3]}), {})
	check_logged(network, "gain")


func once_other_declarations_are_explained():
	var seen := ["view[3, 4, 5]", "speed[2]"]
	var done := ["go: 3 choices", "steer", "aim: 2 choices"]
	for item in [
		[["view[3, 4, 5]"], done, r"takes obs_0\[3, 4, 5\], obs_1\[2\], but"],
		[["obs_1[3]", "obs_0[59]"], done, "under the names of its inputs"],
		[["view[3, 5, 4]", "speed[2]"], done, "channels, height and width"],
		[seen, ["go: 4 choices", "steer"], '"action_masks" has 5 choices'],
		[seen, ["go: 2 choices", "steer", "aim: 3 choices"], r"choices of \[3, 2\]"],
	]:
		play("unity", item[0], item[1])
		check_equal(brain.decide(), false)
		check_logged(brain, item[2])
