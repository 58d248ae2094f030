@tool
@icon("../icons/camera_sensor.svg")
class_name KomputeCameraSensor
extends Node
## A small picture of the world for a [KomputeAgent], with values from 0 to 1.
##
## Make it a child of the agent, or list it in [member KomputeAgent.sensors]. It renders when it is
## asked and at no other time, so the picture shows the nodes where they are now, however many
## physics ticks have passed since the last frame. It needs a renderer, so it fails in a headless
## game.

const Lines := preload("lines.gd")
const Mount := preload("mount.gd")
const Sketch := preload("sketch.gd")
const Studio := preload("studio.gd")
const _NO_SOURCE := "has no source. Give it a Camera3D, a Node2D or a SubViewport to look through"

# The sensors whose pictures the next render is to take.
static var _requested: Array[Node] = []

## What it looks through: a [Camera3D], which need not be current, a [Node2D] at the centre of a 2D
## view, or a [SubViewport] of your own. If it is empty, the sensor takes such a child, or else its
## 2D character, or the first camera of its 3D character.
@export var source: Node:
	set(value):
		source = value
		update_configuration_warnings()
## The width and height of the picture. Small pictures are learned from much faster.
@export_custom(PROPERTY_HINT_LINK, "suffix:px") var size := Vector2i(32, 32):
	set(value):
		size = value.maxi(2)
## Gives one channel of brightness, in place of red, green and blue.
@export var grayscale := false
## The name of its observation. If it is empty, the node's name is taken, in snake_case.
@export var observation_name := ""
## Outlines its view while the game runs, as Debug > Visible Collision Shapes does.
## [KomputeAgentView] shows the picture.
@export var debug_draw := false:
	set(value):
		debug_draw = value
		Sketch.update(self)

@export_group("2D View")
## How much of a 2D world the picture spans from left to right.
@export_range(1.0, 4096.0, 1.0, "or_greater", "suffix:px") var view_width := 512.0:
	set(value):
		view_width = maxf(value, 0.001)
## Turns a 2D view with its source. Otherwise it keeps to the world's axes.
@export var rotates := true

var _sketch: Sketch
# Its own viewport, and the canvas or the 3D scenario that this shows.
var _viewport: SubViewport
var _world: RID
# The physics tick in which a render took a requested picture that is still to be read, or -1.
var _taken_at := -1


func _notification(what: int) -> void:
	if what == NOTIFICATION_POST_ENTER_TREE:
		Sketch.update(self)
	elif what == NOTIFICATION_EXIT_TREE:
		_requested.erase(self)
		_world = RID()


func _get_configuration_warnings() -> PackedStringArray:
	return [] if _find_source() else ["It %s." % _NO_SOURCE]


## The name under which the brain knows its picture.
func get_observation_name() -> String:
	return Mount.observation_name(self, "camera")


## The picture's channels, height and width.
func get_observation_shape() -> PackedInt32Array:
	return [1 if grayscale else 3, size.y, size.x]


## Why it cannot sense, or an empty string.
func get_problem() -> String:
	if DisplayServer.get_name() == "headless":
		return "needs a renderer, and this game runs headless"
	if not is_inside_tree():
		return Mount.IS_OUTSIDE
	var eye := _find_source()
	if not eye:
		return _NO_SOURCE
	return "" if eye.is_inside_tree() else "has a source that " + Mount.IS_OUTSIDE


## Says that it is about to be read, with nothing moving in between. All the cameras that were told
## so share one render.
func prepare_to_sense() -> void:
	_taken_at = -1
	if self not in _requested and is_inside_tree():
		_requested.append(self)


## Renders the picture now, and returns it channel after channel and row after row. It is empty if
## [method get_problem] is not.
func sense() -> PackedFloat32Array:
	var viewport := _render()
	return Studio.read(viewport, size, grayscale) if viewport else PackedFloat32Array()


