extends "case.gd"
## Plays the gesture demo with scripted, shaky strokes.

const Strokes := preload("res://godot_demo/gestures/strokes.gd")

var demo: Control
var random := RandomNumberGenerator.new()


func test_teaching():
	random.seed = 1
	await open()
	for spell in Strokes.COLOURS:
		for example in 5:
			check_equal(demo.get_node("%Headline").text, "Draw " + spell)
			draw_stroke(spell)
	check(await demo.get_node("Network").finished, "it trains after the last example")
	check(demo.get_node("%Plot").get_points().size() > 10, "the loss is plotted")
	await cast_all()


func test_remembering():
	random.seed = 2
	await open()
	check(not demo.get_node("Network").is_training(), "it has nothing to learn")
	await cast_all()
	check(load("user://spells.kpmodel").get_labels().size() == 4, "load() opens the model")
	check(load("user://spells.kpdata").count_label("Fire") >= 5, "and the data set")
	demo.get_node("%Forget").pressed.emit()
	demo.free()
	await open()
	check_equal(demo.get_node("%Headline").text, "Draw Fire")


func open():
	get_tree().root.size = Vector2i(1280, 720)
	demo = load("res://godot_demo/gestures/gestures.tscn").instantiate()
	get_tree().root.add_child(demo)
	await frames(2)


func cast_all():
	for turn in 5:
		for spell in Strokes.COLOURS:
			draw_stroke(spell)
			await demo.get_node("Network").prepare_async()
			check_equal(demo.get_node("%Headline").text, spell + "!")


## The suggested shape, moved, stretched, tilted and wobbled.
func draw_stroke(spell: String):
	var stretch := Vector2(random.randf_range(0.8, 1.2), 1) * random.randf_range(70, 170)
	var centre := Vector2(460, 390) + Vector2(random.randfn(), random.randfn()) * 30
	var placed := Transform2D(random.randf_range(-0.2, 0.2), stretch, 0, centre)
	var points := placed * Strokes.resampled(Strokes.suggestion(spell), random.randi_range(30, 70))
	var drift := Vector2.ZERO
	var wobble := Vector2.ZERO
	press(points[0], true)
	for point in points:
		drift = 0.7 * drift + Vector2(random.randfn(), random.randfn())
		wobble = 0.9 * wobble + drift
		var event := InputEventMouseMotion.new()
		event.position = point + wobble
		event.button_mask = MOUSE_BUTTON_MASK_LEFT
		get_viewport().push_input(event, true)
	press(points[-1], false)


func press(place: Vector2, is_down: bool):
	var event := InputEventMouseButton.new()
	event.position = place
	event.button_index = MOUSE_BUTTON_LEFT
	event.pressed = is_down
	get_viewport().push_input(event, true)
