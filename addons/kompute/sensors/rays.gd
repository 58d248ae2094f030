@tool
extends RefCounted
## Casts a sensor's rays. Godot's queries have the same members in 2D and 3D, so this serves both.

const Filter := preload("filter.gd")
const Lines := preload("lines.gd")
const MOST_OVERLAPS := 32

# Where each ray ends, in the sensor's space: a PackedVector2Array or a PackedVector3Array.
var _ends: Variant
var _ray: RefCounted
# The query that moves a ball along a thick ray, or null.
var _sweep: RefCounted
var _latest := PackedFloat32Array()


## [param ball] is a circle or a sphere that gives the rays thickness, or null.
func _init(ends: Variant, ball: Resource) -> void:
	_ends = ends
	if ends is PackedVector2Array:
		_ray = PhysicsRayQueryParameters2D.new()
		_sweep = PhysicsShapeQueryParameters2D.new() if ball else null
	else:
		_ray = PhysicsRayQueryParameters3D.new()
		_sweep = PhysicsShapeQueryParameters3D.new() if ball else null
	if ball:
		_sweep.shape = ball


## Angles in radians, evenly spaced around 0 and rising. A full circle has no ray twice.
static func fan(count: int, degrees: float) -> PackedFloat64Array:
	var gaps := count if degrees >= 360.0 else maxi(count - 1, 1)
	var middle := floorf(count / 2.0) if degrees >= 360.0 else (count - 1) / 2.0
	var angles := PackedFloat64Array()
	for index in count:
		angles.append((index - middle) * deg_to_rad(minf(degrees, 360.0)) / gaps)
	return angles


## For each ray its nearness, and then 1 or 0 for each group.
func cast(space: Object, pose: Variant, filter: Filter) -> PackedFloat32Array:
	var stride := 1 + filter.groups.size()
	var values := PackedFloat32Array()
	values.resize(_ends.size() * stride)
	var origin: Variant = pose.origin
	var length: float = _ends[0].length()
	filter.configure(_ray)
	_ray.from = origin
	if _sweep:
		_place_ball(space, pose, filter)
	var start := 0
	for end: Variant in pose * _ends:
		_ray.to = end
		var hit: Dictionary = space.intersect_ray(_ray)
		var groups: Variant = filter.groups_of(hit.collider) if hit else []
		while groups == null:
			Filter.pass_through(_ray, hit)
			hit = space.intersect_ray(_ray)
			groups = filter.groups_of(hit.collider) if hit else []
		if _sweep:
			var grazed := _roll_ball(space, pose, hit.position if hit else end, filter)
			if grazed:
				hit = grazed
				groups = filter.groups_of(hit.collider)
		if hit:
			values[start] = maxf(1.0 - origin.distance_to(hit.position) / length, 0.0)
			for group: int in groups:
				values[start + 1 + group] = 1.0
		start += stride
	_latest = values.duplicate()
	return values


## Each ray as far as it last reached, in the colour of what it hit.
func lines() -> Lines:
	var found := Lines.new()
	var stride := roundi(float(_latest.size()) / _ends.size())
	for index: int in _ends.size():
		var values := _latest.slice(index * stride, (index + 1) * stride)
		var end: Variant = _ends[index] * (1.0 - values[0] if values else 1.0)
		found.add(end * 0.0, end, Lines.color_of_ray(values))
		if _sweep:
			_add_ball(found, end, found.colors[-1])
	return found


# Physics cannot sweep against what the ball touches from the start. The thin ray still finds that.
func _place_ball(space: Object, pose: Variant, filter: Filter) -> void:
	filter.configure(_sweep)
	_sweep.transform = pose
	_sweep.motion *= 0.0
	for hit: Dictionary in space.intersect_shape(_sweep, MOST_OVERLAPS):
		Filter.pass_through(_sweep, hit)


# The first hit on the way to the end, whose position is the ball's centre. It may be empty.
func _roll_ball(space: Object, pose: Variant, end: Variant, filter: Filter) -> Dictionary:
	var motion: Variant = end - pose.origin
	while true:
		_sweep.transform = pose
		_sweep.motion = motion
		# The shares of the way at which it is still free, and at which it touches.
		var shares: PackedFloat32Array = space.cast_motion(_sweep)
		if shares[0] == 1.0:
			break
		_sweep.transform = pose.translated(motion * shares[1])
		_sweep.motion *= 0.0
		# A margin, since the sweep stops where the two only just touch.
		_sweep.margin = 0.02 * _sweep.shape.radius
		var hits: Array[Dictionary] = space.intersect_shape(_sweep, 1)
		_sweep.margin = 0.0
		if hits.is_empty():
			break
		if filter.groups_of(hits[0].collider) != null:
			return hits[0].merged({"position": _sweep.transform.origin})
		Filter.pass_through(_sweep, hits[0])
	return {}


func _add_ball(found: Lines, centre: Variant, color: Color) -> void:
	var corners := []
	for step in 16:
		var spoke: Vector2 = Vector2.from_angle(step * TAU / 16.0) * _sweep.shape.radius
		corners.append(centre + (spoke if centre is Vector2 else Vector3(spoke.x, 0, spoke.y)))
	found.add_loop(corners, color)
