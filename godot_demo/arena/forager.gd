extends KomputeAgent
## The mind of one robot. It has no _observe(), since its ray sensor is all that it sees.

signal ate
signal crashed

const TOP_SPEED := 6.0
const TURN_RATE := 3.5
const LONGEST_LIFE := 15.0

var _turn := 0.0
var _throttle := 0.0
# It starts at random, so that the robots do not all run out of time together.
var _age := randf() * LONGEST_LIFE

@onready var body: CharacterBody3D = get_parent()
@onready var rays: KomputeRaySensor3D = $Rays


func _physics_process(delta: float) -> void:
	body.rotate_y(-_turn * TURN_RATE * delta)
	var speed := TOP_SPEED * lerpf(0.4, 1.0, _throttle)
	var has_crashed := body.move_and_collide(-body.basis.z * speed * delta) != null
	_age += delta
	if has_crashed:
		add_reward(-1.0)
		end_episode()
		_age = 0.0
		crashed.emit()
	elif _age > LONGEST_LIFE:
		_age = 0.0
		end_episode(true)


func eat() -> void:
	add_reward(1.0)
	ate.emit()


## Puts the robot at a place, facing anywhere.
func start_at(place: Vector3) -> void:
	body.position = place
	body.rotation.y = randf() * TAU


func _act(_row: PackedFloat32Array) -> void:
	_turn = get_action("turn") - 1
	_throttle = get_action("throttle")
