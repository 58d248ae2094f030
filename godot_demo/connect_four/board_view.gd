extends Control
## Draws a board, with the opponent's probabilities under its columns, and takes clicks on it.

signal column_pressed(column: int)

const Board := preload("board.gd")

const COLOURS: Array[Color] = [Color(1.0, 0.8, 0.3), Color(1.0, 0.4, 0.38)]
const FRAME := Color(0.16, 0.3, 0.68)
const HOLE := Color(0.055, 0.063, 0.09)
## Lengths are in cells. Above the board is room for a disc, and below it for the bars.
const RADIUS := 0.4
const ABOVE := 1.1
const BELOW := 1.35
const RIM := 0.14

var board := Board.new()
## How likely each column was at the opponent's latest move.
var chances := PackedFloat32Array()

var _frame := StyleBoxFlat.new()
var _hovered := -1
# How far the latest disc still has to fall, in cells.
var _lift := 0.0
var _fall: Tween


func _init() -> void:
	_frame.bg_color = FRAME
	_frame.border_color = FRAME.darkened(0.3)
	_frame.border_width_bottom = 6
	_frame.set_corner_radius_all(22)
	mouse_exited.connect(func() -> void: _hovered = -1)


func _process(_delta: float) -> void:
	queue_redraw()


func _gui_input(event: InputEvent) -> void:
	if event is InputEventMouse:
		var column := roundi((event.position.x - centre_of(Vector2.ZERO).x) / _cell_size())
		_hovered = column if column in range(Board.COLUMNS) else -1
	if event is InputEventMouseButton and event.pressed and event.button_index == MOUSE_BUTTON_LEFT:
		column_pressed.emit(_hovered)


func _draw() -> void:
	var corner := centre_of(Vector2(-0.5, Board.ROWS - 0.5))
	var cells := Rect2(corner, Vector2(Board.COLUMNS, Board.ROWS) * _cell_size())
	draw_style_box(_frame, cells.grow(RIM * _cell_size()))
	for column in Board.COLUMNS:
		for row in Board.ROWS:
			_draw_circle(Vector2(column, row - 0.04), RADIUS + 0.01, FRAME.lightened(0.15))
			_draw_circle(Vector2(column, row), RADIUS, HOLE)
	for cell in board.moves:
		var is_latest := cell == board.moves[-1]
		var place := Vector2(cell.x, cell.y + (_lift if is_latest else 0.0))
		_draw_disc(place, COLOURS[board.side_at(cell)])
		if board.is_winning(cell):
			draw_circle(centre_of(place), RADIUS * _cell_size(), Color.WHITE, false, 4.0, true)
		elif is_latest:
			_draw_circle(place, 0.07, Color.WHITE)
	if _hovered >= 0 and board.turn == 0 and board.open[_hovered] and not board.is_over():
		_draw_disc(Vector2(_hovered, Board.ROWS + RIM), COLOURS[0])
	for column in chances.size():
		_draw_chance(column)


## Lets the latest disc fall into its place.
func drop_latest() -> void:
	if _fall:
		_fall.kill()
	_lift = Board.ROWS - board.moves[-1].y
	_fall = create_tween().set_trans(Tween.TRANS_BOUNCE).set_ease(Tween.EASE_OUT)
	_fall.tween_property(self, "_lift", 0.0, 0.22 * sqrt(_lift))


func centre_of(cell: Vector2) -> Vector2:
	var middle := Vector2(Board.COLUMNS - 1, Board.ROWS - 1 + ABOVE - BELOW) / 2.0
	return size / 2.0 + (cell - middle) * Vector2(1, -1) * _cell_size()


func _cell_size() -> float:
	return minf(size.x / (Board.COLUMNS + 1), size.y / (Board.ROWS + ABOVE + BELOW + 0.2))


func _draw_circle(cell: Vector2, radius: float, colour: Color) -> void:
	draw_circle(centre_of(cell), radius * _cell_size(), colour, true, -1.0, true)


func _draw_disc(cell: Vector2, colour: Color) -> void:
	_draw_circle(cell, RADIUS, colour)
	_draw_circle(cell, 0.72 * RADIUS, colour.darkened(0.2))
	_draw_circle(cell + Vector2(0, -0.02), 0.66 * RADIUS, colour.darkened(0.06))


func _draw_chance(column: int) -> void:
	var foot := centre_of(Vector2(column - RADIUS, -0.2 - BELOW))
	var track := Vector2(2.0 * RADIUS, -0.7) * _cell_size()
	draw_rect(Rect2(foot, track).abs(), Color(1, 1, 1, 0.05))
	draw_rect(Rect2(foot, track * Vector2(1, chances[column])).abs(), COLOURS[1])
	var text := "%d%%" % roundi(100.0 * chances[column])
	var font := get_theme_default_font()
	draw_string(font, foot + Vector2(0, 20), text, HORIZONTAL_ALIGNMENT_CENTER, track.x, 15)
