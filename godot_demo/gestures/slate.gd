extends Control
## Where the player draws.

signal drawn(stroke: PackedVector2Array)

const Strokes := preload("strokes.gd")
const SMALLEST_STROKE := 24.0

var _suggestion := PackedVector2Array()
var _stroke := PackedVector2Array()
var _is_drawing := false
var _ink := Color.WHITE
var _fade: Tween
var _opacity := 1.0:
	set(value):
		_opacity = value
		queue_redraw()

@onready var _sparks: CPUParticles2D = $Sparks


func _gui_input(event: InputEvent) -> void:
	if event is InputEventMouseButton and event.button_index == MOUSE_BUTTON_LEFT:
		if event.pressed:
			_begin(event.position)
		elif _is_drawing:
			_end()
	elif event is InputEventMouseMotion and _is_drawing:
		if event.position.distance_to(_stroke[-1]) > 3.0:
			_stroke.append(event.position)
			queue_redraw()


func _draw() -> void:
	var centre := size / 2.0 + Vector2(0, 30)
	var radius := minf(size.x, size.y) * 0.38
	var faint := Color(0.5, 0.6, 1.0, 0.1)
	for ring: float in [1.0, 0.93]:
		draw_arc(centre, radius * ring, 0.0, TAU, 96, faint, 1.0, true)
	for mark in 48:
		var way := Vector2.UP.rotated(TAU * mark / 48.0) * radius
		draw_line(centre + way * 0.93, centre + way * (0.96 if mark % 4 else 1.0), faint, 1.0, true)
	if _suggestion:
		var dots := Strokes.resampled(_suggestion, 44)
		for index in dots.size():
			var shade := Color(1, 1, 1, 0.22 if index else 0.6)
			draw_circle(
				centre + dots[index] * radius * 0.6, 2.5 if index else 7.0, shade, true, -1, true
			)
	if _stroke.size() > 1:
		for width: float in [26.0, 16.0, 9.0]:
			draw_polyline(_stroke, Color(_ink, _opacity * 1.8 / width), width, true)
		draw_polyline(_stroke, Color(_ink.lightened(0.5), _opacity), 3.0, true)


## Shows a dotted shape to follow, or none if it is empty.
func suggest(shape: PackedVector2Array) -> void:
	_suggestion = shape
	queue_redraw()


## Turns the latest stroke into sparks.
func burn(colour: Color) -> void:
	if _is_drawing or _stroke.size() < 2:
		return
	_ink = colour
	_sparks.emission_points = Strokes.resampled(_stroke, 120)
	_sparks.color = colour.lightened(0.2)
	_sparks.restart()


func _begin(place: Vector2) -> void:
	if _fade:
		_fade.kill()
	_stroke = [place]
	_is_drawing = true
	_ink = Color(0.8, 0.87, 1.0)
	_opacity = 1.0


func _end() -> void:
	_is_drawing = false
	_fade = create_tween()
	_fade.tween_property(self, "_opacity", 0.0, 0.8).set_delay(0.6)
	if Strokes.bounds_of(_stroke).size.length() > SMALLEST_STROKE:
		drawn.emit(_stroke)
