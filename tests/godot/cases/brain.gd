extends "network_case.gd"
## KomputeBrain and KomputeAgent.

const Agent := preload("res://addons/kompute/nodes/agent.gd")
const Brain := preload("res://addons/kompute/nodes/brain.gd")

var brain: Brain
var failures := []


## Sees what it is told to, and runs `rule` after each action.
class Puppet:
	extends Agent
	var seen: Variant = PackedFloat32Array([0, 0, 0])
	var shown: Variant
	var rule := func(_puppet): pass
	var acted := 0
	var row := PackedFloat32Array()

	func _observe() -> Variant:
		return seen

	func _act(new_row: PackedFloat32Array) -> void:
		row = new_row
		acted += 1
		rule.call(self)

	func _demonstrate() -> Variant:
		return shown


func test_learning(chosen, pattern):
	device = chosen
	await run_all(pattern)
	# The game quits while a brain learns.
	renew()
	brain.decision_interval = 1
	crowd(8)
	while not brain.is_training():
		await frames(1)


func renew():
	if is_instance_valid(brain):
		brain.free()
	seed(1)
	failures = []
	brain = Brain.new()
	brain.name = "Brain"
	brain.observations = ["cue", "place[2]"]
	brain.actions = ["move[2]", "door: 3 choices"]
	brain.hidden_layers = [16]
	brain.rollout = 256
	brain.batch_size = 128
	brain.epochs = 4
	brain.learning_rate = 0.01
	brain.decision_interval = 0
	brain.gpu_budget_ms = 100.0
	brain.device = device
	var record := failures
	brain.failed.connect(func(message): record.append(message))
	add_child(brain)


func crowd(count: int, rule := func(_puppet): pass) -> Array:
	var puppets := []
	for index in count:
		puppets.append(Puppet.new())
		puppets[-1].name = "Puppet%d" % brain.get_child_count()
		puppets[-1].rule = rule
		brain.add_child(puppets[-1])
	return puppets


## The cue is 0, 100 or 200, and names the door that pays.
func open_the_door(puppet: Puppet):
	puppet.add_reward(float(puppet.get_action("door") * 100 == puppet.seen[0]))
	puppet.end_episode()
	puppet.seen = PackedFloat32Array([randi() % 3 * 100, randf(), 0])


func doors_for_each_cue(puppet: Puppet) -> Array:
	puppet.rule = func(_puppet): pass
	var doors := []
	for cue in [0, 100, 200]:
		puppet.seen = {"place": Vector2(0.5, 0), "cue": cue}
		brain.decide()
		doors.append(puppet.get_action("door"))
	return doors


func update(count := 1):
	var updates := []
	var note := func(iteration, _loss): updates.append(iteration)
	brain.progress.connect(note)
	while updates.size() < count:
		for turn in 10:
			brain.decide()
		# Deciding on and on would starve the update of a software device.
		var before := updates.size()
		for frame in 20:
			if updates.size() == before:
				await frames(1)
	brain.progress.disconnect(note)


func ticks(count: int):
	for tick in count:
		await get_tree().physics_frame


func check_failures(patterns: Array):
	await frames(1)
	check_equal(failures.size(), patterns.size())
	for index in mini(failures.size(), patterns.size()):
		print("EXPECTED ", failures[index])
		var found := RegEx.create_from_string(patterns[index]).search(failures[index])
		check(found != null, "'%s' does not match '%s'" % [failures[index], patterns[index]])
	failures.clear()


func learns_all_three_choices_and_keeps_them_by_name():
	var puppets := crowd(32, open_the_door)
	# One stray observation and one stray reward must not keep it from learning.
	puppets[1].seen = PackedFloat32Array([999999, 0, 0])
	brain.decide()
	puppets[2].add_reward(-999999)
	while brain.get_mean_reward() < 0.9:
		await update()
	check(brain.get_device_used().begins_with(device), brain.get_device_used())
	check(Performance.get_custom_monitor("Kompute Brain/Steps a second") > 0.0, "it is monitored")
	brain.mode = "play"
	check_equal(await brain.finished, false)
	check_equal(doors_for_each_cue(puppets[0]), [0, 1, 2])
	var move: PackedFloat32Array = puppets[0].get_action("move")
	check_equal(brain.model.save_file("user://doors.kpmodel"), OK)
	await frames(1)

	for is_declared in [true, false]:
		renew()
		brain.mode = "play"
		brain.observations = ["place[2]", "cue"] if is_declared else []
		brain.actions = ["door: 3 choices", "move[2]"] if is_declared else []
		check_equal(brain.load_model("user://doors.kpmodel"), OK)
		var puppet: Puppet = crowd(1)[0]
		check_equal(doors_for_each_cue(puppet), [0, 1, 2])
		check_close(puppet.get_action("move"), move)
		check_equal(puppet.row[0 if is_declared else 2], 2.0)
	check(Performance.get_custom_monitor_names().is_empty(), "monitors go with their node")
	brain.actions = ["door: 2 choices", "move[2]"]
	check(not brain.decide(), "other actions are refused")
	await check_failures(["door: 2 choices.*trained with.*door: 3 choices"])


func learns_from_the_player_and_goes_on_from_there():
	brain.mode = "imitate"
	var player: Puppet = crowd(1)[0]
	player.is_demonstrator = true
	var ghost: Puppet = crowd(1)[0]
	for turn in 90:
		player.seen = [turn % 3 * 100, Vector2(0.5, 0)]
		player.shown = {"door": 2 - turn % 3, "move": Vector2(0.5, -0.5)}
		brain.decide()
	player.shown = null
	while doors_for_each_cue(ghost) != [2, 1, 0] or absf(ghost.get_action("move")[0] - 0.5) > 0.1:
		await brain.progress
	check_equal(player.acted, 0)
	brain.mode = "reinforce"
	await update_with(crowd(32))
	check(brain.is_training() and failures.is_empty(), failures)


