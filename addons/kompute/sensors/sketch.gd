@tool
extends Node
## Draws its parent, a sensor, in the editor and for debugging.

const Lines := preload("lines.gd")
const GROUP := &"_kompute_sketches"

var _lines := Lines.new()
var _pose: Variant
# A Node2D or a MeshInstance3D. Below this plain Node, its transform is a global one.
var _drawing: Node


## Gives a sensor a sketch or takes it away, so that one which is not drawn costs nothing.
static func update(sensor: Node) -> void:
	if not sensor.is_inside_tree():
		return
	var is_wanted: bool = (
		sensor.debug_draw or Engine.is_editor_hint() or sensor.get_tree().debug_collisions_hint
	)
	if is_wanted and not sensor._sketch:
		sensor._sketch = new()
		sensor.add_child(sensor._sketch, false, INTERNAL_MODE_BACK)
	elif sensor._sketch and not is_wanted:
		sensor._sketch.free()
		sensor._sketch = null


func _init() -> void:
	# It follows a character that is moved while its agent is disabled, after the game has moved it.
	process_mode = PROCESS_MODE_ALWAYS
	process_priority = 1000
	physics_interpolation_mode = PHYSICS_INTERPOLATION_MODE_OFF
	add_to_group(GROUP)


func _process(_delta: float) -> void:
	# Godot would draw a frame after all, to free each mesh that is replaced.
	if not RenderingServer.render_loop_enabled:
		return
	var sensor := get_parent()
	var pose: Variant = sensor._pose()
	var lines: Lines = sensor._lines() if sensor.get("visible") != false else Lines.new()
	# Drawing only after a change lets the editor rest.
	if is_same(pose, _pose) and lines.points == _lines.points and lines.colors == _lines.colors:
		return
	if _drawing and typeof(pose) != typeof(_pose):
		_drawing.free()
		_drawing = null
	_pose = pose
	_lines = lines
	if Engine.is_editor_hint() and sensor is Node3D:
		sensor.update_gizmos()
	elif pose is Transform3D:
		_show_3d()
	elif pose is Transform2D:
		_show_2d()


## Cameras that sense must not see the lines.
func set_hidden(is_hidden: bool) -> void:
	if _drawing:
		_drawing.visible = not is_hidden


func _show_2d() -> void:
	if not _drawing:
		_drawing = Node2D.new()
		_drawing.z_index = RenderingServer.CANVAS_ITEM_Z_MAX
		_drawing.draw.connect(_on_draw)
		add_child(_drawing)
	_drawing.transform = _pose
	_drawing.queue_redraw()


func _on_draw() -> void:
	if _lines.points:
		_drawing.draw_multiline_colors(PackedVector2Array(_lines.points), _lines.colors)


func _show_3d() -> void:
	if not _drawing:
		var material := StandardMaterial3D.new()
		material.shading_mode = BaseMaterial3D.SHADING_MODE_UNSHADED
		material.transparency = BaseMaterial3D.TRANSPARENCY_ALPHA
		material.vertex_color_use_as_albedo = true
		material.vertex_color_is_srgb = true
		_drawing = MeshInstance3D.new()
		_drawing.mesh = ImmediateMesh.new()
		_drawing.material_override = material
		add_child(_drawing)
	_drawing.transform = _pose
	var mesh: ImmediateMesh = _drawing.mesh
	mesh.clear_surfaces()
	if _lines.points:
		mesh.surface_begin(Mesh.PRIMITIVE_LINES)
		for index in _lines.points.size():
			mesh.surface_set_color(_lines.colors[index >> 1])
			mesh.surface_add_vertex(_lines.points[index])
		mesh.surface_end()
