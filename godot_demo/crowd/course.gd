extends Control
## The beacons that darts fly to, and the pits in their way. The player can drag either.

const AREA := Vector2(920, 720)
const BEACON_RADIUS := 34.0
const PIT_RADIUS := 52.0
const COLOURS: Array[Color] = [Color("ff8a65"), Color("5fb2ff"), Color("7ee0a8")]

var beacons: PackedVector2Array = [Vector2(810, 130), Vector2(840, 360), Vector2(810, 590)]
var pits: PackedVector2Array = [
	Vector2(330, 210), Vector2(330, 510), Vector2(570, 360), Vector2(600, 110), Vector2(600, 610)
]


func _gui_input(event: InputEvent) -> void:
	if event is not InputEventMouseMotion or not event.button_mask & MOUSE_BUTTON_MASK_LEFT:
		return
	for places: PackedVector2Array in [beacons, pits]:
		for index in places.size():
			if places[index].distance_to(event.position - event.relative) < PIT_RADIUS:
				places[index] = (places[index] + event.relative).clamp(Vector2.ZERO, AREA)
				queue_redraw()
				return


func _draw() -> void:
	for pit in pits:
		draw_circle(pit, PIT_RADIUS, Color(0.01, 0.01, 0.02), true, -1.0, true)
		draw_arc(pit, PIT_RADIUS, 0.0, TAU, 64, Color(0.75, 0.3, 0.45, 0.7), 1.5, true)
	for index in beacons.size():
		for ring: float in [1.6, 1.3, 1.0]:
			draw_circle(
				beacons[index], BEACON_RADIUS * ring, Color(COLOURS[index], 0.07), true, -1, true
			)
		draw_arc(beacons[index], BEACON_RADIUS, 0.0, TAU, 48, COLOURS[index], 2.0, true)


func nearest_pit(place: Vector2) -> Vector2:
	var nearest := pits[0]
	for pit in pits:
		if place.distance_squared_to(pit) < place.distance_squared_to(nearest):
			nearest = pit
	return nearest
