@tool
extends RefCounted
## Coloured lines that show what a sensor covers and what it has found, in 2D or in 3D.

const IDLE := Color(0.56, 0.83, 1.0, 0.45)
const UNGROUPED := Color(0.9, 0.92, 0.96)
const GROUPS: Array[Color] = [
	Color("7ee0a8"), Color("ff6b6b"), Color("ffd166"), Color("c792ea"), Color("5fb2ff")
]

## The two ends of each line, in the sensor's own space.
var points := []
## One for each line.
var colors := PackedColorArray()


static func color_of_group(index: int) -> Color:
	return GROUPS[index % GROUPS.size()]


## From one ray's nearness and groups, which are empty before it has been cast.
static func color_of_ray(ray: PackedFloat32Array) -> Color:
	if ray.is_empty() or ray[0] == 0.0:
		return IDLE
	return color_of_group(ray.find(1.0, 1) - 1) if ray.rfind(1.0) > 0 else UNGROUPED


func add(from: Variant, to: Variant, color: Color) -> void:
	points.append_array([from, to])
	colors.append(color)


func add_loop(corners: Array, color: Color) -> void:
	for index in corners.size():
		add(corners[index - 1], corners[index], color)


func add_rect(rect: Rect2, color: Color) -> void:
	var across := Vector2(rect.size.x, 0)
	add_loop([rect.position, rect.position + across, rect.end, rect.end - across], color)


## The first metre of a camera's view, for a picture with the proportions of [param shape].
func add_frustum(camera: Camera3D, shape: Vector2, color: Color) -> void:
	var is_flat := camera.projection == Camera3D.PROJECTION_ORTHOGONAL
	var half := camera.size / 2.0 if is_flat else tan(deg_to_rad(camera.fov / 2.0))
	var reach := shape * half / (shape.x if camera.keep_aspect == Camera3D.KEEP_WIDTH else shape.y)
	var corners := []
	for side: Vector2 in [Vector2(-1, -1), Vector2(1, -1), Vector2(1, 1), Vector2(-1, 1)]:
		corners.append(Vector3(side.x * reach.x, side.y * reach.y, -1))
		add(corners[-1] + Vector3.BACK if is_flat else Vector3.ZERO, corners[-1], color)
	add_loop(corners, color)
