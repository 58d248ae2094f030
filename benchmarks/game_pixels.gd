extends "game_part.gd"
## Agents learn to walk to a green target from a camera's pixels alone.

const AGENTS := 16


## It has a field to itself, and a camera that looks down on it. Lengths are in pixels.
class Seeker:
	extends "res://addons/kompute/nodes/agent.gd"

	const Camera := preload("res://addons/kompute/sensors/camera_sensor.gd")
	const STEPS: Array[Vector2] = [Vector2.LEFT, Vector2.RIGHT, Vector2.UP, Vector2.DOWN]
	const VIEW := 16
	const REACH := 1.0
	const LONGEST_EPISODE := 12

	## Whether each of its episodes ended at the target.
	var arrivals: Array[bool] = []
	var body := Node2D.new()
	var target := _square(Color.GREEN)
	var decoy := _square(Color.RED)

	var _age := 0

	func _init(field: Node2D) -> void:
		var camera := Camera.new()
		camera.size = Vector2i(VIEW, VIEW)
		camera.view_width = VIEW
		add_child(camera)
		body.add_child(self)
		for node: Node2D in [decoy, target, body]:
			field.add_child(node)
		restart()

	func restart() -> void:
		_age = 0
		body.position = Vector2.ZERO
		for square: Node2D in [target, decoy]:
			square.position = Vector2.from_angle(randf() * TAU) * randf_range(3.0, 6.0)

	# Each step costs something. If none did, a detour would be nearly as good as the way there.
	func _act(row: PackedFloat32Array) -> void:
		var before := body.position.distance_to(target.position)
		body.position += STEPS[int(row[0])]
		var distance := body.position.distance_to(target.position)
		var has_arrived := distance < REACH
		add_reward(0.1 * (before - distance) + (1.0 if has_arrived else -0.1))
		_age += 1
		if has_arrived or _age == LONGEST_EPISODE:
			arrivals.append(has_arrived)
			end_episode(not has_arrived)
			restart()

	static func _square(color: Color) -> Polygon2D:
		var square := Polygon2D.new()
		square.polygon = [Vector2(-1, -1), Vector2(1, -1), Vector2(1, 1), Vector2(-1, 1)]
		square.color = color
		return square


var _seekers: Array[Seeker] = []


func _measure(settings: Dictionary) -> Dictionary:
	seed(settings.seed)
	var brain := _add_node("brain")
	brain.actions = ["step: 4 choices"]
	brain.decision_interval = 0
	brain.seed = settings.seed
	for property: String in settings.brain:
		brain.set(property, settings.brain[property])
	for index in AGENTS:
		var field := Node2D.new()
		field.position.x = 100 * index
		_seekers.append(Seeker.new(field))
		_seekers[-1].target.visible = not settings.blind
		_seekers[-1].decoy.visible = settings.decoy
		brain.add_child(field)
	await get_tree().process_frame
	var began := Time.get_ticks_usec()
	await _train(brain, settings.steps)
	var readings := {"seconds": _since(began) / 1000.0, "device": brain.get_device_used()}
	brain.mode = "play"
	readings.trained = _share_of_arrivals(brain.decide, settings.episodes)
	for seeker in _seekers:
		seeker.get_parent().remove_child(seeker)
	readings.random = _share_of_arrivals(_walk_at_random, 10_000)
	for seeker in _seekers:
		seeker.free()
	return readings


# It is scored once, at the end, so that no choice among checkpoints flatters it.
func _train(brain: Node, steps: int) -> void:
	var run := _add_node("training_run")
	run.model_path = "res://seeker.kpmodel"
	run.steps = steps
	run.evaluation_interval = steps
	run.resume = false
	run.show_progress = false
	run.start()
	while run.is_running():
		brain.decide()
	await get_tree().process_frame


# Each agent's first few episodes count, or short ones would count more often.
func _share_of_arrivals(step: Callable, episodes: int) -> float:
	var each := ceili(float(episodes) / AGENTS)
	for seeker in _seekers:
		seeker.arrivals.clear()
		seeker.restart()
	while _seekers.any(func(seeker: Seeker) -> bool: return seeker.arrivals.size() < each):
		step.call()
	var arrived := 0.0
	for seeker in _seekers:
		arrived += seeker.arrivals.slice(0, each).count(true)
	return arrived / (each * AGENTS)


func _walk_at_random() -> void:
	for seeker in _seekers:
		seeker._act([randi() % Seeker.STEPS.size()])
