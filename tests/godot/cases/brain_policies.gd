# gdlint: disable=max-public-methods
extends "brain.gd"
## Masks, turns, memory, images, sensors, self-play, and brains that grow.


class Masked:
	extends Puppet
	var allowed := {}

	func _mask() -> Dictionary:
		return allowed


class Hasty:
	extends Puppet
	var is_late := false

	func _observe() -> Variant:
		if is_late:
			end_episode(true)
			is_late = false
		return seen


class Gauge:
	extends Node
	var values := PackedFloat32Array([0, 0])
	var problem := ""
	var calls := []

	func prepare_to_sense() -> void:
		calls.append("prepare")

	func get_observation_shape() -> PackedInt32Array:
		return [values.size()]

	func sense() -> PackedFloat32Array:
		calls.append("sense")
		return values

	func get_problem() -> String:
		return problem


## With Python: bakes what a game with these brains would be exported with.
func test_baking():
	for pattern in ["memory", "grown", "before"]:
		renew()
		brain.device = "auto"
		if pattern == "memory":
			brain.memory = 16
			brain.rollout = 512
		elif pattern == "grown":
			declare_more()
		var scene := PackedScene.new()
		scene.pack(brain)
		ResourceSaver.save(scene, "res://%s.tscn" % pattern)
	check_equal(
		load("res://addons/kompute/editor/baker.gd").new().bake_project(), PackedStringArray()
	)


## With neither Python nor a RenderingDevice, after the cases that save these files.
func test_in_script():
	device = "auto"
	renew()
	brain.mode = "play"
	declare_more()
	check_equal(brain.load_model("user://before.kpmodel"), OK)
	var puppets := masked(12)
	for puppet in puppets:
		puppet.seen = [5000, 0.5, 0, range(32), 200, 1]
	puppets[0].allowed = {"door": [true, false, false, false]}
	brain.decide()
	check_equal([puppets[0].row[0], puppets[1].row[0]], [0.0, 2.0])
	brain.temperature = 1.0
	brain.decide()
	check(puppets.any(func(own): return own.row[1] != puppets[0].row[1]), "each draws for itself")
	renew()
	brain.mode = "play"
	brain.memory = 16
	check_equal(brain.load_model("user://memory.kpmodel"), OK)
	var puppet: Puppet = crowd(1)[0]
	for cue in 2:
		for seen in [[2 * cue - 1, 0, 0], [0, 1, 0], [0, 2, 0], [0, 3, 0]]:
			puppet.seen = seen
			brain.decide()
		check_equal(puppet.get_action("door"), cue)
		puppet.end_episode()


func declare_more():
	brain.observations = ["health", "place[2]", "map[2, 4, 4]", "cue", "held: 3 choices"]
	brain.actions = ["door: 4 choices", "jump: 2 choices", "move[2]", "gas: 0 to 1"]
	brain.memory = 8


func masked(count: int, rule := func(_puppet): pass) -> Array:
	var puppets := []
	for index in count:
		puppets.append(Masked.new())
		puppets[-1].name = "Puppet%d" % brain.get_child_count()
		puppets[-1].rule = rule
		brain.add_child(puppets[-1])
	return puppets


func add_gauge(puppet: Puppet, called := "FuelGauge") -> Gauge:
	var gauge := Gauge.new()
	gauge.name = called
	puppet.add_child(gauge)
	return gauge


func decide_until(is_done: Callable, most := 3000):
	for turn in most:
		brain.decide()
		if is_done.call():
			return
	check(false, "it reached %f" % brain.get_mean_reward())


func learn_to(reward: float, most := 3000):
	var least := brain.get_decision_count() + 1000
	decide_until(
		func(): return brain.get_mean_reward() > reward and brain.get_decision_count() > least, most
	)


