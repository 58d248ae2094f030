extends "case.gd"
## The painter demo, as a player meets it.


func test_painting():
	var studio: Control = load("res://godot_demo/painter/painter.tscn").instantiate()
	add_child(studio)
	var painter: Node = studio.get_node("Painter")
	var first: float = (await painter.progress)[1]
	while (await painter.progress)[1] > first / 4 or not studio.get_node("%Painting").texture:
		pass
	await painter.update_texture_async()
	var subject: Image = studio.get_node("Scenery").get_texture().get_image()
	var painting: Image = painter.get_texture().get_image()
	subject.resize(painting.get_width(), painting.get_height())
	var error: float = painting.compute_image_metrics(subject, true).root_mean_squared
	check(error < 20.0, "the painting is %s levels of 255 off" % error)
	studio.get_node("Layout/Footer/Notes/Forget").pressed.emit()
	var afresh: Array = await painter.progress
	check(afresh[1] > first / 4, "it starts from a blank canvas")
