extends "case.gd"
## A brain on the renderer takes its cameras' pictures from their textures.

const Brain := preload("res://addons/kompute/nodes/brain.gd")
const Camera := preload("res://addons/kompute/sensors/camera_sensor.gd")
const TrainingRun := preload("res://addons/kompute/nodes/training_run.gd")
const SIZE := Vector2i(6, 4)


class CountingCamera:
	extends Camera

	static var readings := 0

	func sense() -> PackedFloat32Array:
		readings += 1
		return super()

	func get_texture() -> Texture2D:
		return super()


## Its texture does not show what it senses.
class NegativeCamera:
	extends Camera

	func sense() -> PackedFloat32Array:
		return Array(super()).map(func(value): return 1.0 - value)


class Watcher:
	extends "res://addons/kompute/nodes/agent.gd"

	var eye := CountingCamera.new()
	var grey := CountingCamera.new()
	var observed_in := -1
	## The ticks from observing to acting, at the latest decision.
	var delay := -1
	var acts := 0

	func _observe() -> Variant:
		observed_in = Engine.get_physics_frames()
		return {"place": get_parent().position.x / 10.0}

	func _act(_row: PackedFloat32Array):
		delay = Engine.get_physics_frames() - observed_in
		acts += 1
		add_reward(get_action("door"))


var brain: Brain
var watchers: Array[Watcher] = []


func test_all():
	for method in get_script().get_script_method_list():
		if method.name.begins_with("that_"):
			print("CASE ", method.name)
			await call(method.name)


## Each agent is at another place before one picture of random colours.
func build(device: String, count: int):
	if brain:
		brain.free()
	seed(1)
	brain = Brain.new()
	brain.device = device
	brain.mode = "play"
	brain.decision_interval = 0
	brain.observations = ["place"]
	brain.actions = ["door: 3 choices"]
	add_child(brain)
	var image := Image.create_empty(64, 8, false, Image.FORMAT_RGB8)
	for index in 64 * 8:
		image.set_pixel(index % 64, index >> 6, Color(randf(), randf(), randf()))
	var wall := Sprite2D.new()
	wall.texture = ImageTexture.create_from_image(image)
	brain.add_child(wall)
	watchers.clear()
	for index in count:
		watchers.append(Watcher.new())
		watchers[-1].grey.grayscale = true
		add_camera(watchers[-1], watchers[-1].eye, "eye")
		add_camera(watchers[-1], watchers[-1].grey, "grey")
		var body := Node2D.new()
		body.position.x = 3 * index - 24
		body.add_child(watchers[-1])
		brain.add_child(body)
	CountingCamera.readings = 0


func add_camera(watcher: Watcher, camera: Camera, observation: String):
	camera.size = SIZE
	camera.view_width = SIZE.x
	camera.observation_name = observation
	watcher.add_child(camera)


func open(device: String, count: int):
	build(device, count)
	check_equal(brain.load_model("res://watcher.kpmodel"), OK)
	await frames(1)


func decided() -> Array:
	check(brain.decide(), brain.get_last_error())
	return watchers.map(func(watcher): return Array(watcher.get_action_probabilities("door")))


## What the policy makes of the same pictures when they are read back.
func decided_from_sense() -> Array:
	var before := CountingCamera.readings
	brain._host()._opened.policy._senses_pictures = false
	var found := decided()
	brain._host()._opened.policy._senses_pictures = true
	check(CountingCamera.readings > before, "sense() is called")
	CountingCamera.readings = before
	return found


func largest_gap(one: Array, other: Array) -> float:
	var gap := 0.0
	for row in one.size():
		for column in 3:
			gap = maxf(gap, absf(one[row][column] - other[row][column]))
	return gap


func check_both_routes_agree():
	var found := decided()
	var gap := largest_gap(found, decided_from_sense())
	var contrast := largest_gap(found.slice(1), found)
	check(gap < 0.002 and contrast > 0.1, "they differ by %s, and agents by %s" % [gap, contrast])


func that_the_policy_gets_what_sense_gives():
	await open("renderer", 17)
	check_both_routes_agree()
	decided()
	check_equal(CountingCamera.readings, 0)
	check_equal(watchers[5].get_observation("eye"), watchers[5].eye.sense())
	check_equal(watchers[5].get_observation("grey"), watchers[5].grey.sense())
	check_equal(watchers[8].get_observation("place"), PackedFloat32Array([0]))
	watchers[5].eye.free()
	check_equal(watchers[5].get_observation("eye"), PackedFloat32Array())


func that_the_scene_may_have_another_order():
	await open("auto", 3)
	var wanted := decided()
	await open("auto", 3)
	brain.observations = ["grey[1, 4, 6]", "eye[3, 4, 6]", "place"]
	check_equal(decided(), wanted)
	check_equal(CountingCamera.readings, 0)


func that_other_pictures_are_read_back():
	await open("renderer", 4)
	for index in 2:
		var viewport := SubViewport.new()
		viewport.size = SIZE if index else SIZE * 3
		viewport.use_hdr_2d = index == 1
		viewport.add_child(brain.get_child(0).duplicate())
		watchers[index].eye.add_child(viewport)
	watchers[2].eye.free()
	add_camera(watchers[2], NegativeCamera.new(), "eye")
	await frames(1)
	check_both_routes_agree()
	check_equal(CountingCamera.readings, 2)


func that_agents_act_in_time():
	await open("renderer", 2)
	brain.decision_interval = 2
	for way in [[true, false], [false, false], [true, true]]:
		brain.threaded = way[0]
		brain.delay_actions = way[1]
		var wanted := watchers[1].acts + 3
		while watchers[1].acts < wanted:
			await frames(1)
		check_equal(watchers[1].delay, int(way[1]))
	check_equal(CountingCamera.readings, 0)


func test_a_training_run():
	await open("renderer", 4)
	brain.mode = "reinforce"
	brain.decision_interval = 1
	brain.rollout = 64
	brain.batch_size = 32
	brain.epochs = 2
	var training := TrainingRun.new()
	training.steps = 640
	training.evaluation_interval = 640
	training.longest_episode = 4
	training.resume = false
	training.show_progress = false
	var before := decided()
	add_child(training)
	check(await training.finished, training.get_last_error())
	var after := decided()
	for row in after.size():
		check(after[row][2] > before[row][2] + 0.1, "the best door gains: %s" % [[before, after]])
	check_equal(CountingCamera.readings, 0)
