extends Control
## Draws the shopkeeper behind her counter. She nods as she speaks.

const WOOD := Color(0.42, 0.27, 0.17)
const SKIN := Color(0.93, 0.73, 0.58)
const HAIR := Color(0.62, 0.25, 0.15)
const DARK := Color(0.1, 0.08, 0.1)
const STEEL := Color(0.75, 0.8, 0.88)
const POTIONS: Array[Color] = [
	Color(0.95, 0.35, 0.4), Color(0.4, 0.85, 0.55), Color(0.37, 0.7, 1.0), Color(1.0, 0.76, 0.33)
]

var _nod := 0.0:
	set(value):
		_nod = value
		queue_redraw()


func nod() -> void:
	create_tween().tween_property(self, "_nod", 0.0, 0.6).from(TAU)


func _draw() -> void:
	draw_rect(Rect2(Vector2.ZERO, size), Color(0.13, 0.1, 0.12))
	for stripe in ceili(size.x / 64.0):
		var cloth := Color(0.7, 0.24, 0.24) if stripe % 2 else Color(0.9, 0.85, 0.74)
		draw_rect(Rect2(64 * stripe, 0, 64, 24), cloth)
		_disc(Vector2(64 * stripe + 32, 18), 32.0, cloth)
	draw_set_transform(Vector2(size.x / 2.0, size.y - 34.0))
	for index in POTIONS.size():
		_draw_potion(Vector2(-340 + 56 * index, -20), POTIONS[index])
	for index in 3:
		_draw_sword(Vector2(190 + 64 * index, -54))
	_draw_keeper(Vector2(0, -128 + 5.0 * absf(sin(_nod))))
	draw_rect(Rect2(-size.x / 2.0, 0, size.x, 34), WOOD.darkened(0.3))
	draw_rect(Rect2(-size.x / 2.0, 0, size.x, 10), WOOD)


func _draw_keeper(head: Vector2) -> void:
	draw_colored_polygon(
		[Vector2(-44, -84), Vector2(44, -84), Vector2(74, 0), Vector2(-74, 0)],
		Color(0.22, 0.45, 0.42)
	)
	draw_rect(Rect2(-30, -58, 60, 58), Color(0.9, 0.85, 0.74))
	_disc(head + Vector2(0, -48), 18.0, HAIR)
	_disc(head + Vector2(0, -4), 46.0, HAIR)
	_disc(head + Vector2(0, 8), 38.0, SKIN)
	for side: float in [-1.0, 1.0]:
		_disc(head + Vector2(14 * side, 2), 4.0, DARK)
		_disc(Vector2(62 * side, -4), 14.0, SKIN)
	draw_arc(head + Vector2(0, 14), 14.0, 0.5, PI - 0.5, 12, DARK, 2.5, true)


func _draw_potion(centre: Vector2, colour: Color) -> void:
	draw_rect(Rect2(centre + Vector2(-6, -38), Vector2(12, 24)), colour.darkened(0.25))
	draw_rect(Rect2(centre + Vector2(-5, -45), Vector2(10, 8)), WOOD.lightened(0.3))
	_disc(centre, 20.0, colour)
	_disc(centre + Vector2(-7, -7), 4.0, Color(1, 1, 1, 0.55))


func _draw_sword(guard: Vector2) -> void:
	var blade: PackedVector2Array = [
		Vector2(-6, 0), Vector2(-6, -84), Vector2(0, -98), Vector2(6, -84), Vector2(6, 0)
	]
	draw_colored_polygon(Transform2D(0.0, guard) * blade, STEEL)
	draw_rect(Rect2(guard + Vector2(-4, 0), Vector2(8, 30)), WOOD)
	draw_rect(Rect2(guard + Vector2(-18, 0), Vector2(36, 7)), POTIONS[3])


func _disc(centre: Vector2, radius: float, colour: Color) -> void:
	draw_circle(centre, radius, colour, true, -1.0, true)
