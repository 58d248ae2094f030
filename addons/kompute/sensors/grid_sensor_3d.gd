@tool
@icon("../icons/grid_sensor_3d.svg")
class_name KomputeGridSensor3D
extends "physics_sensor_3d.gd"
## A map of what is around a [KomputeAgent], as if seen from above.
##
## Make it a child of the agent, or list it in [member KomputeAgent.sensors]. The grid is centred on
## the node, with its first row toward -Z. It has a channel for each of [member groups], in which a
## cell is 1 if a collider of that group reaches into it. With no groups, it has one channel
## for all bodies.

const Cells := preload("cells.gd")

## The numbers of columns and rows.
@export var cell_count := Vector2i(9, 9):
	set(value):
		cell_count = value.maxi(1)
		_cells = null
## The size of a cell, which reaches as far below the node as above. The node's scale does not
## change it.
@export_custom(PROPERTY_HINT_LINK, "suffix:m") var cell_size := Vector3(1, 2, 1):
	set(value):
		cell_size = value.maxf(0.001)
		_cells = null
## Turns the grid with the character. Otherwise it keeps to the world's axes.
@export var rotates := true

var _cells: Cells


func _get_configuration_warnings() -> PackedStringArray:
	var warnings := super()
	if groups.is_empty():
		warnings.append("With no Groups it senses every body, the floor included. Name some.")
	return warnings


## The name under which the brain knows its map.
func get_observation_name() -> String:
	return Mount.observation_name(self, "grid")


## Its channels, rows and columns.
func get_observation_shape() -> PackedInt32Array:
	return [maxi(groups.size(), 1), cell_count.y, cell_count.x]


## Looks into the cells now, and returns them channel after channel and row after row.
func sense() -> PackedFloat32Array:
	if get_problem():
		return []
	var pose := _pose()
	return _grid().scan(_space(), pose, _filter)


func _pose() -> Transform3D:
	var pose := super()
	return pose if rotates else Transform3D(Basis.IDENTITY, pose.origin)


func _lines() -> Lines:
	return _grid().lines()


func _grid() -> Cells:
	if not _cells:
		_cells = Cells.new(cell_count, Vector2(cell_size.x, cell_size.z), cell_size.y)
	return _cells
