extends "network_case.gd"
## KomputeVision. test_vision.py supplies the models.

const Vision := preload("res://addons/kompute/nodes/vision.gd")
const Canvas := preload("res://addons/kompute/executors/renderer/canvas.gd")
const Device := preload("res://addons/kompute/executors/renderer/main_device.gd")
const BYTE := 1.01 / 255

var vision: Vision
var image := Image.create_empty(8, 4, false, Image.FORMAT_RGBA8)


func test_all():
	seed(3)
	for index in 32:
		image.set_pixel(index % 8, index >> 3, Color(randf(), randf(), randf(), randf()))
	await run_all("that_")
	renew()
	vision.load_model("res://same.kpmodel")
	vision.updates_texture = true
	while vision.get_texture().get_width() == 0:
		await frames(1)
	check(vision.get_texture().get_width() == 4, "the game quits while it draws")


func test_headless():
	renew()
	vision.model = Layers.mlp([3, 3])
	vision.updates_texture = true
	check_equal(await vision.look_async(), PackedFloat32Array())
	await frames(20)
	check_logged(vision, "^KomputeVision.*no RenderingDevice")


func new_network() -> Network:
	vision = Vision.new()
	vision.source = ImageTexture.create_from_image(image)
	vision.gpu_budget_ms = 200.0
	return vision


func that_it_resizes_orders_and_normalises():
	vision.load_model("res://same.kpmodel")
	check_close(await vision.capture_async(), _planes(_halved(false), [0, 1, 2]), 1e-3)
	vision.color_space = Vision.ColorSpace.LINEAR
	vision.channel_order = Vision.ChannelOrder.BGR
	vision.mean = Vector3(0.1, 0.2, 0.3)
	vision.deviation = Vector3(0.5, 2, 4)
	var wanted := _planes(_halved(true), [2, 1, 0])
	for index in 24:
		wanted[index] = (wanted[index] - vision.mean[index >> 3]) / vision.deviation[index >> 3]
	check_close(await vision.look_async(), wanted, 2e-3)


func that_channels_may_come_last_or_be_grey():
	vision.load_model("res://hue.kpmodel")
	var wanted := PackedColorArray(_halved(false)).to_byte_array().to_float32_array()
	check_close(await vision.capture_async(), wanted, 1e-3)
	vision.load_model("res://grey.kpmodel")
	var enlarged: PackedFloat32Array = await vision.look_async()
	var corner := image.get_pixel(0, 0)
	var between := corner.lerp(image.get_pixel(1, 0), 0.25)
	check_close(enlarged.slice(0, 2), [corner.get_luminance(), between.get_luminance()], BYTE)


func that_every_kind_of_texture_gives_the_same_colours():
	vision.load_model("res://same.kpmodel")
	var sheet := Image.create_empty(16, 16, false, Image.FORMAT_RGBA8)
	sheet.blit_rect(image, Rect2i(0, 0, 8, 4), Vector2i(3, 5))
	var atlas := AtlasTexture.new()
	atlas.atlas = ImageTexture.create_from_image(sheet)
	atlas.region = Rect2(3, 5, 8, 4)
	var lit := CanvasTexture.new()
	lit.diffuse_texture = vision.source
	var opaque: Image = image.duplicate()
	opaque.convert(Image.FORMAT_RGB8)
	var light := Image.create_empty(8, 4, false, Image.FORMAT_RGBAF)
	for index in 32:
		var at := Vector2i(index % 8, index >> 3)
		light.set_pixelv(at, image.get_pixelv(at).srgb_to_linear())
	for texture in [atlas, lit] + [opaque, light].map(ImageTexture.create_from_image):
		vision.source = texture
		check_close(await vision.look_async(), _planes(_halved(false), [0, 1, 2]), 1e-3)


func that_it_follows_a_viewport():
	var view := _view(Color(0.2, 0.6, 0.1))
	vision.load_model("res://hue.kpmodel")
	await frames(2)
	check_equal(await vision.look_classes_async(), PackedStringArray(["green"]))
	view.get_child(0).color = Color(0.2, 0.1, 0.6)
	for is_hdr in [false, true]:
		view.size += Vector2i(7, 3)
		view.use_hdr_2d = is_hdr
		await frames(2)
		check_close((await vision.capture_async()).slice(0, 4), [0.2, 0.1, 0.6, 1], BYTE)
	check((await vision.look_proba_async())[2] > 0.9, "it is sure of blue")
	# Now and then the look is quick enough to take its picture before the viewport goes.
	var answer := PackedFloat32Array()
	for attempt in 5:
		var orphan := vision.look_async()
		view.free()
		answer = await orphan
		if answer.is_empty():
			break
		check_close(answer, [1.6, 0.8, 4.8], 0.05)
		view = _view(Color(0.2, 0.1, 0.6))
		await frames(2)
	check_equal(answer, PackedFloat32Array())
	check_logged(vision, "source has no picture")
	vision.viewport = get_viewport()
	check_equal((await vision.look_async()).size(), 3)


func that_its_texture_shows_the_output():
	vision.load_model("res://negative.kpmodel")
	vision.resolution = Vector2i(8, 4)
	var texture := vision.get_texture()
	check(await vision.update_texture_async(), "it draws")
	await frames(2)
	_check_pixels(texture.get_image(), func(colour): return colour.inverted())
	vision.load_model("res://same.kpmodel")
	vision.color_space = Vision.ColorSpace.LINEAR
	vision.channel_order = Vision.ChannelOrder.BGR
	vision.mean = Vector3.ONE / 2
	vision.deviation = Vector3.ONE / 2
	vision.output_range = Vector2(-1, 1)
	await vision.update_texture_async()
	vision.free()
	await frames(3)
	var wanted := _halved(true)[5].linear_to_srgb()
	check_close(
		_planes([texture.get_image().get_pixel(1, 1)], [0, 1, 2]),
		_planes([wanted], [0, 1, 2]),
		BYTE
	)


