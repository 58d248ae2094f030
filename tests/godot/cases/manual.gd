extends "case.gd"
## The scripts of the manual, which test_demo.py writes into res://manual/.

# Half a minute of the tutorial's 100 agents fills this many rollouts.
const MOST_UPDATES := 22


func test_the_first_samples():
	for script in ["readme", "shader"]:
		var sample: Node = load("res://manual/%s.gd" % script).new()
		add_child(sample)
		await sample.run()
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
