extends Button
## One intent: how many examples it has, and how likely it is that the last sentence meant it.

const COLOUR := Color(1.0, 0.76, 0.33)

var intent := ""
var examples := 0
var chance := 0.0
var is_chosen := false


func _init() -> void:
	custom_minimum_size.y = 36.0
	focus_mode = Control.FOCUS_NONE
	tooltip_text = "Add a way to say this"


func _draw() -> void:
	var font := get_theme_font(&"font")
	var box := StyleBoxFlat.new()
	box.set_corner_radius_all(8)
	box.bg_color = Color(COLOUR, 0.3)
	if chance >= 0.02:
		draw_style_box(box, Rect2(0, 0, size.x * chance, size.y))
		var share := "%d%%" % roundi(100.0 * chance)
		draw_string(font, Vector2(0, 24), share, HORIZONTAL_ALIGNMENT_RIGHT, size.x - 12.0, 15)
	box.bg_color = Color.TRANSPARENT
	box.border_color = COLOUR
	box.set_border_width_all(2 if is_chosen else 0)
	draw_style_box(box, Rect2(Vector2.ZERO, size))
	draw_string(font, Vector2(12, 24), intent, HORIZONTAL_ALIGNMENT_LEFT, 150, 15)
	for index in mini(examples, 8):
		draw_circle(Vector2(176 + 10 * index, 18), 3.0, Color(1, 1, 1, 0.4), true, -1.0, true)
