extends "../learning_demo.gd"
## A ghost car learns to drive by imitating the player, while the player drives.

const Car := preload("car.gd")

const LONGEST_STANDSTILL := 1.0

var _watched := 0.0
var _standstill := 0.0

@onready var _ghost: Car = %Ghost


# This replaces the usual clock with one that runs only while the brain watches the player drive.
func _physics_process(delta: float) -> void:
	if _brain.mode == "imitate" and %Player/Driver.is_driving():
		_watched += delta
	%Watched.text = "%d s" % _watched
	# It stays in the pits until it has seen something.
	var has_seen := _watched > 1.0
	_ghost.visible = has_seen
	_ghost.set_physics_process(has_seen)
	_standstill = _standstill + delta if _ghost.speed < 1.0 else 0.0
	if _standstill > LONGEST_STANDSTILL:
		_standstill = 0.0
		# The player is seldom at a standstill, so the ghost may never have seen how to pull away.
		_ghost.put_back(Car.TOP_SPEED / 2.0)


func _restart() -> void:
	_watched = 0.0
	%GhostLap.text = "–"


func _on_player_lap_ended(seconds: float) -> void:
	%PlayerLap.text = "%.2f s" % seconds


func _on_ghost_lap_ended(seconds: float) -> void:
	%GhostLap.text = "%.2f s" % seconds
