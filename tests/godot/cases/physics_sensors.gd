extends "sensor_case.gd"
## Rays and grids, against real physics. Each `sees_` function runs in 2D and in 3D.


func test_all():
	await run_all("sees_")


## Run it with visible collision shapes, and physics on a thread of its own.
func test_the_games_options():
	world = make("Node")
	add_child(world)
	var sensor := rays({}, world)
	box("StaticBody", 0, 5.5)
	await settle()
	check_near(sensor.sense(), [0, 0.5, 0])
	await frames(2)
	check("only in a physics tick" in sensor.get_problem(), sensor.get_problem())
	check_near(sensor.sense(), [])
	check_equal(sensor.find_children("*", "MeshInstance3D", true, false).size(), 1)


func rays(settings := {}, parent := agent) -> Node:
	var usual := {"ray_count": 3, "spread_degrees": 180.0, "length": 10.0 * unit()}
	return attach("ray_sensor_3d" if is_3d else "ray_sensor_2d", settings.merged(usual), parent)


func grid(settings := {}) -> Node:
	return attach("grid_sensor_3d" if is_3d else "grid_sensor_2d", settings)


## A box that many cells to the right of a grid's centre, and down its rows.
func tile(kind: String, column: float, row: float, group := "", width := 1.0) -> Node:
	return box(kind, column, -row, group, width) if is_3d else box(kind, row, column, group, width)


func ones(values: PackedFloat32Array) -> Array:
	return range(values.size()).filter(func(index): return values[index] != 0.0)


func sees_nearness_and_groups_from_left_to_right():
	var sensor := rays({"groups": ["food", "wall"]})
	box("Area", -2.5, 0, "food")
	box("StaticBody", 0, 5.5, "wall").add_to_group("food")
	box("StaticBody", 0, 8, "wall")
	box("StaticBody", 11, 0, "wall")
	await settle()
	check_equal(sensor.get_observation_shape(), PackedInt32Array([9]))
	check_near(sensor.sense(), [0.8, 1, 0, 0.5, 1, 1, 0, 0, 0])
	sensor.length = 20.0 * unit()
	sensor.groups = ["wall"]
	check_near(sensor.sense(), [0, 0, 0.75, 1, 0.475, 1])
	sensor.groups.append("food")
	check_near(sensor.sense(), [0.9, 0, 1, 0.75, 1, 1, 0.475, 1, 0])
	sensor.groups = ["wall"]
	sensor.collision_mask = 2
	check_near(sensor.sense(), [0, 0, 0, 0, 0, 0])


func sees_all_the_way_round():
	var sensor := rays({"ray_count": 4, "spread_degrees": 360.0})
	for place in [[0, -1.5], [-2.5, 0], [0, 3.5], [4.5, 0]]:
		box("StaticBody", place[0], place[1])
	await settle()
	check_near(sensor.sense(), [0.9, 0.8, 0.7, 0.6])
	sensor.ray_count = 1
	check_near(sensor.sense(), [0.7])
	if is_3d:
		sensor.row_count = 3
		sensor.vertical_spread_degrees = 180.0
		box("StaticBody", 0, 0).position.y = -5.5
		await settle()
		check_near(sensor.sense(), [0, 0.7, 0.5])


func sees_from_the_character_at_once_wherever_it_is_put():
	var offset := {"position": at(0, 1)}
	var elsewhere := Node.new()
	world.add_child(elsewhere)
	var sensors := [
		rays(offset),
		rays(offset, character),
		rays(offset.merged({"character": character}), elsewhere)
	]
	box("StaticBody", 26.5, 0)
	await settle()
	character.position = at(20, 0)
	turn_right(character)
	for sensor in sensors:
		check_near(sensor.sense(), [0, 0.5, 0])
	var other = box("StaticBody", 22, 0)
	turn_right(other)
	agent.reparent(other)
	check_near(sensors[0].sense(), [0, 0.7, 0])


func sees_through_its_own_body_and_through_triggers():
	var sensor := rays({"groups": ["guard", "coin"], "position": at(0, -1.5)})
	character.add_to_group("guard")
	box("Area", 0, 1, "guard", 1.0, character)
	box("Area", 0, 2)
	var guard = box("StaticBody", 0, 6, "guard")
	box("Area", 0, 0, "", 4.0, guard)
	var coin: Node = make("Node")
	coin.add_to_group("coin")
	world.add_child(coin)
	box("Area", 4.5, -1.5, "", 1.0, coin)
	await settle()
	check_near(sensor.sense(), [0, 0, 0, 0.3, 1, 0, 0.6, 0, 1])
	sensor.radius = 0.2 * unit()
	check_near(sensor.sense(), [0, 0, 0, 0.32, 1, 0, 0.62, 0, 1], 0.006)
	sensor.radius = 0.0
	sensor.ignore_own_body = false
	check_near(sensor.sense().slice(3, 6), [0.9, 1, 0])


