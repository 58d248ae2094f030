@tool
extends RefCounted
## Finds what a sensor sits on, and what it is called.

const IS_OUTSIDE := "is not in the scene tree"


## The nearest ancestor of a class, within the node's own viewport and canvas layer.
static func ancestor(node: Node, kind: String) -> Node:
	var found := node.get_parent()
	while found and not found.is_class(kind):
		found = null if found is Viewport or found is CanvasLayer else found.get_parent()
	return found


## The node that a sensor must follow by itself, because a plain [Node] such as an agent comes
## between the two and passes no transform on. It is null where Godot moves the sensor.
static func carrier(sensor: Node, kind: String) -> Node:
	if sensor.top_level or not sensor.get_parent() or sensor.get_parent().is_class(kind):
		return null
	return sensor.character if is_instance_valid(sensor.character) else ancestor(sensor, kind)


## The node whose colliders, and those below it, a sensor ignores. It may be null.
static func own_body(sensor: Node, kind: String) -> Node:
	if not sensor.ignore_own_body:
		return null
	return sensor.character if is_instance_valid(sensor.character) else ancestor(sensor, kind)


## Godot numbers the nodes that a script leaves unnamed, so their names differ from agent to agent.
static func observation_name(sensor: Node, usual: String) -> String:
	if sensor.observation_name:
		return sensor.observation_name
	var own := String(sensor.name)
	return usual if own.is_empty() or own.begins_with("@") else own.to_snake_case()


## Why a sensor cannot query physics, or an empty string. [param kind] is "2d" or "3d".
static func problem(sensor: Node, kind: String) -> String:
	if not sensor.is_inside_tree():
		return IS_OUTSIDE
	if Engine.is_in_physics_frame():
		return ""
	var is_threaded: bool = ProjectSettings.get_setting("physics/%s/run_on_separate_thread" % kind)
	return (
		"can sense only in a physics tick, since physics has its own thread" if is_threaded else ""
	)


static func warnings(sensor: Node, kind: String) -> PackedStringArray:
	var found := PackedStringArray()
	var is_root := sensor.is_inside_tree() and sensor == sensor.get_tree().edited_scene_root
	if not (is_root or sensor.top_level or sensor.character or ancestor(sensor, kind)):
		found.append("It has nothing to follow. Put it below a character, or set Character.")
	if sensor.collision_mask == 0:
		found.append("Its Collision Mask is empty, so it senses nothing. Choose a layer.")
	if "" in sensor.groups:
		found.append("One of its Groups has no name. Name it, or remove it.")
	return found
