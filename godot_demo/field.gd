extends Control
## Draws the decision regions and the points, and reports where the player clicks or drags.

signal clicked(place: Vector2)

const Points := preload("points.gd")
const GRID_SIZE := Vector2i(49, 37)
const DRAG_SPACING := 26.0

## The places whose probabilities [method show_regions] needs, row by row.
var grid := PackedVector2Array()

var _placed := PackedVector3Array()
var _crowd_picture: Image
var _last_click := Vector2.INF

# The regions are painted into this only when they change, which spares a weak GPU.
@onready var _backdrop: SubViewport = $Backdrop
@onready var _regions: ShaderMaterial = ($Backdrop/Regions as ColorRect).material


func _init() -> void:
	for y in GRID_SIZE.y:
		for x in GRID_SIZE.x:
			var share := Vector2(x, y) / Vector2(GRID_SIZE - Vector2i.ONE)
			grid.append(Points.AREA.position + share * Points.AREA.size)


func _ready() -> void:
	resized.connect(_repaint)
	get_viewport().size_changed.connect(_repaint)


func _gui_input(event: InputEvent) -> void:
	var mouse := event as InputEventMouse
	if not mouse or not mouse.button_mask & MOUSE_BUTTON_MASK_LEFT:
		return
	var is_new := mouse.is_pressed() or mouse.position.distance_to(_last_click) > DRAG_SPACING
	if is_new and Rect2(Vector2.ZERO, size).has_point(mouse.position):
		_last_click = mouse.position
		clicked.emit(Points.AREA.position + mouse.position / size * Points.AREA.size)


func _draw() -> void:
	draw_texture_rect(_backdrop.get_texture(), Rect2(Vector2.ZERO, size), false)
	for point in _placed:
		var centre := (Vector2(point.x, point.y) - Points.AREA.position) / Points.AREA.size * size
		draw_circle(centre, 8.0, Color(0.04, 0.05, 0.08, 0.9), true, -1.0, true)
		draw_circle(centre, 5.5, Points.PALETTE[int(point.z)].lightened(0.1), true, -1.0, true)


func show_points(points: Points) -> void:
	_placed = points.placed
	if _crowd_picture != points.crowd_picture:
		_crowd_picture = points.crowd_picture
		_regions.set_shader_parameter(&"crowd_picture", ImageTexture.create_from_image(_crowd_picture))
		_repaint()
	queue_redraw()


## [param chances] holds, for each place of [member grid], a probability for each colour.
func show_regions(chances: PackedFloat32Array, colours: PackedInt32Array) -> void:
	if chances.size() != grid.size() * colours.size():
		return
	var width := GRID_SIZE.x * colours.size()
	var bytes := chances.to_byte_array()
	var image := Image.create_from_data(width, GRID_SIZE.y, false, Image.FORMAT_RF, bytes)
	var palette := PackedVector3Array()
	for colour in colours:
		var tint := Points.PALETTE[colour]
		palette.append(Vector3(tint.r, tint.g, tint.b))
	_regions.set_shader_parameter(&"chances", ImageTexture.create_from_image(image))
	_regions.set_shader_parameter(&"palette", palette)
	_regions.set_shader_parameter(&"class_count", colours.size())
	_repaint()


func hide_regions() -> void:
	_regions.set_shader_parameter(&"class_count", 0)
	_repaint()


func _repaint() -> void:
	_backdrop.size = Vector2i(size * get_viewport().get_final_transform().get_scale()).maxi(2)
	_backdrop.render_target_update_mode = SubViewport.UPDATE_ONCE
