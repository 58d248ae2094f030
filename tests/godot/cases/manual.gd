extends "case.gd"
## The scripts of the manual, which test_demo.py writes into res://manual/.

# Half a minute of the tutorial's 100 agents fills this many rollouts.
const MOST_UPDATES := 22


func test_the_first_samples():
	var shader: Node = load("res://manual/shader.gd").new()
	add_child(shader)
	await shader.run()
	var readme: Node = load("res://manual/readme.gd").new()
	add_child(readme)
	check(await readme.get_child(0).finished, "it trains")
	var guard: Node = load("res://manual/guard.gd").new()
	var model := Model.new()
	model.name = "KomputeLogisticRegression"
	guard.add_child(model)
	add_child(guard)
	check(await model.finished, "it trains")
	await frames(1)


func test_the_text_samples():
	var samples: Node = load("res://manual/text.gd").new()
	add_child(samples)
	for index in 3:
		await samples.call("sample_%d" % index)
	for node in samples.get_children():
		check_equal(node.get_last_error(), "")
	var topics: Node = load("res://manual/topics.gd").new()
	add_child(topics)
	while topics.topic_vectors.is_empty():
		await frames(1)
	check_equal(await topics.closest_topic("Is there an inn nearby?"), topics.TOPICS[1])


func test_the_vision_sample():
	var sample: Node = load("res://manual/vision.gd").new()
	var camera := SubViewport.new()
	var sky := ColorRect.new()
	camera.name = "SecurityCamera"
	camera.size = Vector2i(8, 8)
	camera.render_target_update_mode = SubViewport.UPDATE_ALWAYS
	sky.color = Color.BLUE
	sky.size = camera.size
	camera.add_child(sky)
	sample.add_child(camera)
	add_child(sample)
	await frames(2)
	await sample.run()
	check_equal(sample.get_child(1).get_last_error(), "")


func test_the_boss():
	var boss := _new_boss()
	# At first the player does only one thing, with one weapon.
	for turn in 80:
		var distance := 30.0 + (turn * 37) % 400
		var weapon := "bow" if turn > 15 and turn % 3 == 0 else "sword"
		boss.begin_attack(distance, weapon)
		boss.end_attack("block" if turn <= 10 else _habit(distance, weapon))
		if turn % 10 == 9:
			check(await boss.get_child(0).network.finished, "it trains")
	for again in 2:
		check_equal(boss.begin_attack(50, "sword"), "block")
		check_equal(boss.begin_attack(400, "sword"), "left")
		check_equal(boss.begin_attack(300, "bow"), "right")
		await frames(1)
		boss.free()
		boss = _new_boss()
		check(await boss.get_child(0).network.finished, "it learns from the saved moves")


func _habit(distance: float, weapon: String) -> String:
	return "right" if weapon == "bow" else "block" if distance < 200 else "left"


func _new_boss() -> Node:
	var boss: Node = load("res://manual/boss.gd").new()
	var habits: Node = load("res://manual/habits.gd").new()
	habits.name = "Habits"
	boss.add_child(habits)
	add_child(boss)
	return boss


func test_the_network_examples():
	for script in ["example", "moves"]:
		var example: Node = load("res://manual/%s.gd" % script).new()
		add_child(example)
		check(await example.network.finished, "it trains")
		await frames(1)


func test_the_tutorial():
	seed(1)
	var main: GDScript = load("res://manual/main.gd")
	var game: Node2D = main.new()
	add_child(game)
	var updates := 0
	while game.brain.get_mean_reward() < 1.5 and updates < MOST_UPDATES:
		updates = (await game.brain.progress)[0]
	check(game.brain.get_mean_reward() >= 1.5, game.brain.get_mean_reward())
	await frames(1)
	game.free()

	game = main.new()
	game.brain.mode = "play"
	add_child(game)
	while game.brain.get_decision_count() == 0:
		await frames(1)
	await frames(240)
	check(
		game.brain.get_mean_reward() > 1.2,
		"the next start has it: %s" % game.brain.get_mean_reward()
	)
