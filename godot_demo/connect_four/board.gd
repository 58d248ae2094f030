extends RefCounted
## The rules of Connect Four. The sides are 0 and 1, and row 0 is the bottom one.

const COLUMNS := 7
const ROWS := 6
const CELLS := COLUMNS * ROWS
const NOBODY := -1
# A side's discs are the bits of one number, column after column. A spare bit above each column
# keeps lines from wrapping round. These are the steps along a line: up, across and both diagonals.
const _STRIDE := ROWS + 1
const _STEPS: Array[int] = [1, _STRIDE, _STRIDE - 1, _STRIDE + 1]

## The side whose turn it is.
var turn: int
var winner := NOBODY
## The cell of each disc, as column and row, in the order of play.
var moves: Array[Vector2i] = []
## For each column, whether it has room.
var open: Array[bool] = []
## The board as each side sees it: a plane of its own discs, and then one of the other's.
var views: Array[PackedFloat32Array] = [PackedFloat32Array(), PackedFloat32Array()]

var _discs: Array[int] = [0, 0]
var _heights := PackedByteArray()


func _init(first := 0) -> void:
	turn = first
	open.resize(COLUMNS)
	open.fill(true)
	_heights.resize(COLUMNS)
	for side in 2:
		views[side].resize(2 * CELLS)


## Plays the turn, and returns whether the rules allow that.
func drop(column: int) -> bool:
	if is_over() or column < 0 or column >= COLUMNS or not open[column]:
		return false
	var row := _heights[column]
	if would_win(turn, column):
		winner = turn
	_discs[turn] |= _bit(column, row)
	_heights[column] += 1
	open[column] = row + 1 < ROWS
	views[turn][row * COLUMNS + column] = 1.0
	views[1 - turn][CELLS + row * COLUMNS + column] = 1.0
	moves.append(Vector2i(column, row))
	turn = 1 - turn
	return true


func is_over() -> bool:
	return winner != NOBODY or moves.size() == CELLS


func would_win(side: int, column: int) -> bool:
	return open[column] and _in_lines(_discs[side] | _bit(column, _heights[column])) != 0


func random_column() -> int:
	var column := randi() % COLUMNS
	return column if open[column] else random_column()


func side_at(cell: Vector2i) -> int:
	var bit := _bit(cell.x, cell.y)
	return 0 if _discs[0] & bit else 1 if _discs[1] & bit else NOBODY


## Whether a cell is one of the winner's four.
func is_winning(cell: Vector2i) -> bool:
	return winner != NOBODY and _in_lines(_discs[winner]) & _bit(cell.x, cell.y) != 0


static func _bit(column: int, row: int) -> int:
	return 1 << (column * _STRIDE + row)


# Those of these discs that are in a line of four.
static func _in_lines(discs: int) -> int:
	var found := 0
	for step in _STEPS:
		var pairs := discs & (discs >> step)
		var starts := pairs & (pairs >> 2 * step)
		if starts:
			found |= starts | starts << step | starts << 2 * step | starts << 3 * step
	return found
