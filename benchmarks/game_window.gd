extends "game_part.gd"
## The parts of window.py, each beside a scene that keeps the GPU busy.

const Agent := preload("res://addons/kompute/nodes/agent.gd")
const Brain := preload("res://addons/kompute/nodes/brain.gd")
const Model := preload("res://addons/kompute/nodes/model.gd")
const Network := preload("res://addons/kompute/nodes/network.gd")
const SCENE := """
shader_type canvas_item;
uniform int turns = 1;
void fragment() {
	vec2 z = UV + TIME;
	for (int turn = 0; turn < turns; turn++) {
		z = sin(z.yx * 1.7) + cos(z * 2.3);
	}
	COLOR = vec4(0.5 + 0.25 * z, 0.5, 1.0);
}
"""

var _settings: Dictionary
var _frames := PackedFloat64Array()
var _last_frame := 0


class Walker:
	extends Agent
	var seen := PackedFloat32Array()

	func _observe() -> Variant:
		return seen

	func _act(row: PackedFloat32Array) -> void:
		add_reward(row[0] * seen[0])
		if randf() < 0.02:
			end_episode()


func _process(_delta: float) -> void:
	_frames.append(_since(_last_frame))
	_last_frame = Time.get_ticks_usec()


func _measure(settings: Dictionary) -> Dictionary:
	_settings = settings
	Engine.max_fps = 60
	var readings := {"adapter": RenderingServer.get_video_adapter_name()}
	readings.scene_ms = await _add_scene()
	return readings.merged(await call("_" + settings.part))


func _network() -> Dictionary:
	var data := [_floats("rows"), _floats("targets")]
	var model := _model("network")
	await _start_counting_frames()
	var began := Time.get_ticks_usec()
	var node := _add_network(model, _settings.device)
	node.train.callv(data)
	await node.progress
	var readings := {"first_weights": _since(began), "device_ms": []}
	await _wait(1.0)
	var first: Array = await node.progress
	began = Time.get_ticks_usec()
	var last := first
	while _since(began) < 1000.0 * _settings.seconds:
		last = await node.progress
		readings.device_ms.append(node.get_device_time_ms())
	readings.epochs_a_second = 1000.0 * (last[0] - first[0]) / _since(began)
	readings.merge({"device": node.get_device_used(), "frames": _frames.duplicate()})
	node.cancel()
	readings.predict = await _time_each_frame(node.predict.bind(data[0].slice(0, 1024 * 64)))
	return readings


func _brain() -> Dictionary:
	var node := Brain.new()
	node.model = _model("policy")
	node.device = _settings.device
	node.rollout = _settings.rollout
	node.failed.connect(get_tree().quit.bind(1).unbind(1))
	for index: int in _settings.agents:
		var walker := Walker.new()
		for feature in 16:
			walker.seen.append(randfn(0.0, 1.0))
		node.add_child(walker)
	await _start_counting_frames()
	var began := Time.get_ticks_usec()
	add_child(node)
	while node.get_decision_count() == 0:
		await get_tree().process_frame
	var readings := {"first_decision": _since(began), "updates": []}
	while readings.updates.size() < _settings.seconds + 2:
		await node.progress
		readings.updates.append(_since(began))
	return readings.merged({"device": node.get_device_used(), "frames": _frames})


func _many() -> Dictionary:
	var data := [_floats("rows"), _floats("targets")]
	var counts := {}
	for count: int in [6, 50]:
		var nodes: Array[Network] = []
		var advanced := {}
		var models := range(count).map(_model.bind("network").unbind(1))
		await _start_counting_frames()
		for model: Model in models:
			nodes.append(_add_network(model, _settings.device))
			nodes[-1].train.callv(data)
			nodes[-1].progress.connect(_note.bind(advanced, nodes[-1]))
		while advanced.size() < count:
			await get_tree().process_frame
		var worst: float = Array(_frames).max()
		advanced.clear()
		await _start_counting_frames()
		await _wait(_settings.seconds)
		counts[count] = {"frames": _frames.duplicate(), "advanced": advanced.size()}
		counts[count].worst = maxf(worst, Array(_frames).max())
		for node in nodes:
			node.queue_free()
		await _wait(0.5)
	return {"counts": counts}


func _overtaking() -> Dictionary:
	var many_rows := PackedFloat32Array()
	many_rows.resize(64 * int(_settings.large_rows))
	var few_rows := {"x": many_rows.slice(0, 64)}
	var devices := {}
	for device: String in ["renderer"] if _settings.device == "renderer" else ["cpu", "vulkan"]:
		var large := _add_network(_model("large"), device)
		var small := _add_network(_model("network"), device)
		await small.run_async(few_rows)
		await large.run_async({"x": many_rows.slice(0, 64 * 4096)})
		var run := {"large": 0, "small": []}
		var began := Engine.get_process_frames()
		var on_answer := func(_outputs: Dictionary) -> void:
			run.large = Engine.get_process_frames() - began
		large.run_async({"x": many_rows}).connect(on_answer)
		while run.large == 0:
			var asked := Engine.get_process_frames()
			await small.run_async(few_rows)
			run.small.append(Engine.get_process_frames() - asked)
		devices[device] = run
	return {"devices": devices}


# Returns the GPU time that a frame has been brought to.
func _add_scene() -> float:
	var screen := ColorRect.new()
	screen.size = get_viewport().get_visible_rect().size
	var material := ShaderMaterial.new()
	var shader := Shader.new()
	shader.code = SCENE
	material.shader = shader
	screen.material = material
	add_child(screen)
	var viewport := get_viewport().get_viewport_rid()
	RenderingServer.viewport_set_measure_render_time(viewport, true)
	var turns := 20.0
	var taken := 0.0
	for attempt in 8:
		turns *= clampf(_settings.scene_ms / taken, 0.1, 10.0) if taken else 1.0
		screen.material.set_shader_parameter(&"turns", int(turns))
		for frame in 10:
			await get_tree().process_frame
		taken = RenderingServer.viewport_get_measured_render_time_gpu(viewport)
	return taken


func _add_network(model: Model, device: String) -> Network:
	var node := Network.new()
	node.model = model
	node.device = device
	node.epochs = 0
	node.batch_size = _settings.batch
	node.failed.connect(get_tree().quit.bind(1).unbind(1))
	add_child(node)
	return node


func _model(name_of_file: String) -> Model:
	var model := Model.new()
	model.load_file("res://%s.kpmodel" % name_of_file)
	return model


func _note(_iteration: int, _loss: float, advanced: Dictionary, node: Node) -> void:
	advanced[node] = true


func _start_counting_frames() -> void:
	for frame in 5:
		await get_tree().process_frame
	_frames.clear()


func _wait(seconds: float) -> void:
	await get_tree().create_timer(seconds).timeout