func that_masks_hold_in_every_mode_and_at_any_temperature():
	brain.actions = ["door: 3 choices", "throttle: 2 to 5", "key: 2 choices"]
	var puppets := masked(64)
	for index in 64:
		puppets[index].allowed = {"door": [index % 3 != 0, index % 3 != 1, index % 3 != 2]}
	for setting in [["reinforce", 0.0], ["play", 0.0], ["play", 1e9]]:
		brain.mode = setting[0]
		brain.temperature = setting[1]
		var seen := {}
		for turn in 6:
			brain.decide()
			for index in 64:
				check(puppets[index].get_action("door") != index % 3, "a forbidden choice")
				check(absf(puppets[index].get_action("throttle") - 3.5) <= 1.5, "out of range")
			seen[puppets[0].row] = true
		check_equal(seen.size() > 1, setting != ["play", 0.0])
		var shares: PackedFloat32Array = puppets[4].get_action_probabilities("door")
		check(shares[1] == 0.0 and is_equal_approx(shares[0] + shares[2], 1.0), shares)
		check_equal(puppets[4].get_action_probabilities("key").size(), 2)
		check_equal(puppets[4].get_action_probabilities("throttle").size(), 0)


func that_masks_work_as_the_manual_shows():
	brain.observations = ["board[3, 3]"]
	brain.actions = ["cell: 9 choices"]
	var player: Node = load("res://player.gd").new()
	brain.add_child(player)
	for turn in 9:
		brain.decide([player])
	check_equal(player.cells.count(1), 9)


func that_a_bad_mask_or_choice_is_reported_once_and_the_rest_go_on():
	brain.observations = ["held: 3 choices", "place[2]"]
	var puppets := masked(6)
	puppets[0].allowed = {"door": [false, false, false]}
	puppets[1].allowed = {"door": [true, true]}
	puppets[2].allowed = {"move": [true, true]}
	puppets[3].allowed = {&"door": PackedByteArray([0, 0, 1])}
	puppets[3].seen = [3, 0, 0]
	puppets[4].seen = [0.5, 0, 0]
	for turn in 3:
		check(brain.decide(), "the others go on")
	check_equal(puppets.map(func(puppet): return puppet.acted), [0, 0, 0, 3, 3, 3])
	check_equal(puppets[3].row, PackedFloat32Array([0, 0, 2]))
	await check_failures(
		[
			'Brain/Puppet0: its mask "door" allows no choice',
			'Puppet1: its mask "door" has 2 values, and 3',
			'Puppet2: its mask names "move"',
			"Puppet3: its observation has 3 at index 0, and a whole number from 0 to 2",
			"Puppet4: its observation has 0.5 at index 0",
		]
	)


func that_declarations_are_read_as_people_type_them():
	var field: GDScript = load("res://addons/kompute/host/brain/field.gd")
	var actions := {
		" gas : 0 to 1 ": "gas: 0 to 1",
		"aim[2]:−.5 TO 1e1": "aim[2]: -0.5 to 10",
		"wait: 1 choice": "wait: 1 choices",
	}
	for text in actions:
		check_equal(field.parse(text, true).spelt(), actions[text])
	for text in ["view[3,64,64]", "view [ 3 x 64 × 64 ]"]:
		check_equal(field.parse(text, false).spelt(), "view[3, 64, 64]")
	check(field.parse("view[64, 64, 3]", false).has_channels_last, "three channels")
	for text in ["a: 1 to 0", "a: 0,5 to 1", "a[2, 2]", "a[2]: 3 choices", "a: 0 to 1e99"]:
		check(field.parse(text, true) == null, text)
	for text in ["a: 0 to 1", "a[1, 2, 3, 4]", "a[0, 3]", "a[9999, 9999]"]:
		check(field.parse(text, false) == null, text)


func that_declared_layers_are_each_brains_own():
	var brains := [Brain.new(), Brain.new()]
	brains[0].hidden_layers.append(8)
	check_equal(brains.map(func(own): return Array(own.hidden_layers)), [[64, 64, 8], [64, 64]])
	for own in brains:
		own.free()


