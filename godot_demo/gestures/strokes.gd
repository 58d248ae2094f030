extends RefCounted
## The spells' suggested shapes, and how a stroke becomes a row of numbers.

const POINTS := 16
const COLOURS := {
	"Fire": Color("ff8a65"),
	"Shield": Color("ffd166"),
	"Lightning": Color("c39bff"),
	"Wave": Color("5fb2ff"),
}


## A shape that fits the square from -1 to 1. Players may draw anything else instead.
static func suggestion(spell: String) -> PackedVector2Array:
	if spell == "Fire":
		return [Vector2(-1, 0.8), Vector2(0, -1), Vector2(1, 0.8), Vector2(-0.8, 0.8)]
	if spell == "Lightning":
		return [Vector2(0.35, -1), Vector2(-0.55, 0.15), Vector2(0.55, -0.15), Vector2(-0.35, 1)]
	var shape := PackedVector2Array()
	for step in 49:
		var turn := TAU * step / 48.0
		var wave := Vector2(step / 24.0 - 1.0, -0.45 * sin(1.5 * turn))
		shape.append(wave if spell == "Wave" else Vector2.UP.rotated(0.95 * turn))
	return shape


## Evenly spaced points along the stroke, centred and scaled, so that its place, size and speed do
## not matter.
static func features(stroke: PackedVector2Array) -> PackedVector2Array:
	var points := resampled(stroke, POINTS)
	var bounds := bounds_of(points)
	var scale := 2.0 / maxf(bounds.size[bounds.size.max_axis_index()], 1e-3)
	return (
		Transform2D.IDENTITY.translated(-bounds.get_center()).scaled(Vector2.ONE * scale) * points
	)


static func resampled(stroke: PackedVector2Array, count: int) -> PackedVector2Array:
	var distances := PackedFloat32Array([0.0])
	for index in range(1, stroke.size()):
		distances.append(distances[-1] + stroke[index].distance_to(stroke[index - 1]))
	var points := PackedVector2Array()
	for step in count:
		var wanted := distances[-1] * step / (count - 1.0)
		var after := clampi(distances.bsearch(wanted), 1, stroke.size() - 1)
		var gap := maxf(distances[after] - distances[after - 1], 1e-6)
		points.append(stroke[after - 1].lerp(stroke[after], (wanted - distances[after - 1]) / gap))
	return points


static func bounds_of(points: PackedVector2Array) -> Rect2:
	var bounds := Rect2(points[0], Vector2.ZERO)
	for point in points:
		bounds = bounds.expand(point)
	return bounds
