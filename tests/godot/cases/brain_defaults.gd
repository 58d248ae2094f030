extends "brain.gd"
## A KomputeBrain, used as games use it, answers in time and loses nothing that it could learn from.


## Is shown a new cue in every tick, and is paid for answering the one that is showing.
class Answerer:
	extends Agent
	var cue := 0.0
	var observed := 0
	var acted := 0

	func _observe() -> Variant:
		observed += 1
		return PackedFloat32Array([cue, 0, 0])

	func _act(_row: PackedFloat32Array) -> void:
		acted += 1

	func _physics_process(_delta):
		add_reward(float(get_action("door") == int(cue > 0)))
		end_episode()
		cue = randf_range(-1, 1)


func by_default_a_game_that_changes_in_every_tick_is_learned():
	brain.decision_interval = 1
	for index in 32:
		brain.add_child(Answerer.new())
	for count in 30:
		if brain.get_mean_reward() < 0.95:
			await brain.progress
	check(brain.get_mean_reward() >= 0.95, brain.get_mean_reward())
	var agent: Answerer = brain.get_child(0)
	check_equal(agent.observed, agent.acted)


func by_default_a_crowd_acts_on_what_it_sees_in_that_tick_unless_actions_are_delayed():
	brain.model = load_policy()
	brain.observations = ["obs[5]"]
	brain.mode = "play"
	brain.decision_interval = 1
	var puppets := crowd(601)
	for puppet in puppets:
		puppet.seen = PackedFloat32Array([0, 0, 0, 0, 0])
	var peeked := [0.0]
	puppets[0].rule = func(_puppet): peeked[0] = puppets[-1].get_action("move")[0]
	for delay in 2:
		brain.delay_actions = delay == 1
		var before := brain.get_decision_count()
		while brain.get_decision_count() < before + 3 * puppets.size():
			await ticks(1)
		for tick in 4:
			for index in puppets.size():
				puppets[index].seen = PackedFloat32Array([tick / 8.0, index / 1024.0, 0, 0, 0])
			await ticks(1)
			if tick > 0:
				check_close(peeked, [(tick - delay) / 8.0])
				for index in puppets.size():
					check_close(puppets[index].row.slice(0, 2), [peeked[0], index / 1024.0])


func by_default_a_large_crowd_learns():
	brain.rollout = 2400
	brain.batch_size = 600
	brain.decision_interval = 1
	var puppets := crowd(600, open_the_door)
	for count in 4:
		await brain.progress
	brain.mode = "play"
	brain.decision_interval = 0
	check_equal(doors_for_each_cue(puppets[-1]), [0, 1, 2])


func by_default_setting_a_property_to_its_value_changes_nothing():
	var puppets := crowd(16, open_the_door)
	for puppet in puppets:
		puppet.brain = brain
	await update()
	var ends := []
	brain.finished.connect(func(ok): ends.append(ok))
	var counts := []
	brain.progress.connect(func(count, _loss): counts.append(count))
	while counts.size() < 2 and ends.is_empty():
		brain.decide()
		var action = puppets[0].get_action("move")
		for node: Node in [brain, puppets[0]]:
			for property in node.get_script().get_script_property_list():
				if property.usage & PROPERTY_USAGE_EDITOR and property.name != "model":
					node.set(property.name, node.get(property.name))
		puppets[0].brain = brain
		check_equal(puppets[0].get_action("move"), action)
		await frames(1)
	check(ends.is_empty() and counts[0] > 1, [ends, counts])
	var declared := brain.actions
	declared.append("door")
	brain.actions = declared
	check(not brain.decide(), "an array that was changed in place is a change")
	await check_failures(["Two actions are named .door"])


func by_default_settings_apply_as_they_change_and_harmful_updates_are_dropped():
	var puppets := crowd(32, open_the_door)
	while brain.get_mean_reward() < 0.9:
		brain.learning_rate *= 0.99
		await update()
	brain.learning_rate = 3.0
	while failures.is_empty():
		brain.decide()
		await frames(1)
	await check_failures(["diverged.*Lower the learning rate"])
	check_equal(doors_for_each_cue(puppets[0]), [0, 1, 2])
	brain.learning_rate = 0.01
	await update()
	check(brain.is_training(), "it learns again")


func by_default_examples_outlast_a_change_of_sizes():
	brain.mode = "imitate"
	var player: Puppet = crowd(1)[0]
	player.is_demonstrator = true
	player.shown = [Vector2.ZERO, 2]
	brain.decide()
	player.shown = null
	brain.examples = 16
	var ghost: Puppet = crowd(1)[0]
	brain.decide()
	for count in 10:
		await brain.progress
	brain.decide()
	check_equal(ghost.get_action("door"), 2)


func by_default_a_disabled_agents_reward_and_end_count():
	var totals := []
	brain.episode_ended.connect(func(total): totals.append(total))
	var puppets := crowd(32)
	await _learn_doors(
		puppets,
		func(puppet: Puppet, reward: float):
			puppet.process_mode = PROCESS_MODE_DISABLED
			puppet.add_reward(reward)
			if randf() < 0.5:
				puppet.end_episode()
				check(totals.pop_back() >= reward, "the brain sees the episode")
	)


func by_default_the_last_reward_of_an_agent_that_leaves_counts():
	await _learn_doors(
		crowd(32),
		func(puppet: Puppet, reward: float):
			puppet.add_reward(reward)
			brain.remove_child(puppet)
			brain.add_child(puppet)
	)


# `pay` hands out each reward. After a decision with nobody in it, all are enabled again.
func _learn_doors(puppets: Array, pay: Callable):
	brain.discount = 0.5
	var updates := [0]
	brain.progress.connect(func(count, _loss): updates[0] = count)
	while updates[0] < 8:
		brain.decide()
		for puppet in puppets:
			pay.call(puppet, float(puppet.get_action("door") * 100 == puppet.seen[0]))
		if brain.get_agent_count() == 0:
			brain.decide()
		for puppet in puppets:
			puppet.process_mode = PROCESS_MODE_INHERIT
			puppet.seen = PackedFloat32Array([randi() % 3 * 100, randf(), 0])
		await frames(1)
	brain.mode = "play"
	check_equal(doors_for_each_cue(puppets[0]), [0, 1, 2])


func by_default_rotations_colours_and_transforms_are_observations():
	var spaces: Script = load("res://addons/kompute/host/brain/spaces.gd")
	var turn := Basis(Vector3(1, 2, 3), Vector3(4, 5, 6), Vector3(7, 8, 9))
	for item in [
		[Quaternion(1, 2, 3, 4), 4],
		[Color(1, 2, 3, 4), 4],
		[turn, 9],
		[Transform2D(Vector2(1, 2), Vector2(3, 4), Vector2(5, 6)), 6],
		[Transform3D(turn, Vector3(10, 11, 12)), 12],
		[[Color(1, 2, 3, 4), 5], 5],
	]:
		var space = spaces.new(["pose[%d]" % item[1]], ["move"], {}).observations
		for seen in [item[0], [item[0]], {"pose": item[0]}]:
			check_equal(space.row(seen).value, PackedFloat32Array(range(1, item[1] + 1)))
