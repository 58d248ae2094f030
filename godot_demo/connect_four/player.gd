extends KomputeAgent
## One side of a table. It sees its own discs first, so one brain can play either colour.

signal chose(column: int)

const Board := preload("board.gd")

var board: Board


func _observe() -> Variant:
	return board.views[team]


func _mask() -> Dictionary:
	return {"column": board.open}


func _act(_row: PackedFloat32Array) -> void:
	chose.emit(get_action("column"))
