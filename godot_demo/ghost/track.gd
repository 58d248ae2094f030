extends Control
## A closed road.

const HALF_WIDTH := 46.0
const CORNERS: Array[Vector2] = [
	Vector2(420, 620),
	Vector2(740, 610),
	Vector2(820, 440),
	Vector2(650, 340),
	Vector2(770, 170),
	Vector2(580, 90),
	Vector2(420, 250),
	Vector2(220, 110),
	Vector2(100, 300),
	Vector2(170, 560),
]

var length := 0.0

var _curve := Curve2D.new()


func _init() -> void:
	var count := CORNERS.size()
	for index in count + 1:
		var tangent := (CORNERS[(index + 1) % count] - CORNERS[index - 1]) * 0.22
		_curve.add_point(CORNERS[index % count], -tangent, tangent)
	_curve.bake_interval = 10.0
	length = _curve.get_baked_length()


func _draw() -> void:
	var middle := PackedVector2Array()
	for step in 241:
		middle.append(pose_at(length * step / 240.0).origin)
	var overlapping := middle + middle.slice(1, 3)
	draw_polyline(overlapping, Color(0.33, 0.38, 0.52), 2.0 * HALF_WIDTH + 5.0, true)
	draw_polyline(overlapping, Color(0.125, 0.14, 0.195), 2.0 * HALF_WIDTH, true)
	for step in range(0, 240, 4):
		draw_polyline(middle.slice(step, step + 3), Color(1, 1, 1, 0.13), 2.0, true)
	draw_set_transform_matrix(pose_at(0.0))
	var side := HALF_WIDTH / 5.0
	for row in 10:
		draw_rect(Rect2(row % 2 * side, row * side - HALF_WIDTH, side, side), Color(1, 1, 1, 0.7))


## The middle of the road at a distance along it, with x pointing ahead.
func pose_at(distance: float) -> Transform2D:
	var place := _curve.sample_baked(fposmod(distance, length))
	var ahead := _curve.sample_baked(fposmod(distance + 5.0, length))
	return Transform2D(place.angle_to_point(ahead), place)


func distance_of(place: Vector2) -> float:
	return _curve.get_closest_offset(place)
