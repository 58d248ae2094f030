extends "case.gd"
## The demos of KomputeBrain, each against random actions. Run them with `--fixed-fps 60`.

const SECOND := 60
# The crowd fills a rollout every 64 ticks, so in two minutes it has at most this many updates.
const MOST_UPDATES := 112

var demo: Control
var brain: Node


func test_the_crowd_learns():
	open("crowd")
	brain.decision_interval = 0
	for tick in 15 * SECOND:
		if tick % 4 == 0:
			for dart in demo.darts:
				dart._act([randf_range(-1, 1), randf_range(-1, 1)])
		await get_tree().physics_frame
	var by_chance: float = demo.arrival_share()
	brain.decision_interval = 4
	var updates := [0]
	brain.progress.connect(func(iteration, _loss): updates[0] = iteration)
	while demo.arrival_share() < 0.8 and updates[0] < MOST_UPDATES:
		await brain.progress
	print(
		"Arrivals: %.2f, and %.2f by chance. Updates: " % [demo.arrival_share(), by_chance], updates
	)
	check(by_chance < 0.1 and demo.arrival_share() >= 0.8, "it learns")
	var rewards: PackedVector2Array = demo.get_node("%Plot").get_points()
	check(rewards[-1].y > rewards[0].y + 1.0, "the plot shows it")
	demo.get_node("%Restart").pressed.emit()
	await brain.progress
	check_equal(updates, [1])


func test_the_ghost_learns():
	open("ghost")
	var player := demo.get_node("%Player")
	var ghost := demo.get_node("%Ghost")
	check(await brain.prepare_async(), "Python is ready")
	var updates := [0]
	brain.progress.connect(func(iteration, _loss): updates[0] = iteration)
	for tick in 60 * SECOND:
		if tick % 3 == 0:
			drive(player)
		await get_tree().physics_frame
	var players_pace: float = player.travelled / 60.0
	for action in ["ui_left", "ui_right", "ui_up", "ui_down"]:
		Input.action_release(action)
	# The game ran faster than real time, in which a minute gives several times as many passes.
	# Which rows a pass gets depends on the threads, and now and then its ghost leaves the road.
	var ghosts_pace := 0.0
	for attempt in 4:
		demo.get_node("%Learn").button_pressed = true
		var enough := maxi(100, updates[0] + 10)
		while updates[0] < enough:
			await brain.progress
		demo.get_node("%Learn").button_pressed = false
		ghosts_pace = await pace(ghost, false)
		if ghosts_pace > 0.8 * players_pace:
			break
	brain.decision_interval = 0
	var by_chance := await pace(ghost, true)
	print("Pace: ghost %.0f, player %.0f, chance %.0f" % [ghosts_pace, players_pace, by_chance])
	check(ghosts_pace > 0.8 * players_pace and ghosts_pace > 4.0 * absf(by_chance), "it learns")
	check(demo.get_node("%GhostLap").text.ends_with(" s"), "its lap is timed")


func open(name: String):
	seed(1)
	demo = load("res://godot_demo/%s/%s.tscn" % [name, name]).instantiate()
	get_tree().root.add_child(demo)
	brain = demo.get_node("Brain")


## Presses the keys as a fair player would, with a slip now and then.
func drive(car: Node2D):
	var road: PackedFloat32Array = car.senses().road
	var bearing := road[1] + randfn(0.0, 0.06)
	var is_too_fast: bool = absf(road[2]) > 0.7 and car.speed > 220.0
	var keys := {"ui_left": bearing < -0.12, "ui_right": bearing > 0.12, "ui_up": not is_too_fast}
	for action in keys:
		if keys[action]:
			Input.action_press(action)
		else:
			Input.action_release(action)


func pace(car: Node2D, is_random: bool) -> float:
	car.put_back(car.TOP_SPEED / 2.0)
	var start: float = car.travelled
	for tick in 20 * SECOND:
		if is_random and tick % 2 == 0:
			car.steering = randi() % 3 - 1
			car.pedal = randi() % 3 - 1
		await get_tree().physics_frame
	return (car.travelled - start) / 20.0