func that_only_the_chosen_agents_decide_and_the_others_keep_their_rewards():
	brain.rollout = 64
	var puppets := crowd(3)
	for index in 3:
		puppets[index].seen = [index, 0, 0]
	brain.decide([puppets[0]])
	var action: PackedFloat32Array = puppets[0].get_action("move")
	puppets[0].add_reward(2.0)
	brain.decide([puppets[2], puppets[1], puppets[2]])
	puppets[0].add_reward(3.0)
	check_equal(puppets.map(func(puppet): return puppet.acted), [1, 1, 1])
	check_equal(puppets[0].get_action("move"), action)
	for puppet in puppets:
		check_equal(puppet.get_action("move"), puppet.row.slice(0, 2))
		check_equal(puppet.get_observation("cue")[0], float(puppet.seen[0]))
	brain.decide([puppets[0]])
	var rewards: PackedFloat32Array = brain._host().learning.experience._rewards
	check_equal(rewards, PackedFloat32Array([5, 0, 0, 0]))
	check(not brain.decide([self]), "a stranger")
	await check_failures(["not one of its agents"])
	brain.mode = "imitate"
	puppets[1].is_demonstrator = true
	check(brain.decide(Array(masked(1), TYPE_OBJECT, &"Node", Masked)), "any typed array will do")


func that_only_a_decision_changes_the_latest_action():
	var puppets := crowd(3)
	puppets[0].rule = func(puppet):
		puppet.process_mode = PROCESS_MODE_DISABLED
		check_equal(puppet.get_action("move"), puppet.row.slice(0, 2))
	for turn in 6:
		brain.decide([puppets[2]] if turn == 2 else [])
		if turn % 3 == 1:
			puppets[0].process_mode = PROCESS_MODE_INHERIT
		for puppet in puppets:
			check_equal(puppet.get_action("move"), puppet.row.slice(0, 2))
	brain.actions = ["jump", "door: 3 choices", "move[2]"]
	check_equal(puppets[1].get_action("move"), puppets[1].row.slice(0, 2))
	check_equal(puppets[1].get_action("jump"), 0.0)


func that_only_one_episode_ends_at_a_time_limit_in_observe():
	var hasty := Hasty.new()
	brain.add_child(hasty)
	brain.decide()
	hasty.add_reward(3.0)
	hasty.is_late = true
	brain.decide()
	check_equal([brain.get_mean_reward(), hasty.acted], [3.0, 2])


func that_declared_images_may_be_given_as_images():
	brain.observations = ["view[3, 1, 2]", "map[1, 2]"]
	brain.mode = "play"
	var image := Image.create_from_data(
		2, 1, false, Image.FORMAT_RGBA8, [255, 0, 0, 9, 0, 51, 0, 9]
	)
	var map := Image.create_from_data(2, 1, false, Image.FORMAT_L8, [0, 255])
	var puppets := crowd(2)
	puppets[0].seen = {"view": image, "map": map}
	puppets[1].seen = {"view": image, "map": Image.create_empty(1, 2, false, Image.FORMAT_L8)}
	brain.decide()
	check_close(puppets[0].get_observation("view"), [1, 0, 0, 0.2, 0, 0])
	check_close(puppets[0].get_observation("map"), [0, 1])
	check_equal(image.get_format(), Image.FORMAT_RGBA8)
	await check_failures(['Puppet1: its observation "map" is an Image.*declared as .2, 1.'])


func that_declared_names_can_be_added_before_a_body():
	brain.mode = "play"
	brain.model = Layers.new()
	brain.model.input_shape = [3]
	brain.model.add_layer("linear", {"units": 8}).add_layer("relu")
	var puppet: Puppet = crowd(1)[0]
	puppet.seen = [1, 2, 3]
	brain.decide()
	var before := puppet.row
	check_equal(brain.save_model("user://narrow.kpmodel"), OK)
	brain.observations = ["place[2]", "held: 3 choices", "cue"]
	check_equal(brain.load_model("user://narrow.kpmodel"), OK)
	puppet.seen = [2, 3, 2, 1]
	brain.decide()
	check_equal(puppet.acted, 2)
	check_close(puppet.row, before)


