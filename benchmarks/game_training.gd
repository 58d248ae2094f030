extends "game_part.gd"
## 256 agents that chase targets: in a KomputeTrainingRun, or with no brain and no observing.
##
## As "bodies" they move through the physics server among walls. As "points" they only add their
## velocity, which is about the least that a game can do.

const Agent := preload("res://addons/kompute/nodes/agent.gd")
const COUNT := 256
const INTERVAL := 4
const EPISODE_TICKS := 200
const SPEED := 150.0
const REACH := 200.0

var _chasers: Array[Chaser] = []
var _run: Node
# The ticks of training and their time, which leave the start-up and the evaluations out.
var _is_warm := false
var _is_timed := false
var _ticks := 0
var _spent_ms := 0.0
var _tick_began := 0


class Chaser:
	extends Agent
	var body: Node2D
	var target := Vector2.ZERO
	var velocity := Vector2.ZERO
	var age := randi() % EPISODE_TICKS
	var seen := PackedFloat32Array()

	func _physics_process(delta: float) -> void:
		var before := body.position.distance_to(target)
		if body is CharacterBody2D:
			body.velocity = velocity
			body.move_and_slide()
		else:
			body.position += velocity * delta
		add_reward((before - body.position.distance_to(target)) / REACH)
		age += 1
		if age % EPISODE_TICKS == 0:
			end_episode(true)
			target = Vector2.from_angle(randf() * TAU) * REACH

	func _observe() -> Variant:
		var way := target - body.position
		seen = [way.x, way.y, velocity.x, velocity.y, body.position.x, body.position.y]
		seen.resize(16)
		return seen

	func _act(row: PackedFloat32Array) -> void:
		velocity = Vector2(row[0], row[1]) * SPEED


func _physics_process(_delta: float) -> void:
	if _is_timed:
		_ticks += 1
		_spent_ms += _since(_tick_began)
	_is_timed = _is_warm and not _run.is_evaluating()
	_tick_began = Time.get_ticks_usec()


func _measure(settings: Dictionary) -> Dictionary:
	seed(0)
	var began := Time.get_ticks_usec()
	var brain := _add_node("brain") if settings.device else null
	for index in COUNT:
		_add_chaser(brain if brain else self, settings.scene == "bodies")
	for side in 4 if settings.scene == "bodies" else 0:
		var wall := StaticBody2D.new()
		var shape := RectangleShape2D.new()
		shape.size = Vector2(20, 3 * REACH)
		wall.rotation = side * PI / 2.0
		wall.position = Vector2.from_angle(wall.rotation) * 1.2 * REACH
		add_child(_shaped(wall, shape))
	if not brain:
		return {"rate": await _rate_with_no_brain(settings.steps)}
	brain.observations = ["sight[16]"]
	brain.actions = ["move[2]"]
	brain.rollout = 16 * COUNT
	brain.device = settings.device
	_run = load(ADDON + "nodes/training_run.gd").new()
	_run.steps = settings.steps
	_run.model_path = "res://chasers.kpmodel"
	_run.resume = false
	var readings := {"updates": 0, "scores": []}
	brain.progress.connect(func(_count: int, _loss: float) -> void: readings.updates += 1)
	brain.progress.connect(func(count: int, _loss: float) -> void: _is_warm = count >= 2)
	_run.evaluated.connect(func(score: float) -> void: readings.scores.append(score))
	add_child(_run)
	await _run.finished
	readings.rollouts = brain._host().learning.rollouts
	readings.rate = 1000.0 * COUNT * _ticks / INTERVAL / _spent_ms
	return readings.merged({"whole": _since(began) / 1000.0, "device": brain.get_device_reason()})


func _rate_with_no_brain(steps: int) -> float:
	var decisions := ceili(steps / float(COUNT))
	var began := Time.get_ticks_usec()
	for decision in decisions:
		for chaser in _chasers:
			chaser.velocity = chaser.body.position.direction_to(chaser.target) * SPEED
		for tick in INTERVAL:
			await get_tree().physics_frame
	return 1000.0 * COUNT * decisions / _since(began)


func _add_chaser(parent: Node, has_physics: bool) -> void:
	var chaser := Chaser.new()
	chaser.body = (
		_shaped(CharacterBody2D.new(), CircleShape2D.new()) if has_physics else Node2D.new()
	)
	# They pass through each other.
	chaser.body.set(&"collision_layer", 0)
	chaser.add_child(chaser.body)
	parent.add_child(chaser)
	_chasers.append(chaser)


static func _shaped(body: Node2D, shape: Shape2D) -> Node2D:
	var collider := CollisionShape2D.new()
	collider.shape = shape
	body.add_child(collider)
	return body
