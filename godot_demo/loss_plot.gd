extends Control
## A curve of the loss at each step, with zero at the bottom.

const INK := Color("8fd3ff")
const MOST_SEGMENTS := 150

var losses := PackedFloat32Array():
	set(value):
		losses = value
		queue_redraw()


func _draw() -> void:
	draw_rect(Rect2(Vector2.ZERO, size), Color(0, 0, 0, 0.25))
	for line: int in [1, 2, 3]:
		var y := size.y * line / 4.0
		draw_line(Vector2(0, y), Vector2(size.x, y), Color(1, 1, 1, 0.05))
	if losses.size() < 2:
		return
	var area := Rect2(Vector2.ZERO, size).grow(-8.0)
	var segments := mini(losses.size() - 1, MOST_SEGMENTS)
	var curve := PackedVector2Array()
	for index in segments + 1:
		var along := float(index) / segments
		var height := losses[roundi(along * (losses.size() - 1))] / maxf(losses[0], 1e-9)
		curve.append(area.position + area.size * Vector2(along, 1.0 - clampf(height, 0.0, 1.0)))
	var floor_corners: PackedVector2Array = [Vector2(area.end.x, size.y), Vector2(8.0, size.y)]
	draw_colored_polygon(curve + floor_corners, Color(INK, 0.12))
	draw_polyline(curve, INK, 1.5, true)
	draw_circle(curve[-1], 3.5, INK, true, -1.0, true)
