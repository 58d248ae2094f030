@tool
extends RefCounted
## Runs the game as fast as the machine allows, with one physics tick in each frame.
##
## Godot does that itself under --fixed-fps, which a script cannot turn on. Otherwise it counts the
## ticks that fit in the real time since the last frame, and drops those beyond a limit. So this
## sets the limit to one, makes a tick last a microsecond, and scales time up until the tick's delta
## is the usual one. Godot reads all that as a frame begins, so the game's own values are back in
## place while its scripts run.

enum Stage { PROBING, SETTLING, FAST, FIXED, STOPPED }

## Real time comes in whole microseconds, so none is left over to make one frame's delta uneven.
const FAST_RATE := 1_000_000
## At this rate a frame has several ticks only under --fixed-fps. Being prime, it leaves a fraction
## of a microsecond on Godot's clock, which keeps rounding from ever losing a fast tick.
const PROBING_RATE := 1009
const PROBING_MS := 2
## A window is drawn at most this often, and for at most this share of the time.
const DRAWING_INTERVAL_MS := 33
const DRAWING_SHARE := 0.2


## Godot frees what was queued for deletion after a frame's nodes, timers and tweens have run.
class FrameEnd:
	extends Object
	var then: Callable

	func _notification(what: int) -> void:
		if what == NOTIFICATION_PREDELETE and then.is_valid():
			then.call_deferred()


var _tree: SceneTree
var _stage := Stage.PROBING
# Each is an object, the name of a property and its value before.
var _changed: Array[Array] = []
var _has_window := DisplayServer.get_name() != "headless"
var _vsync := DisplayServer.window_get_vsync_mode()
var _was_paused := false
# The game's own values, while others are in their place.
var _is_overriding := false
var _rate: int
var _time_scale: float
var _ticks_before := -1
var _has_viewports := false
var _drew_at := 0
var _draws_at := 0


func _init(tree: SceneTree) -> void:
	_tree = tree
	_change(Engine, &"max_fps", 0)
	_change(Engine, &"max_physics_steps_per_frame", 1)
	_change(Engine, &"physics_jitter_fix", 0.0)
	_change(OS, &"delta_smoothing", false)
	_change(OS, &"low_processor_usage_mode_sleep_usec", 0)
	_change(RenderingServer, &"render_loop_enabled", true)
	if _has_window:
		DisplayServer.window_set_vsync_mode(DisplayServer.VSYNC_DISABLED)
		for viewport in tree.root.find_children("*", "SubViewport", true, false):
			_on_node_added(viewport)
		tree.node_added.connect(_on_node_added)
	# Changing the rate gives a frame a wild delta, so the game stands still for the first two.
	_was_paused = tree.paused
	tree.paused = true
	tree.physics_frame.connect(_end_override)
	tree.process_frame.connect(_on_frame)


## Puts the engine's settings back.
func stop() -> void:
	_end_override()
	if _stage in [Stage.PROBING, Stage.SETTLING]:
		_tree.paused = _was_paused
	_stage = Stage.STOPPED
	_tree.physics_frame.disconnect(_end_override)
	_tree.process_frame.disconnect(_on_frame)
	for change in _changed:
		change[0].set(change[1], change[2])
	if _has_window:
		DisplayServer.window_set_vsync_mode(_vsync)
		_tree.node_added.disconnect(_on_node_added)


func _change(object: Object, property: StringName, value: Variant) -> void:
	_changed.append([object, property, object.get(property)])
	object.set(property, value)


func _on_frame() -> void:
	_end_override()
	if _has_window:
		_choose_whether_to_draw()
	if _stage != Stage.FIXED:
		var end := FrameEnd.new()
		end.then = _before_next_frame
		_tree.queue_delete(end)


func _before_next_frame() -> void:
	if _stage == Stage.PROBING and _ticks_before < 0:
		_ticks_before = Engine.get_physics_frames()
		_override(PROBING_RATE, 0.0)
		OS.delay_msec(PROBING_MS)
	elif _stage == Stage.PROBING and Engine.get_physics_frames() - _ticks_before > 1:
		_stage = Stage.FIXED
		_tree.paused = _was_paused
	elif _stage == Stage.PROBING:
		_stage = Stage.SETTLING
		_override(FAST_RATE, 0.0)
	elif _stage != Stage.STOPPED:
		if _stage == Stage.SETTLING:
			_stage = Stage.FAST
			_tree.paused = _was_paused
		_override(FAST_RATE, Engine.time_scale * FAST_RATE / Engine.physics_ticks_per_second)


func _override(rate: int, time_scale: float) -> void:
	_is_overriding = true
	_rate = Engine.physics_ticks_per_second
	_time_scale = Engine.time_scale
	Engine.physics_ticks_per_second = rate
	Engine.time_scale = time_scale


func _end_override() -> void:
	if _is_overriding:
		_is_overriding = false
		Engine.physics_ticks_per_second = _rate
		Engine.time_scale = _time_scale


# Agents may see through a viewport that updates by itself, and then every frame must be drawn.
func _choose_whether_to_draw() -> void:
	var now := Time.get_ticks_msec()
	if RenderingServer.render_loop_enabled:
		_draws_at = _drew_at + maxi(DRAWING_INTERVAL_MS, int((now - _drew_at) / DRAWING_SHARE))
	_drew_at = now
	RenderingServer.render_loop_enabled = _has_viewports or now >= _draws_at


func _on_node_added(node: Node) -> void:
	if node is SubViewport and node.render_target_update_mode != SubViewport.UPDATE_DISABLED:
		_has_viewports = true