func update_with(puppets: Array):
	await update()
	check(puppets.all(func(puppet): return puppet.acted > 0), "every agent acts")


func that_decisions_follow_the_physics_ticks():
	brain.decision_interval = 3
	for threaded in [true, false]:
		brain.threaded = threaded
		var times := []
		var puppet: Puppet = crowd(1, func(_puppet): times.append(Engine.get_physics_frames()))[0]
		while times.size() < 4:
			await ticks(1)
		check(times[3] - times[0] == 9, times)
		puppet.process_mode = PROCESS_MODE_DISABLED
		check_equal(brain.get_agent_count(), 0)
		puppet.process_mode = PROCESS_MODE_INHERIT
		check_equal(brain.get_agent_count(), 1)
		puppet.free()


func that_a_bad_agent_is_reported_once_and_the_rest_learn():
	crowd(32, open_the_door)
	var odd := crowd(6)
	odd[0].seen = PackedFloat32Array([1, 2])
	odd[1].seen = PackedFloat32Array([1, NAN, 3])
	odd[2].rule = func(puppet): puppet.add_reward(INF)
	odd[3].seen = {"cue": 1, "plaice": Vector2.ONE}
	odd[4].seen = null
	odd[5].seen = {"cue": "up", "place": Vector2.ONE}
	while brain.get_mean_reward() < 0.8:
		await update()
	check_equal(odd[1].row, PackedFloat32Array([0, 0, 0]))
	await check_failures(
		[
			"^KomputeBrain /root/Case/Brain: Agent /root/Case/Brain/Puppet32: .* 2 values, and 3",
			"Puppet35: .*plaice",
			"Puppet36: .*null",
			'Puppet37: its observation "cue" holds "up"',
			"Puppet33: .*nan at index 1",
			"Puppet34: its reward is inf",
		]
	)


func that_agents_come_and_go_and_keep_their_own_actions():
	brain.model = load_policy()
	brain.observations = ["obs[5]"]
	brain.mode = "play"
	brain.decision_interval = 1
	var rule := func(puppet: Puppet):
		check_close(puppet.get_action("move"), puppet.seen.slice(0, 2))
		var other := brain.get_children().pick_random() as Puppet
		if other != puppet and randf() < 0.2:
			other.free()
		elif randf() < 0.1:
			puppet.queue_free()
	for tick in 40:
		for puppet in crowd(3, rule):
			puppet.seen = PackedFloat32Array([randf(), randf(), 0, 0, 0])
		await ticks(1)
		for puppet in brain.get_children():
			check_close(
				puppet.get_action("move"), puppet.row.slice(0, 2) if puppet.acted else [0, 0]
			)
		while brain.get_decision_count() == 0:
			await ticks(1)
	check_equal(brain.get_agent_count(), brain.get_child_count())
	check(brain.get_decision_count() > 100 and failures.is_empty(), failures)


func that_churn_does_not_stop_learning():
	var rule := func(puppet: Puppet):
		puppet.add_reward(1.0)
		if randf() < 0.2:
			puppet.end_episode(randf() < 0.5)
			puppet.end_episode(true)
		if randf() < 0.2:
			brain.remove_child(puppet)
			brain.add_child(puppet)
		elif randf() < 0.1 and not puppet.is_queued_for_deletion():
			puppet.queue_free()
			crowd(1, puppet.rule)
	crowd(32, rule)
	await update(3)
	check(brain.is_training() and failures.is_empty(), failures)


func load_policy(path := "res://policy.onnx") -> Resource:
	var reader := new_network()
	reader.load_model(path)
	var found: Resource = reader.model
	reader.free()
	return found


func that_it_plays_a_godot_rl_agents_policy():
	brain.mode = "play"
	brain.observations = ["obs[5]"]
	var puppet: Puppet = crowd(1)[0]
	for path in ["res://policy.onnx", "res://renamed.onnx"]:
		check(await brain.load_model_async(path), path)
		for door in 3:
			puppet.seen = PackedFloat32Array([0.5, -7, 0, 0, 0])
			puppet.seen[2 + door] = 1.0
			brain.decide()
			check_equal(puppet.row, PackedFloat32Array([0.5, -1, door]))
	brain.actions = ["throttle", "gear: 3 choices"]
	puppet.seen = PackedFloat32Array([0.25, 9, 0, 1, 0])
	brain.decide()
	check_equal([puppet.get_action("throttle"), puppet.get_action("gear")], [0.25, 1])
	brain.mode = "reinforce"
	brain.decide()
	await brain.finished
	check(brain.decide(), "it goes on playing")
	await check_failures(["can only play"])
	brain.mode = "play"
	brain.actions = ["jump: 2 choices"]
	brain.decide()
	await check_failures(["5 outputs.*take 2"])


func that_a_bad_set_up_is_reported_once():
	crowd(1)
	brain.decision_interval = 1
	for item in [
		["actions", ["jump: many"], "not understood"],
		["actions", ["a", "a[2]"], 'named "a"'],
		["actions", [], "Declare"],
		["observations", ["rays[0]"], "not understood"],
		["mode", "dream", "dream"],
		["device", "tpu", "tpu"],
		["rollout", 1, "rollout"],
	]:
		var usual = brain.get(item[0])
		brain.set(item[0], item[1])
		await brain.failed
		await ticks(4)
		await check_failures([item[2]])
		brain.set(item[0], usual)
	await ticks(3)
	check(brain.is_training(), "it learns once that is mended")
	check_equal(brain.get_child(0).get_action("fly"), 0)
	await check_failures(['no action "fly".*door'])
