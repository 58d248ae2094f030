extends Button
## One spell: its shape, the examples that it has, and how much the last stroke looked like it.

const Strokes := preload("strokes.gd")

var spell := ""
var wanted := 0
var examples := 0:
	set(value):
		examples = value
		queue_redraw()
var chance := 0.0:
	set(value):
		chance = value
		queue_redraw()
var is_chosen := false:
	set(value):
		is_chosen = value
		queue_redraw()


func _init() -> void:
	custom_minimum_size.y = 64.0
	focus_mode = Control.FOCUS_NONE
	tooltip_text = "Add an example of this spell"


func _draw() -> void:
	var colour: Color = Strokes.COLOURS[spell]
	var font := get_theme_font(&"font")
	var box := StyleBoxFlat.new()
	box.set_corner_radius_all(8)
	box.bg_color = Color(colour, 0.2 * chance)
	box.border_color = colour
	box.set_border_width_all(2 if is_chosen else 0)
	draw_style_box(box, Rect2(Vector2.ZERO, size))
	var placed := Transform2D(0.0, Vector2(17, 17), 0.0, Vector2(36, size.y / 2.0))
	draw_polyline(placed * Strokes.suggestion(spell), colour, 2.0, true)
	draw_string(font, Vector2(72, 28), spell, HORIZONTAL_ALIGNMENT_LEFT, -1, 17)
	for index in clampi(examples, wanted, 10):
		var shade := colour if index < examples else Color(1, 1, 1, 0.14)
		draw_circle(Vector2(77 + 14 * index, 44), 4.0, shade, true, -1.0, true)
	if chance >= 0.005:
		var share := "%d%%" % roundi(100.0 * chance)
		draw_string(font, Vector2(0, 39), share, HORIZONTAL_ALIGNMENT_RIGHT, size.x - 16.0, 20)
