extends "case.gd"
## The arena demo. Run it with `--fixed-fps 60`.

# The robots fill a rollout every 128 ticks, so in two minutes they have at most this many updates.
const MOST_UPDATES := 56


func test_learning():
	seed(1)
	var demo: Control = load("res://godot_demo/arena/arena.tscn").instantiate()
	var brain := demo.get_node("Brain")
	get_tree().root.add_child(demo)
	check(await brain.prepare_async(), "its brain opens")
	await brain.progress
	var untrained: float = demo.rates().x / demo.rates().y
	var updates := 1
	while brain.get_mean_reward() < 2.0 and updates < MOST_UPDATES:
		updates = (await brain.progress)[0]
	var rates: Vector2 = demo.rates()
	print("After %d updates: %s meals and collisions a minute" % [updates, rates])
	check(untrained < 3.0 and rates.x > 6.0 * rates.y, "meals for a collision were %s" % untrained)
	check(brain.get_mean_reward() >= 2.0, brain.get_mean_reward())

	# One near the middle, since the panels at the sides would take the click.
	var others: Array = demo.foragers.filter(func(own): return not own.rays.debug_draw)
	others.sort_custom(func(a, b): return a.body.position.length() < b.body.position.length())
	var wanted: Node = others[0]
	var click := InputEventMouseButton.new()
	click.button_index = MOUSE_BUTTON_LEFT
	click.pressed = true
	click.position = demo.get_node("%Camera").unproject_position(wanted.body.position)
	get_viewport().push_input(click, true)
	await frames(2)
	check_equal(demo.foragers.filter(func(own): return own.rays.debug_draw), [wanted])
	check("rays 9 rays" in demo.get_node("%View").accessibility_description, "the overlay shows it")