func sees_with_thick_rays_what_thin_ones_miss():
	var sensor := rays({"groups": ["food"]})
	box("Area", 0.3, 5.2, "food", 0.4)
	box("StaticBody", -1.1, 0)
	await settle()
	check_near(sensor.sense(), [0.94, 0, 0, 0, 0, 0])
	# The ball touches the wall on the left from the start.
	sensor.radius = 0.7 * unit()
	check_near(sensor.sense(), [0.94, 0, 0.57, 1, 0, 0], 0.006)


func sees_a_channel_for_each_group():
	var sensor := grid({"cell_count": Vector2i(5, 3), "groups": ["wall", "food"]})
	character.add_to_group("wall")
	tile("StaticBody", -2, -1, "wall")
	tile("Area", 1, 1, "food", 0.2)
	tile("StaticBody", 1.5, 1, "wall", 0.5)
	tile("StaticBody", 0, 0, "", 20.0)
	await settle()
	check_equal(sensor.get_observation_shape(), PackedInt32Array([2, 3, 5]))
	check_equal(ones(sensor.sense()), [0, 13, 14, 28])
	sensor.ignore_own_body = false
	check_equal(ones(sensor.sense()), [0, 7, 13, 14, 28])
	sensor.groups = []
	check_equal(ones(sensor.sense()), range(15))


func sees_a_grid_that_turns_or_not():
	var sensor := grid({"cell_count": Vector2i(3, 3)})
	tile("StaticBody", 11, 0)
	await settle()
	character.position = at(10, 0) if is_3d else at(0, 10)
	turn_right(character)
	check_equal(ones(sensor.sense()), [1])
	sensor.rotates = false
	check_equal(ones(sensor.sense()), [5])


func sees_pieces_that_were_moved_with_no_tick_since():
	var groups := {"groups": ["piece"]}
	var sensors := [grid(groups.merged({"cell_count": Vector2i(3, 3)})), rays(groups)]
	for kind in ["StaticBody", "Area"]:
		var piece := tile(kind, 1, 1, "piece")
		check_equal(ones(sensors[0].sense()), [8])
		await settle()
		piece.position = at(0, 5.5)
		check_near(sensors[1].sense(), [0, 0, 0.5, 1, 0, 0])
		piece.position = at(-1, 0)
		for sensor in sensors:
			sensor.prepare_to_sense()
		check_equal(ones(sensors[0].sense()), [3 if is_3d else 1])
		check_near(sensors[1].sense(), [0.95, 1, 0, 0, 0, 0])
		piece.free()


func sees_every_cell_of_a_crowded_grid():
	var sensor := grid({"cell_count": Vector2i(21, 13), "groups": ["even", "odd"]})
	var wanted := []
	seed(1)
	for cell in 21 * 13:
		var channel := randi() % 4
		var place := Vector2(cell % 21 - 10, floori(cell / 21.0) - 6)
		if channel < 3:
			tile("StaticBody", place.x, place.y, ["even", "odd", ""][channel])
		if channel < 2:
			wanted.append(channel * 21 * 13 + cell)
	for heap in 70:
		tile("StaticBody", -10, -6)
	await settle()
	wanted.sort()
	check_equal(ones(sensor.sense()), wanted)


func sees_to_its_name_and_its_warnings():
	var sensor := rays()
	check_equal([sensor.get_observation_name(), grid().get_observation_name()], ["rays", "grid"])
	sensor.name = "FrontWhiskers"
	check_equal(sensor.get_observation_name(), "front_whiskers")
	sensor.observation_name = "eyes"
	check_equal(sensor.get_observation_name(), "eyes")
	check_equal([sensor.get_problem(), sensor._get_configuration_warnings().size()], ["", 0])
	agent.remove_child(sensor)
	sensor.collision_mask = 0
	check_equal(sensor.get_problem(), "is not in the scene tree")
	check_equal(sensor._get_configuration_warnings().size(), 2)
	check_near(sensor.sense(), [])
	sensor.free()
	var camera := attach("camera_sensor", {})
	check_equal(camera.get_problem(), "needs a renderer, and this game runs headless")
	check_near(camera.sense(), [])


func sees_that_it_is_drawn_only_when_asked():
	var sensor := rays({"groups": ["food"]})
	box("Area", 0, 2.5, "food")
	await settle()
	sensor.sense()
	check_equal(sensor.get_child_count(true), 0)
	sensor.debug_draw = true
	character.position = at(3, 0)
	await frames(2)
	var lines = sensor._sketch._lines
	var tip = sensor._sketch._drawing.global_transform * lines.points[3]
	check(tip.distance_to(at(3, 2)) < 0.01, tip)
	check_equal(lines.colors[1], lines.color_of_group(0))
	var copy: Node = character.duplicate()
	world.add_child(copy)
	check_equal(copy.get_child(1).get_child(0).get_child_count(true), 1)
	sensor.debug_draw = false
	check_equal(sensor.get_child_count(true), 0)
