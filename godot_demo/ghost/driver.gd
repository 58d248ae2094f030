extends KomputeAgent
## Drives its parent: by the keyboard if it is the demonstrator, and otherwise by the brain.

const Car := preload("car.gd")

@onready var _car: Car = get_parent()


func _physics_process(_delta: float) -> void:
	if is_demonstrator:
		_car.steering = roundi(Input.get_axis(&"ui_left", &"ui_right"))
		_car.pedal = roundi(Input.get_axis(&"ui_down", &"ui_up"))


## Whether the player is doing anything worth copying. A ghost should not learn to stay parked.
func is_driving() -> bool:
	return _car.pedal > 0 or _car.speed > Car.OFF_ROAD_SPEED


func _observe() -> Variant:
	return _car.senses()


func _demonstrate() -> Variant:
	return {"steering": _car.steering + 1, "pedal": _car.pedal + 1} if is_driving() else null


func _act(_row: PackedFloat32Array) -> void:
	_car.steering = get_action("steering") - 1
	_car.pedal = get_action("pedal") - 1
