extends "sensor_case.gd"
## KomputeCameraSensor, against a real renderer. Each `sees_` function runs in 2D and in 3D.

const SIZE := Vector2i(8, 4)
const ORANGE := Color(1.0, 0.4, 0.2)


func test_all():
	RenderingServer.set_default_clear_color(Color.BLACK)
	for is_smoothed in [false, true]:
		get_tree().physics_interpolation = is_smoothed
		await run_all("sees_")


## A sensor with one pixel for each unit of the world, around the character.
func camera(parent := agent) -> Node:
	var sensor := attach("camera_sensor", {"size": SIZE, "view_width": SIZE.x * PIXELS}, parent)
	if is_3d:
		var eye := Camera3D.new()
		eye.set_orthogonal(SIZE.y, 0.1, 20.0)
		eye.position.z = 5.0
		sensor.add_child(eye)
	return sensor


## The place in the world of a pixel's centre, for a character at the origin.
func pixel(column: float, row: float) -> Variant:
	var offset := Vector2(column + 0.5, row + 0.5) - SIZE / 2.0
	return Vector3(offset.x, -offset.y, 0) if is_3d else offset * PIXELS


func dot(color: Color, column: int, row: int) -> Node:
	var node: Node = make("MeshInstance")
	node.mesh = QuadMesh.new()
	node.mesh.size = Vector2.ONE * unit()
	if is_3d:
		node.material_override = StandardMaterial3D.new()
		node.material_override.shading_mode = BaseMaterial3D.SHADING_MODE_UNSHADED
		node.material_override.albedo_color = color
	else:
		node.modulate = color
	node.position = pixel(column, row)
	world.add_child(node)
	return node


func check_picture(found: PackedFloat32Array, color: Color, column: int, row: int):
	var wanted := []
	for index in 3 * SIZE.x * SIZE.y:
		wanted.append(color[index >> 5] if index % 32 == row * SIZE.x + column else 0.0)
	check_near(found, wanted, 0.02)


func sees_colour_and_grey_before_any_frame_is_drawn():
	dot(ORANGE, 6, 1)
	await get_tree().physics_frame
	var sensor := camera()
	check_equal(sensor.get_problem(), "")
	check_equal(sensor.get_observation_shape(), PackedInt32Array([3, 4, 8]))
	check_picture(sensor.sense(), ORANGE, 6, 1)
	sensor.grayscale = true
	check_equal(sensor.get_observation_shape(), PackedInt32Array([1, 4, 8]))
	var grey: PackedFloat32Array = sensor.sense()
	check_near([grey.size(), grey[13], grey[14]], [32, 0, ORANGE.get_luminance()], 0.02)


func sees_each_move_within_one_tick():
	var target := dot(ORANGE, 0, 0)
	var sensor := camera()
	sensor.debug_draw = true
	var whiskers := attach("ray_sensor_3d" if is_3d else "ray_sensor_2d", {"debug_draw": true})
	await frames(2)
	await get_tree().physics_frame
	for column in [3, 7]:
		target.position = pixel(column, 2)
		check_picture(sensor.sense(), ORANGE, column, 2)
	character.position = pixel(2, 1) - pixel(0, 0)
	check_picture(sensor.sense(), ORANGE, 5, 1)
	target.position = pixel(2, 1)
	check(sensor.get_texture().get_image().get_pixel(0, 0).r > 0.9, "the texture is fresh too")
	check(whiskers._sketch._drawing.visible, "the player still sees the rays")


func sees_with_others_in_one_render():
	var target := dot(ORANGE, 4, 2)
	var other: Node = make("Node")
	other.position = pixel(1, 0) - pixel(0, 0)
	world.add_child(other)
	var sensors := [camera(), camera(other)]
	await frames(2)
	for sensor in sensors:
		sensor.prepare_to_sense()
	check_picture(sensors[0].sense(), ORANGE, 4, 2)
	target.position = pixel(6, 3)
	check_picture(sensors[1].sense(), ORANGE, 3, 2)
	check_picture(sensors[1].sense(), ORANGE, 5, 3)
	# Frames of the game leave its picture alone.
	var texture: Texture2D = sensors[0].get_texture()
	target.hide()
	await frames(3)
	check(texture.get_image().get_pixel(6, 3).r > 0.9, "it renders only when it is asked")


func sees_a_viewport_of_another_size():
	var viewport := SubViewport.new()
	viewport.size = SIZE * 4
	viewport.use_hdr_2d = is_3d
	viewport.disable_3d = true
	var patch := ColorRect.new()
	patch.size = Vector2(4, 4)
	patch.color = ORANGE
	viewport.add_child(patch)
	world.add_child(viewport)
	await frames(1)
	var sensor := attach("camera_sensor", {"size": SIZE, "source": viewport})
	patch.position = Vector2(8, 12)
	check_picture(sensor.sense(), ORANGE, 2, 3)
	var mode := RenderingServer.viewport_get_update_mode(viewport.get_viewport_rid())
	check_equal(mode, RenderingServer.VIEWPORT_UPDATE_WHEN_VISIBLE)


func sees_again_after_its_source_comes_back():
	dot(ORANGE, 1, 1)
	var sensor := camera()
	await frames(1)
	check_picture(sensor.sense(), ORANGE, 1, 1)
	world.remove_child(character)
	check_equal([sensor.get_problem(), sensor.get_texture()], ["is not in the scene tree", null])
	world.add_child(character)
	sensor.source = agent
	check(sensor.get_problem().begins_with("has no source"), sensor.get_problem())
	sensor.source = null
	check_picture(sensor.sense(), ORANGE, 1, 1)
	var mode := RenderingServer.viewport_get_update_mode(get_viewport().get_viewport_rid())
	check(mode != RenderingServer.VIEWPORT_UPDATE_DISABLED, "the window is drawn again")
