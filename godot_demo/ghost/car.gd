extends Node2D
## A car that is slow off the road, and is put back on it when it is lost or stuck.

signal lap_ended(seconds: float)

const Track := preload("track.gd")
const TOP_SPEED := 300.0
const OFF_ROAD_SPEED := 70.0
const TURN_RATE := 3.2
const LOOK_AHEAD: Array[float] = [50.0, 100.0, 170.0]
const BODY: Array[Vector2] = [
	Vector2(17, -5),
	Vector2(17, 5),
	Vector2(8, 9),
	Vector2(-15, 9),
	Vector2(-15, -9),
	Vector2(8, -9)
]

@export var track: Track
@export var colour := Color.WHITE

## Each is -1, 0 or 1.
var steering := 0
var pedal := 0
var speed := 0.0
## The distance along the road since the start, less any driven backwards.
var travelled := 0.0

var _laps := 0
var _lap_seconds := 0.0
var _trail := PackedVector2Array()


func _ready() -> void:
	put_back()


func _physics_process(delta: float) -> void:
	var most := TOP_SPEED if absf(_sideways()) < Track.HALF_WIDTH else OFF_ROAD_SPEED
	var wanted := most if pedal > 0 else 0.0
	var push := 600.0 if pedal < 0 or speed > most else (260.0 if pedal > 0 else 90.0)
	speed = move_toward(speed, wanted, push * delta)
	rotation += steering * TURN_RATE * minf(speed / 100.0, 1.0) * delta
	position += transform.x * speed * delta
	var moved := wrapf(track.distance_of(position) - travelled, -track.length / 2, track.length / 2)
	travelled += moved if absf(moved) < Track.HALF_WIDTH else 0.0
	if absf(_sideways()) > 2.0 * Track.HALF_WIDTH or absf(moved) >= Track.HALF_WIDTH:
		put_back()
	_count_laps(delta)
	_trail = _trail.slice(-40) + PackedVector2Array([position])
	queue_redraw()


func _draw() -> void:
	if _trail.size() > 1:
		var shades := PackedColorArray()
		for index in _trail.size():
			shades.append(Color(colour, 0.35 * index / _trail.size()))
		draw_polyline_colors(_trail * transform, shades, 7.0, true)
	draw_colored_polygon(BODY, colour)
	draw_polyline(BODY + [BODY[0]], colour, 1.5, true)
	draw_rect(Rect2(1, -6, 6, 12), Color(0, 0, 0, 0.55))


func put_back(new_speed := 0.0) -> void:
	transform = track.pose_at(travelled)
	speed = new_speed
	_trail.clear()


## The speed, the place across the road, and the bearing of the road at three distances ahead.
func senses() -> Dictionary:
	var bearings := PackedFloat32Array()
	for distance in LOOK_AHEAD:
		bearings.append(transform.x.angle_to(track.pose_at(travelled + distance).origin - position))
	return {"speed": speed, "sideways": _sideways(), "road": bearings}


func _sideways() -> float:
	return (position * track.pose_at(travelled)).y


func _count_laps(delta: float) -> void:
	_lap_seconds += delta if travelled > 1.0 else 0.0
	if travelled > (_laps + 1) * track.length:
		_laps += 1
		lap_ended.emit(_lap_seconds)
		_lap_seconds = 0.0
