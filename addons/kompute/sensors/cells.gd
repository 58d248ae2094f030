@tool
extends RefCounted
## Finds what is in a grid's cells, in 2D or on the ground plane in 3D.
##
## It asks physics about the whole grid, and then about the quarters of each block that holds
## something. So empty space costs next to nothing.

const Filter := preload("filter.gd")
const Lines := preload("lines.gd")
const MOST_OVERLAPS := 64
# The share of a cell that is left free at each edge, so that a tile does not fill its neighbours.
const INSET := 0.02


## A rectangle of cells.
class Block:
	var cells: Rect2i
	var box: Resource
	var centre: Variant
	## A single cell's place in a channel, or -1.
	var index := -1
	## They are made when they are first needed.
	var quarters: Array[Block] = []


var _whole: Block
var _counts: Vector2i
var _cell: Vector2
# Of a cell in 3D. It is 0 in 2D.
var _height: float
var _query: RefCounted
# A box for each size of block.
var _boxes: Dictionary[Vector2i, Resource] = {}
var _latest := PackedFloat32Array()


func _init(counts: Vector2i, cell: Vector2, height := 0.0) -> void:
	_counts = counts
	_cell = cell
	_height = height
	if height:
		_query = PhysicsShapeQueryParameters3D.new()
	else:
		_query = PhysicsShapeQueryParameters2D.new()
	_whole = _block(Rect2i(Vector2i.ZERO, counts))


## A channel for each group, or without groups one for every body. An occupied cell is 1.
func scan(space: Object, pose: Variant, filter: Filter) -> PackedFloat32Array:
	var area := _counts.x * _counts.y
	var values := PackedFloat32Array()
	values.resize(area * maxi(filter.groups.size(), 1))
	filter.configure(_query)
	var blocks: Array[Block] = [_whole]
	while blocks:
		var block: Block = blocks.pop_back()
		_query.shape = block.box
		_query.transform = pose.translated_local(block.centre)
		var channels := _channels(space, filter, block.index >= 0)
		if block.index >= 0:
			for channel: int in channels:
				values[channel * area + block.index] = 1.0
		elif channels:
			blocks.append_array(block.quarters if block.quarters else _split(block))
	_latest = values.duplicate()
	return values


## The grid, with a square in the colour of its channel in each cell that was last occupied.
func lines() -> Lines:
	var found := Lines.new()
	for column in _counts.x + 1:
		found.add(_place(Vector2(column, 0)), _place(Vector2(column, _counts.y)), Lines.IDLE)
	for row in _counts.y + 1:
		found.add(_place(Vector2(0, row)), _place(Vector2(_counts.x, row)), Lines.IDLE)
	if _height:
		var rise := Vector3(0, _height / 2.0, 0)
		for corner: Vector3 in _corners(Rect2(Vector2.ZERO, _counts)):
			found.add(corner - rise, corner + rise, Lines.IDLE)
	var index := _latest.find(1.0)
	while index >= 0:
		@warning_ignore_start("integer_division")
		var channel := index / (_counts.x * _counts.y)
		var cell := Rect2(index % _counts.x, index / _counts.x % _counts.y, 1, 1)
		@warning_ignore_restore("integer_division")
		var square := _corners(cell.grow(-0.1 - 0.07 * (channel % 5)))
		found.add_loop(square, Lines.color_of_group(channel))
		index = _latest.find(1.0, index + 1)
	return found


# The channels of what the query's box touches. Unless all are wanted, the first will do.
func _channels(space: Object, filter: Filter, wants_all: bool) -> Array:
	var channels := []
	var most := MOST_OVERLAPS if wants_all else 1
	while true:
		var hits: Array[Dictionary] = space.intersect_shape(_query, most)
		for hit in hits:
			var groups: Variant = filter.groups_of(hit.collider)
			if groups != null and filter.groups.is_empty():
				groups = [0]
			if groups:
				channels.append_array(groups)
			else:
				Filter.pass_through(_query, hit)
		if channels or hits.size() < most:
			break
		most = MOST_OVERLAPS
	return channels


func _split(block: Block) -> Array[Block]:
	var corner := block.cells.position
	var first := Vector2i(block.cells.size.x >> 1, block.cells.size.y >> 1)
	var rest := block.cells.size - first
	for quarter: Rect2i in [
		Rect2i(corner, first),
		Rect2i(corner.x + first.x, corner.y, rest.x, first.y),
		Rect2i(corner.x, corner.y + first.y, first.x, rest.y),
		Rect2i(corner + first, rest),
	]:
		if quarter.has_area():
			block.quarters.append(_block(quarter))
	return block.quarters


func _block(cells: Rect2i) -> Block:
	var block := Block.new()
	block.cells = cells
	block.box = _box(cells.size)
	block.centre = _place(Rect2(cells).get_center())
	if cells.size == Vector2i.ONE:
		block.index = cells.position.y * _counts.x + cells.position.x
	return block


func _box(cells: Vector2i) -> Resource:
	if cells not in _boxes:
		var size := (Vector2(cells) - 2.0 * INSET * Vector2.ONE) * _cell
		if _height:
			_boxes[cells] = BoxShape3D.new()
			_boxes[cells].size = Vector3(size.x, _height * (1.0 - 2.0 * INSET), size.y)
		else:
			_boxes[cells] = RectangleShape2D.new()
			_boxes[cells].size = size
	return _boxes[cells]


# From columns and rows to the sensor's space.
func _place(cells: Vector2) -> Variant:
	var offset := (cells - _counts / 2.0) * _cell
	return Vector3(offset.x, 0, offset.y) if _height else offset as Variant


func _corners(cells: Rect2) -> Array:
	var across := Vector2(cells.size.x, 0)
	return [cells.position, cells.position + across, cells.end, cells.end - across].map(_place)
