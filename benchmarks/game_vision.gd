extends "game_part.gd"
## KomputeVision beside the route through get_image(), on one viewport and with one model.

const LOOKS := 60

var _view := SubViewport.new()
var _sight: int


func _measure(settings: Dictionary) -> Dictionary:
	_sight = settings.sight
	_view.size = Vector2i(1280, 720)
	_view.render_target_update_mode = SubViewport.UPDATE_ALWAYS
	var backdrop := TextureRect.new()
	backdrop.texture = GradientTexture2D.new()
	backdrop.texture.gradient = Gradient.new()
	backdrop.texture.gradient.colors = [Color.ORANGE, Color.NAVY_BLUE]
	backdrop.size = _view.size
	_view.add_child(backdrop)
	add_child(_view)
	var vision := _add_node("vision")
	vision.viewport = _view
	vision.gpu_budget_ms = 100.0
	_time_first_use(vision.load_model.bind("res://seeing.kpmodel"))
	for warming in 5:
		await vision.look_async()
		await _by_image(vision)

	var route := _by_image.bind(vision)
	var readings := {"vision": [], "route": [], "reading": [], "lag": []}
	for look in LOOKS:
		var first := Engine.get_process_frames()
		readings.vision.append(await _main_thread_time(vision.look_async))
		readings.lag.append(Engine.get_process_frames() - first)
		readings.reading.append(_time(_view.get_texture().get_image))
		await get_tree().process_frame
		readings.route.append(await _main_thread_time(route))
	readings.vision_each_frame = await _once_a_frame(vision.look_async)
	readings.route_each_frame = await _once_a_frame(route)
	readings.answer = await vision.look_async()
	readings.picture = _as_planes(_view.get_texture().get_image())
	readings.device = RenderingServer.get_video_adapter_name()
	return readings


# The call, and the addon's share of every frame until its answer.
func _main_thread_time(begin: Callable) -> float:
	await get_tree().process_frame
	_main_thread.clear()
	var began := Time.get_ticks_usec()
	var answer: Signal = begin.call()
	var total := _since(began)
	await answer
	total += _since(_frame_began)
	for time in _main_thread:
		total += time
	return total


# With a call in every frame: that call, and the addon's share of that frame.
func _once_a_frame(begin: Callable) -> PackedFloat64Array:
	var times := PackedFloat64Array()
	for look in LOOKS:
		await get_tree().process_frame
		times.append(_main_thread[-1] + _time(begin))
	await begin.call()
	return times


func _by_image(vision: Node) -> Signal:
	return vision.predict_async(_as_planes(_view.get_texture().get_image()))


func _as_planes(image: Image) -> PackedFloat32Array:
	image.resize(_sight, _sight, Image.INTERPOLATE_BILINEAR)
	image.convert(Image.FORMAT_RGBF)
	var pixels := image.get_data().to_float32_array()
	var planes := PackedFloat32Array()
	for channel in 3:
		for index in range(channel, pixels.size(), 3):
			planes.append(pixels[index])
	return planes
