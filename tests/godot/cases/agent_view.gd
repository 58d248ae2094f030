extends "case.gd"
## KomputeAgentView on a real brain, whose agent has sensors of each kind.

const Brain := preload("res://addons/kompute/nodes/brain.gd")
const View := preload("res://addons/kompute/nodes/agent_view.gd")
const Rays := preload("res://addons/kompute/sensors/ray_sensor_2d.gd")
const Grid := preload("res://addons/kompute/sensors/grid_sensor_2d.gd")
const Camera := preload("res://addons/kompute/sensors/camera_sensor.gd")


class Pilot:
	extends "res://addons/kompute/nodes/agent.gd"

	var speed := -2.5

	func _observe() -> Variant:
		return {"speed": speed, "weapon": 2, "history": range(12)}

	func _mask() -> Dictionary:
		return {"gear": [false, true, false]}


func test_showing(screenshot := ""):
	var brain := Brain.new()
	brain.observations = ["speed", "weapon: 3 choices", "history[12]"]
	brain.actions = ["gear: 3 choices", "throttle: 0 to 10", "square: 20 choices"]
	brain.decision_interval = 0
	brain.device = "cpu"
	add_child(brain)
	var pilot := make_pilot(brain)
	var view := View.new()
	var layer := CanvasLayer.new()
	layer.add_child(view)
	add_child(layer)
	await frames(2)
	check_equal(view._chart.text, PackedStringArray(["No agent with a brain"]))
	view.agent = pilot
	check(await brain.prepare_async() and brain.decide(), "it decides")
	await frames(2)
	var text: String = view.accessibility_description
	for line in [
		"speed -2.50\nweapon choice 2\nhistory[12] 0.00 to 11.00",
		"rays 9 rays\ngrid[2, 9, 9]\ncamera[3, 32, 32]\nfuel[0] 0.10\nfuel[1] 1.00",
		"gear 0 forbidden\ngear 1 took 100%\ngear 2 forbidden",
		(
			"throttle %.2f\nsquare took %d"
			% [pilot.get_action("throttle"), pilot.get_action("square")]
		),
	]:
		check(line in text, "%s is not in %s" % [line, text])
	await RenderingServer.frame_post_draw
	var image := get_viewport().get_texture().get_image()
	if screenshot:
		image.save_png(screenshot)
	check(count_magenta(image.get_region(view.get_rect())) > 100, "it shows the camera's picture")

	view.hide()
	pilot.speed = 7.0
	brain.decide()
	await frames(2)
	check(not view.is_processing_internal(), "it rests while it is hidden")
	check_equal(view.accessibility_description, text)
	view.show()
	await frames(2)
	check("speed 7.00" in view.accessibility_description, "it catches up")
	pilot.process_mode = PROCESS_MODE_DISABLED
	view.agent = pilot
	await frames(2)
	check("gear none" in view.accessibility_description, "a disabled agent has no action")
	pilot.free()
	await frames(2)
	check_equal(view.accessibility_description, "")


func make_pilot(brain: Node) -> Pilot:
	var body := Node2D.new()
	body.position = Vector2(2000, 2000)
	var wall := StaticBody2D.new()
	wall.add_to_group("wall")
	wall.position = Vector2(100, -40)
	wall.add_child(CollisionShape2D.new())
	wall.get_child(0).shape = CircleShape2D.new()
	wall.get_child(0).shape.radius = 40.0
	wall.draw.connect(wall.draw_circle.bind(Vector2.ZERO, 40.0, Color.MAGENTA))
	body.add_child(wall)
	var pilot := Pilot.new()
	for sensor in [Rays.new(), Grid.new()]:
		sensor.groups = ["food", "wall"]
		pilot.add_child(sensor)
	pilot.add_child(Camera.new())
	# The manual's own sensor.
	var fuel: Node = load("res://fuel.gd").new()
	fuel.name = "Fuel"
	fuel.tank = ProgressBar.new()
	fuel.tank.value = 10.0
	fuel.tank.hide()
	fuel.add_child(fuel.tank)
	pilot.add_child(fuel)
	body.add_child(pilot)
	brain.add_child(body)
	return pilot


func count_magenta(image: Image) -> int:
	var count := 0
	for y in image.get_height():
		for x in image.get_width():
			count += int(image.get_pixel(x, y).is_equal_approx(Color.MAGENTA))
	return count