## Renders the picture now, and returns it on the GPU, in colour. A [SubViewport]'s keeps its own
## size. It is null if [method get_problem] is not empty.
func get_texture() -> Texture2D:
	var viewport := _render()
	return viewport.get_texture() if viewport else null


func _render() -> Viewport:
	if get_problem():
		return null
	if _taken_at != Engine.get_physics_frames():
		prepare_to_sense()
		var sensors := _requested.filter(
			func(sensor: Node) -> bool: return not sensor.get_problem()
		)
		_requested.clear()
		var viewports: Array[RID] = []
		for sensor: Node in sensors:
			viewports.append(sensor._target().get_viewport_rid())
			sensor._taken_at = Engine.get_physics_frames()
		Studio.render(get_tree(), viewports, sensors.map.bind(func(own: Node) -> void: own._aim()))
	_taken_at = -1
	return _target()


func _find_source() -> Node:
	if is_instance_valid(source):
		return source if _is_source(source) else null
	for child in get_children():
		if _is_source(child):
			return child
	var character := Mount.ancestor(self, "Node3D")
	if not character:
		return Mount.ancestor(self, "Node2D")
	return character.find_children("*", "Camera3D", true, false).pop_front()


func _is_source(node: Node) -> bool:
	return node is Camera3D or node is Node2D or node is SubViewport


# The viewport to render: the source itself, or one of its own that shows the source's world.
func _target() -> SubViewport:
	var eye := _find_source()
	if eye is SubViewport:
		return eye
	var world: RID = eye.get_world_3d().scenario if eye is Camera3D else eye.get_canvas()
	if world != _world:
		_world = world
		if _viewport:
			_viewport.free()
		_viewport = SubViewport.new()
		_viewport.render_target_update_mode = SubViewport.UPDATE_DISABLED
		_viewport.positional_shadow_atlas_size = 512
		_viewport.disable_3d = eye is Node2D
		add_child(_viewport, false, INTERNAL_MODE_BACK)
		if eye is Camera3D:
			RenderingServer.viewport_set_scenario(_viewport.get_viewport_rid(), world)
		else:
			RenderingServer.viewport_attach_canvas(_viewport.get_viewport_rid(), world)
	_viewport.size = size
	return _viewport


func _aim() -> void:
	var eye := _find_source()
	if eye is Camera3D:
		RenderingServer.viewport_attach_camera(_viewport.get_viewport_rid(), eye.get_camera_rid())
		RenderingServer.camera_set_transform(eye.get_camera_rid(), _pose())
	elif eye is Node2D:
		var zoom := Vector2.ONE * size.x / view_width
		var view: Transform2D = Transform2D(0.0, zoom, 0.0, size / 2.0) * _pose().affine_inverse()
		RenderingServer.viewport_set_canvas_transform(_viewport.get_viewport_rid(), _world, view)


# Where the source is in the world, or null if it has no place.
func _pose() -> Variant:
	var eye := _find_source()
	if not eye or eye is SubViewport or not eye.is_inside_tree():
		return null
	var pose: Variant = eye.global_transform
	# This node and its agent pass no transform on, so a source below either is moved here.
	var parent := eye.get_parent()
	var kind := "Node3D" if eye is Camera3D else "CanvasItem"
	if parent in [self, get_parent()] and not parent.is_class(kind) and not eye.top_level:
		var character := Mount.ancestor(eye, kind)
		pose = character.get_global_transform() * pose if character else pose
	if eye is Camera3D:
		return pose.orthonormalized().translated_local(Vector3(eye.h_offset, eye.v_offset, 0))
	return pose.orthonormalized() if rotates else Transform2D(0.0, pose.origin)


func _lines() -> Lines:
	var lines := Lines.new()
	var eye := _find_source()
	var aspect := Vector2(size) / size.x
	if eye is Node2D:
		lines.add_rect(Rect2(-aspect * view_width / 2.0, aspect * view_width), Lines.IDLE)
	elif eye is Camera3D:
		lines.add_frustum(eye, aspect, Lines.IDLE)
	return lines
