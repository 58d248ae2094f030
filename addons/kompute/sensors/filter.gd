@tool
extends RefCounted
## Decides which colliders a ray or a grid senses, and finds their groups.

# The groups that have been synchronised since a sensor was last prepared.
static var _synchronised: Dictionary[String, bool] = {}

var groups: PackedStringArray

var _own_body: Node
var _collision_mask: int
var _is_prepared := false


## The colliders at and below [param own_body], which may be null, are not sensed.
func _init(told_apart: PackedStringArray, own_body: Node, collision_mask: int) -> void:
	groups = told_apart
	_own_body = own_body
	_collision_mask = collision_mask


## Says that nothing will move before [method synchronise], so that sensors can share its work.
func prepare() -> void:
	_is_prepared = true
	_synchronised.clear()


## Tells physics where the members of the groups are. Godot would wait until the end of the tick.
func synchronise(tree: SceneTree) -> void:
	for group in groups:
		if not (_is_prepared and group in _synchronised):
			tree.call_group(group, &"propagate_call", &"force_update_transform")
			_synchronised[group] = true
	_is_prepared = false


## Readies a physics query of any kind, and forgets what it has passed through.
func configure(query: RefCounted) -> void:
	if not is_instance_valid(_own_body):
		_own_body = null
	query.collision_mask = _collision_mask
	query.collide_with_areas = not groups.is_empty()
	var is_collider := _own_body is CollisionObject2D or _own_body is CollisionObject3D
	query.exclude = [_own_body.get_rid()] if is_collider else []


## The indices of a collider's groups, or null if it is not sensed. An area in none of the groups
## is taken for an invisible trigger.
func groups_of(collider: Object) -> Variant:
	var found := []
	if collider is not Node:
		return found
	if _own_body and (collider == _own_body or _own_body.is_ancestor_of(collider)):
		return null
	# A coin's area is part of the coin, but the area in which a guard hears is not the guard.
	var whole: Node = collider.get_parent()
	if not whole or whole is CollisionObject2D or whole is CollisionObject3D:
		whole = collider
	for index in groups.size():
		if collider.is_in_group(groups[index]) or whole.is_in_group(groups[index]):
			found.append(index)
	if found.is_empty() and (collider is Area2D or collider is Area3D):
		return null
	return found


## Has a query pass through what it has just hit.
static func pass_through(query: RefCounted, hit: Dictionary) -> void:
	var excluded: Array[RID] = query.exclude
	excluded.append(hit.rid)
	query.exclude = excluded