func that_sensors_may_come_late_and_in_any_order():
	brain.mode = "play"
	var puppets := crowd(2)
	brain.decide()
	var calls := []
	for puppet in puppets:
		add_gauge(puppet).calls = calls
	brain.decide()
	check_equal(calls, ["prepare", "prepare", "sense", "sense"])
	for puppet in puppets:
		add_gauge(puppet, "Oil")
	brain.decide()
	check_equal(brain.save_model("user://oiled.kpmodel"), OK)
	renew()
	check_equal(brain.load_model("user://oiled.kpmodel"), OK)
	var puppet: Puppet = crowd(1)[0]
	add_gauge(puppet, "Oil").values = [5, 6]
	add_gauge(puppet)
	brain.decide()
	check_equal(puppet.get_observation("oil"), PackedFloat32Array([5, 6]))
	await check_failures([])


func that_sensors_declare_themselves_and_a_bad_one_is_reported_once():
	var puppets := crowd(5)
	var gauges := puppets.map(add_gauge)
	gauges[0].values = [1, 2, 3]
	gauges[4].values = [7, 8]
	brain.decide()
	gauges[1].problem = "it is dark"
	gauges[2].free()
	brain.decide()
	brain.decide()
	check_equal(puppets[4].get_observation("fuel_gauge"), PackedFloat32Array([7, 8]))
	await check_failures(
		[
			'Puppet0: its observation from the sensor "fuel_gauge" has 3 values, and "fuel_gauge.2."',
			"Puppet1: .* it is dark",
			"Puppet2: .* is missing",
		]
	)
	# A game loads its model before it has any agents.
	check_equal(brain.save_model("user://gauged.kpmodel"), OK)
	renew()
	check_equal(brain.load_model("user://gauged.kpmodel"), OK)
	var puppet: Puppet = crowd(1)[0]
	puppet.sensors = [add_gauge(puppet)]
	check(brain.decide(), "the sensor is known")
	await check_failures([])


func learns_and_keeps_it_when_the_game_gains_names():
	var puppets := crowd(32, open_the_door)
	learn_to(0.9)
	brain.mode = "play"
	check_equal(doors_for_each_cue(puppets[0]), [0, 1, 2])
	var before: PackedFloat32Array = puppets[0].row
	check_equal(brain.save_model("user://before.kpmodel"), OK)
	renew()
	brain.mode = "play"
	declare_more()
	check_equal(brain.load_model("user://before.kpmodel"), OK)
	var puppet: Puppet = crowd(1)[0]
	puppet.seen = [5000, 0.5, 0, range(32), 200, 1]
	brain.decide()
	check_close(puppet.row, [2, 0, before[0], before[1], 0.5])
	check_equal(puppet.get_action_probabilities("jump"), PackedFloat32Array([0.5, 0.5]))
	check_equal(brain.save_model("user://after.kpmodel"), OK)
	# A software driver takes over a minute for the rest.
	if device == "renderer":
		return
	brain.mode = "reinforce"
	puppet.free()
	for own in crowd(32, open_the_door_by_health):
		own.seen = [5000, 0.5, 0, range(32), 0, 1]
	learn_to(0.9)
	brain.observations = ["health"]
	check(not brain.decide(), "names cannot be removed")
	await check_failures(["trained with.*held: 3 choices.*not changed or removed"])


## The new door pays when health is low.
func open_the_door_by_health(puppet: Puppet):
	var right: int = 3 if puppet.seen[0] < 5000 else puppet.seen[4] / 100
	puppet.add_reward(float(puppet.get_action("door") == right))
	puppet.end_episode()
	puppet.seen = [4990 + randi() % 4 * 10, randf(), 0, range(32), randi() % 3 * 100, 1]


