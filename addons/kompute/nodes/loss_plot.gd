@tool
@icon("../icons/loss_plot.svg")
class_name KomputeLossPlot
extends Control
## Draws how a loss, a reward or any other number changes during training.
##
## Set [member source] to a node that trains, or feed the plot with [method add_value].

# Beyond this, neighbours are averaged in pairs, so a long run costs no more than a short one.
const _MOST_POINTS := 256
const _MARGIN := 8.0

## A node that trains, whose loss is plotted, or a [KomputeTrainingRun], whose scores are. Each
## training starts the curve again.
@export var source: Node:
	set(value):
		_listen(false)
		source = value
		_listen(true)
		update_configuration_warnings()
## Written in the top left corner. With an empty title, no text is drawn at all.
@export var title := "Loss":
	set(value):
		title = value
		queue_redraw()
## The colour of the curve.
@export var color := Color("8fd3ff"):
	set(value):
		color = value
		queue_redraw()
## Gives each power of ten the same height, which shows the late, small gains.
@export var log_scale := false:
	set(value):
		log_scale = value
		queue_redraw()

# Each point is the mean step and value of _stride values. The last may have fewer so far.
var _points := PackedVector2Array()
var _stride := 1
var _in_last := 0
var _latest := Vector2.ZERO
var _is_finished := false


func _get_configuration_warnings() -> PackedStringArray:
	if is_instance_valid(source) and not source.has_signal(&"progress"):
		return [
			"Source has no progress signal. Choose a node that trains, such as a KomputeNetwork."
		]
	return []


func _get_minimum_size() -> Vector2:
	return Vector2(96, 48)


func _draw() -> void:
	draw_rect(Rect2(Vector2.ZERO, size), Color(0, 0, 0, 0.25))
	var area := Rect2(Vector2.ZERO, size).grow(-_MARGIN)
	if title:
		area = area.grow_side(SIDE_TOP, -_draw_text(area))
	for line in 4:
		var y := area.position.y + area.size.y * line / 3.0
		draw_line(Vector2(0, y), Vector2(size.x, y), Color(1, 1, 1, 0.05))
	if _points.size() < 2 or not area.has_area():
		return
	var curve := _fitted(area)
	_draw_under(curve)
	draw_polyline(curve, color, 1.5, true)
	draw_circle(curve[-1], 3.5, color, true, -1.0, true)


## Extends the curve by one step. A value that is not finite is skipped.
func add_value(value: float) -> void:
	_add(Vector2(_latest.x + 1.0, value))


## Replaces the curve.
func set_values(values: PackedFloat32Array) -> void:
	clear()
	var gap := ceili(values.size() / (4.0 * _MOST_POINTS))
	for index in range(0, values.size() - 1, maxi(gap, 1)):
		_add(Vector2(index + 1, values[index]))
	if values:
		_add(Vector2(values.size(), values[-1]))


## The steps and values that are drawn. On a long curve, each is the mean of its neighbours.
func get_points() -> PackedVector2Array:
	return _points.duplicate()


## Removes the curve.
func clear() -> void:
	_points.clear()
	_stride = 1
	_in_last = 0
	_latest = Vector2.ZERO
	queue_redraw()


func _add(point: Vector2) -> void:
	if not point.is_finite():
		return
	if _in_last == 0 and _points.size() == _MOST_POINTS:
		var halved := PackedVector2Array()
		for index in range(0, _MOST_POINTS, 2):
			halved.append(_points[index].lerp(_points[index + 1], 0.5))
		_points = halved
		_stride *= 2
	if _in_last == 0:
		_points.append(point)
	_points[-1] = _points[-1].lerp(point, 1.0 / (_in_last + 1))
	_in_last = (_in_last + 1) % _stride
	_latest = point
	queue_redraw()


# As one strip of triangles: a polygon would have to be triangulated, which fails on a flat curve.
func _draw_under(curve: PackedVector2Array) -> void:
	var count := curve.size()
	var dropped := Transform2D(Vector2.RIGHT, Vector2.ZERO, Vector2(0, size.y)) * curve
	var corners := PackedInt32Array()
	for top in count - 1:
		corners.append_array([top, top + 1, top + count, top + 1, top + count, top + count + 1])
	var shade := [Color(color, 0.12)]
	RenderingServer.canvas_item_add_triangle_array(
		get_canvas_item(), corners, curve + dropped, shade
	)


# Returns the height that the text takes.
func _draw_text(area: Rect2) -> float:
	var font := get_theme_font(&"font", &"Label")
	var font_size := roundi(get_theme_font_size(&"font_size", &"Label") * 0.87)
	var ink := get_theme_color(&"font_color", &"Label")
	var place := area.position + Vector2(0, font.get_ascent(font_size))
	draw_string(font, place, title, HORIZONTAL_ALIGNMENT_LEFT, -1, font_size, Color(ink, 0.65))
	if _points:
		var figure := "%.*f" % [4 if absf(_latest.y) < 1.0 else 2, _latest.y]
		draw_string(font, place, figure, HORIZONTAL_ALIGNMENT_RIGHT, area.size.x, font_size, ink)
	return font.get_height(font_size) + _MARGIN


func _fitted(area: Rect2) -> PackedVector2Array:
	var curve := _points.duplicate()
	if log_scale:
		for index in curve.size():
			curve[index].y = log(maxf(curve[index].y, 1e-9))
	var bounds := Rect2(curve[0] if log_scale else Vector2(curve[0].x, 0.0), Vector2.ZERO)
	for point in curve:
		bounds = bounds.expand(point)
	for index in curve.size():
		var share := (curve[index] - bounds.position) / bounds.size.maxf(1e-9)
		curve[index] = area.position + area.size * Vector2(share.x, 1.0 - share.y)
	return curve


func _listen(is_wanted: bool) -> void:
	if Engine.is_editor_hint() or not is_instance_valid(source):
		return
	var handlers := {"progress": _on_progress, "trained": _on_trained, "finished": _on_finished}
	# A training run's progress has no loss.
	if source.has_signal(&"evaluated"):
		handlers = {"started": clear, "evaluated": add_value}
	for event: String in handlers:
		if source.has_signal(event):
			source.call(&"connect" if is_wanted else &"disconnect", event, handlers[event])


func _on_progress(iteration: int, loss: float) -> void:
	if _is_finished or iteration <= _latest.x:
		clear()
	_is_finished = false
	_add(Vector2(iteration, loss))


# Progress comes once a frame, which is too coarse for a training that took only a few.
func _on_trained() -> void:
	if source.has_method(&"get_loss_history"):
		set_values(source.get_loss_history())


func _on_finished(_ok: bool) -> void:
	_is_finished = true
