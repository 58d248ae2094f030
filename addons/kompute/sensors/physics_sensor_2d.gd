@tool
extends Node2D
## What the rays and the grid of a 2D game have in common.

const Filter := preload("filter.gd")
const Lines := preload("lines.gd")
const Mount := preload("mount.gd")
const Sketch := preload("sketch.gd")

## The groups that it tells apart. A collider also counts as in its parent's groups, unless that
## parent is a collider too. Areas are sensed only if they are in one of these groups, so that
## triggers do not block the view.
@export var groups: PackedStringArray:
	set(value):
		groups = value
		_reset()
## The physics layers that it senses.
@export_flags_2d_physics var collision_mask := 0xFFFFFFFF:
	set(value):
		collision_mask = value
		_reset()
## The name of its observation. If it is empty, the node's name is taken, in snake_case.
@export var observation_name := ""
## Draws what it has sensed while the game runs, as Debug > Visible Collision Shapes does.
@export var debug_draw := false:
	set(value):
		debug_draw = value
		Sketch.update(self)

@export_group("Character")
## The node that it ignores, and that it follows if its parent is an agent or another plain [Node].
## If it is empty, the sensor finds one among its ancestors.
@export var character: Node2D:
	set(value):
		character = value
		_reset()
## Leaves out the character's body, and the colliders below it.
@export var ignore_own_body := true:
	set(value):
		ignore_own_body = value
		_reset()

var _sketch: Sketch
# These two are found on first use after a change.
var _filter: Filter
var _carrier: CanvasItem


func _notification(what: int) -> void:
	if what == NOTIFICATION_ENTER_TREE:
		_reset()
	elif what == NOTIFICATION_POST_ENTER_TREE:
		Sketch.update(self)


func _get_configuration_warnings() -> PackedStringArray:
	return Mount.warnings(self, "CanvasItem")


## Why it cannot sense, or an empty string.
func get_problem() -> String:
	return Mount.problem(self, "2d")


## Promises that nothing will move before it next senses, so that many sensors can share one update
## of physics. A brain calls this itself.
func prepare_to_sense() -> void:
	_mount()
	_filter.prepare()


# The physics space, brought up to date.
func _space() -> PhysicsDirectSpaceState2D:
	_filter.synchronise(get_tree())
	return get_world_2d().direct_space_state


# Where it is in the world, without scale.
func _pose() -> Transform2D:
	_mount()
	var is_carried := is_instance_valid(_carrier) and _carrier.is_inside_tree()
	var pose := _carrier.get_global_transform() * transform if is_carried else global_transform
	return pose.orthonormalized()


func _mount() -> void:
	if not _filter:
		_carrier = Mount.carrier(self, "CanvasItem")
		_filter = Filter.new(groups, Mount.own_body(self, "CollisionObject2D"), collision_mask)


func _reset() -> void:
	_filter = null
	update_configuration_warnings()