# A render thread that lags must not free the picture ahead of Godot's own views of it.
func that_a_picture_outlasts_its_views():
	var device := Device.new(null, null, true)
	var canvas := Canvas.new(device, Vector2i(4, 4))
	var picture := canvas.texture
	var shown := Texture2DRD.new()
	canvas.show_in(shown)
	await frames(2)
	RenderingServer.call_on_render_thread(OS.delay_msec.bind(100))
	device.discard([RID()])
	device.tick()
	canvas = Canvas.new(device, Vector2i(2, 2))
	canvas.show_in(shown)
	await frames(2)
	device.tick()
	await frames(2)
	check(picture not in device._owned, "the picture is freed")
	shown = null
	device.close()


func that_a_large_picture_takes_several_passes():
	vision.load_model("res://negative.kpmodel")
	vision.resolution = Vector2i(400, 200)
	await vision.update_texture_async()
	await frames(2)
	var drawn := vision.get_texture().get_image()
	check_equal(drawn.get_size(), vision.resolution)
	for corner in [Vector2i(0, 0), Vector2i(1, 1)]:
		var wanted := image.get_pixelv(corner * Vector2i(7, 3)).inverted()
		var found := drawn.get_pixelv(corner * Vector2i(399, 199))
		check_close(_planes([found], [0, 1, 2]), _planes([wanted], [0, 1, 2]), BYTE)


func that_it_learns_to_paint_what_changes():
	var view := _view(Color.RED)
	var lower := ColorRect.new()
	lower.position.y = 8
	lower.size = Vector2(99, 99)
	view.add_child(lower)
	vision.load_model("res://painter.kpmodel")
	vision.resolution = Vector2i(4, 2)
	vision.epochs = 0
	vision.learning_rate = 0.1
	vision.updates_texture = true
	vision.learn_to_paint()
	for colour in [Color.BLUE, Color.GREEN]:
		lower.color = colour
		while not (_shows(Vector2i(3, 0), Color.RED) and _shows(Vector2i(0, 1), colour)):
			await vision.progress
	check(vision.predict([0.0, 0.5])[1] > 0.6, "positions run from -1 to 1, downwards")
	vision.updates_texture = false
	view.free()
	check_equal(await vision.finished, false)
	check_logged(vision, "source has no picture")


func that_mistakes_are_explained():
	check_equal(await vision.look_async(), PackedFloat32Array())
	check_logged(vision, "no model")
	vision.load_model("res://blind.kpmodel")
	check_equal(await vision.capture_async(), PackedFloat32Array())
	check_logged(vision, r"takes \[5\], which is no picture")
	vision.load_model("res://hue.kpmodel")
	check_equal(await vision.update_texture_async(), false)
	check_logged(vision, "cannot be drawn")
	vision.learn_to_paint()
	check_equal(await vision.finished, false)
	check_logged(vision, r"To paint, it must take \[2\]")
	for bad in [
		["source", null, "nothing to look at"],
		["source", MeshTexture.new(), "no picture"],
		["viewport", get_viewport(), "not both"],
		["device", "cpu", "only .renderer. can see"],
		["resolution", Vector2i(0, 5), "resolution"],
		["mean", Vector3.INF, "mean"],
		["deviation", Vector3(1, 0, 1), "deviation"],
		["output_range", Vector2.ONE, "output_range"],
		["gpu_budget_ms", NAN, "gpu_budget_ms"],
	]:
		var good: Variant = vision.get(bad[0])
		vision.set(bad[0], bad[1])
		check_equal(await vision.look_async(), PackedFloat32Array())
		check_logged(vision, bad[2])
		vision.set(bad[0], good)
	check_equal((await vision.look_async()).size(), 3)


func _view(colour: Color) -> SubViewport:
	var view := SubViewport.new()
	view.size = Vector2i(32, 16)
	view.render_target_update_mode = SubViewport.UPDATE_ALWAYS
	view.add_child(ColorRect.new())
	view.get_child(0).color = colour
	view.get_child(0).size = Vector2(99, 99)
	add_child(view)
	vision.source = null
	vision.viewport = view
	return view


func _shows(at: Vector2i, colour: Color) -> bool:
	if vision.get_texture().get_width() == 0:
		return false
	var gap := vision.get_texture().get_image().get_pixelv(at) - colour
	return Vector3(gap.r, gap.g, gap.b).length() < 0.15


# The mean of each block of two by two pixels, row by row.
func _halved(in_linear_light: bool) -> Array[Color]:
	var means: Array[Color] = []
	for index in 8:
		var sum := Color(0, 0, 0, 0)
		for offset in 4:
			var colour := image.get_pixel(
				index % 4 * 2 + offset % 2, (index >> 2) * 2 + (offset >> 1)
			)
			sum += colour.srgb_to_linear() if in_linear_light else colour
		means.append(sum / 4)
	return means


func _planes(colours: Array, channels: Array) -> PackedFloat32Array:
	var values := PackedFloat32Array()
	for channel in channels:
		values.append_array(colours.map(func(colour): return colour[channel]))
	return values


func _check_pixels(drawn: Image, rule: Callable):
	for index in 32:
		var at := Vector2i(index % 8, index >> 3)
		var wanted: Color = Color(rule.call(image.get_pixelv(at)), 1.0)
		check_close(_planes([drawn.get_pixelv(at)], range(4)), _planes([wanted], range(4)), BYTE)
