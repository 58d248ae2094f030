extends "case.gd"
## Plays the demo with real input events.

var demo: Control
var learner: Model


func test_playing():
	demo = load("res://godot_demo/demo.tscn").instantiate()
	get_tree().root.add_child(demo)
	learner = demo.get_node("Model")
	learner.iterations = 40
	await learner.progress
	demo.get_node("%Budget").max_value = 200.0
	demo.get_node("%Budget").value = 200.0
	check_equal(learner.gpu_budget_ms, 200.0)
	await learner.trained
	check(learner.get_device_used().begins_with("vulkan"), learner.get_device_used())
	check_equal(learner.get_classes(), PackedInt32Array([0, 1, 2, 3]))

	var corner := Vector2(60, 660)
	var before := await colour_at(corner + Vector2(25, -25))
	check(before.g > before.b, "the corner begins gold: %s" % before)
	await click(centre_of(demo.get_node("%Swatches").get_child(4)))
	for count in 20:
		await click(corner + Vector2(count % 2, count % 3) * 4.0, false)
	await learner.trained
	check_equal(learner.get_classes(), PackedInt32Array([0, 1, 2, 3, 4]))
	var after := await colour_at(corner + Vector2(25, -25))
	check(after.b > after.g, "the corner turns lilac: %s" % after)

	learner.iterations = 5
	await click(centre_of(demo.get_node("%Crowd")))
	await learner.trained
	check_equal(demo.get_node("%PointCount").text, "1,000,084")
	check(demo.get_node("%Plot").get_points()[-1].y < log(5.0), "the loss is shown")
	check(float(demo.get_node("%FrameTime").text) > 0.0, "the frame time is shown")

	await click(centre_of(demo.get_node("%Clear")))
	await frames(2)
	check("two colours" in demo.get_node("%Status").text, "an empty field asks for points")


func test_the_menu_opens_a_demo_and_escape_returns():
	get_tree().change_scene_to_file("res://godot_demo/menu.tscn")
	await get_tree().scene_changed
	await frames(2)
	for entry in get_tree().current_scene.DEMOS:
		check(ResourceLoader.exists("res://godot_demo/" + entry[0]), entry)
	click(centre_of(get_tree().current_scene.get_node("%Demos").get_child(1)), false)
	await get_tree().scene_changed
	check_equal(get_tree().current_scene.name, &"Gestures")
	check(await get_tree().current_scene.get_node("Network").prepare_async(), "its network opens")
	var escape := InputEventKey.new()
	escape.keycode = KEY_ESCAPE
	escape.pressed = true
	get_viewport().push_input(escape)
	await get_tree().scene_changed
	check_equal(get_tree().current_scene.name, &"Menu")


func centre_of(control: Control) -> Vector2:
	return control.get_global_rect().get_center()


func click(place: Vector2, wait := true):
	for is_down in [true, false]:
		var event := InputEventMouseButton.new()
		event.position = place
		event.button_index = MOUSE_BUTTON_LEFT
		event.button_mask = MOUSE_BUTTON_MASK_LEFT if is_down else 0
		event.pressed = is_down
		get_viewport().push_input(event, true)
	if wait:
		await frames(1)


func colour_at(place: Vector2) -> Color:
	# The worker answers in order, so after this the regions are up to date.
	for turn in 2:
		await learner.predict_async([Vector2.ZERO])
	await frames(1)
	await RenderingServer.frame_post_draw
	return get_viewport().get_texture().get_image().get_pixelv(place)