func learns_a_cue_that_has_vanished_with_memory():
	brain.memory = 16
	brain.rollout = 512
	var cues := {}
	var rule := func(puppet):
		var step: int = puppet.seen[1] + 1
		if step == 4:
			puppet.add_reward(float(puppet.get_action("door") == cues.get(puppet)))
			puppet.end_episode()
			cues[puppet] = randi() % 2
		puppet.seen = [2 * cues[puppet] - 1, 0, 0] if step == 4 else [0, step, 0]
	var puppets := crowd(8, rule)
	learn_to(0.9)
	brain.mode = "play"
	puppets[0].rule = func(_puppet): pass
	var shares := []
	for ends in [true, false, true]:
		if ends:
			puppets[0].end_episode(true)
		puppets[0].seen = [1, 0, 0]
		brain.decide([puppets[0]])
		shares.append(puppets[0].get_action_probabilities("door"))
	check(shares[0] == shares[2] and shares[0] != shares[1], shares)
	check_equal(brain.save_model("user://memory.kpmodel"), OK)


func learns_from_a_grid_in_any_units_through_a_body():
	brain.observations = ["map[1, 3, 3]"]
	brain.model = Layers.new()
	brain.model.input_shape = [1, 3, 3]
	brain.model.add_layer("conv2d", {"channels": 8}).add_layer("relu")
	var rule := func(puppet):
		puppet.add_reward(float(puppet.get_action("door") == puppet.seen.find(-4000) % 3))
		puppet.end_episode(true)
		puppet.seen = [-5000, -5000, -5000, -5000, -5000, -5000, -5000, -5000, -4000]
		puppet.seen.shuffle()
	for puppet in crowd(32, rule):
		puppet.seen = range(9)
	brain.discount = 0.0
	learn_to(0.9)
	check_equal(brain.save_model("user://body.kpmodel"), OK)


func learns_to_imitate_from_an_image_with_memory():
	brain.observations = ["cue", "map[2, 2]"]
	brain.actions = ["door: 3 choices"]
	brain.memory = 16
	brain.mode = "imitate"
	brain.examples = 1024
	brain.learning_rate = 0.003
	var puppets := crowd(2)
	puppets[0].is_demonstrator = true
	var right := []
	while right.size() < 3000 and right.slice(-30).count(true) < 30:
		var cue := randi() % 2
		var is_blocked := randi() % 2
		for step in 2:
			for puppet in puppets:
				puppet.seen = [2 * cue - 1, 0, 0, 0, 0] if step == 0 else [0, 0, is_blocked, 0, 0]
				puppet.shown = [2 if step and is_blocked else cue]
			brain.decide()
		right.append(puppets[1].get_action("door") == puppets[0].shown[0])
		for puppet in puppets:
			puppet.end_episode()
	check(right.size() < 3000, "it copies the player")


## The higher door wins.
func learns_against_its_past_versions():
	brain.self_play = true
	var puppets := crowd(64)
	var ended := []
	brain.episode_ended.connect(func(total): ended.append(total))
	for index in 32:
		puppets[2 * index + 1].team = 1
	check_equal(brain.get_rating(), 1200.0)
	var lower_doors := [0, 0]
	for turn in 120:
		brain.decide()
		for index in 64:
			var lead: int = puppets[index].row[2] - puppets[index ^ 1].row[2]
			puppets[index].add_reward(signi(lead))
			puppets[index].end_episode()
			lower_doors[index % 2] += int(puppets[index].row[2] < 2 and turn >= 60)
	check_equal(ended.size(), 120 * 32)
	check(brain.get_rating() > 1250.0, brain.get_rating())
	check(lower_doors[1] > 2 * lower_doors[0], lower_doors)
