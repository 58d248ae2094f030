extends KomputeAgent
## One of the crowd. It earns a reward for nearing its beacon, and a penalty for falling in a pit.

signal flight_ended(arrived: bool)

const Course := preload("course.gd")
const TOP_SPEED := 260.0
const TURN_RATE := 5.0
const LONGEST_FLIGHT := 10.0

var course: Course
var colour := 0
var place := Vector2.ZERO
var heading := Vector2.RIGHT
var turn := 0.0
var thrust := 0.0

var _flown := 0.0
# Looked up once for each decision, which is often enough.
var _pit := Vector2.INF


func _ready() -> void:
	launch()
	# So that they do not all run out of time together.
	_flown = randf() * LONGEST_FLIGHT


func launch() -> void:
	place = Vector2(randf_range(20.0, 150.0), randf_range(30.0, Course.AREA.y - 30.0))
	heading = Vector2.from_angle(randf() * TAU)
	_flown = 0.0
	_pit = Vector2.INF


func fly(delta: float) -> void:
	var beacon := course.beacons[colour]
	var before := place.distance_to(beacon)
	heading = heading.rotated(turn * TURN_RATE * delta)
	place += heading * TOP_SPEED * (0.6 + 0.4 * thrust) * delta
	place = place.clamp(Vector2.ZERO, Course.AREA)
	_flown += delta
	var distance := place.distance_to(beacon)
	add_reward((before - distance) / Course.AREA.x)
	var arrived := distance < Course.BEACON_RADIUS
	var fell := place.distance_to(_pit) < Course.PIT_RADIUS
	if arrived or fell or _flown > LONGEST_FLIGHT:
		add_reward(float(arrived) - float(fell))
		end_episode(not (arrived or fell))
		flight_ended.emit(arrived)
		launch()


# The direction and the nearness of its beacon and of the nearest pit, as the dart sees them.
func _observe() -> Variant:
	_pit = course.nearest_pit(place)
	var angle := -heading.angle()
	var beacon := (course.beacons[colour] - place).rotated(angle)
	var pit := (_pit - place).rotated(angle)
	var to_beacon := beacon.normalized()
	var nearness := Course.PIT_RADIUS / maxf(pit.length(), Course.PIT_RADIUS)
	var to_pit := pit.normalized() * nearness
	return PackedFloat32Array([to_beacon.x, to_beacon.y, beacon.length(), to_pit.x, to_pit.y])


func _act(row: PackedFloat32Array) -> void:
	turn = row[0]
	thrust = row[1]
