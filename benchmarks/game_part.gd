extends Node
## What the parts of game.py share inside the engine. Readings are in milliseconds.

const ADDON := "res://addons/kompute/"

var _frame_began := 0
var _main_thread := PackedFloat64Array()


func _ready() -> void:
	var settings: Dictionary = JSON.parse_string(OS.get_cmdline_user_args()[0])
	await get_tree().process_frame
	@warning_ignore("redundant_await")
	var readings: Dictionary = await _measure(settings)
	print("READINGS ", JSON.stringify(readings))
	get_tree().quit()


func _measure(_settings: Dictionary) -> Dictionary:
	return {}


# All that a game with one node pays before it uses the node.
func _add_node(script: String) -> Node:
	GDExtensionManager.load_extension(ADDON + "kompute.gdextension")
	var node: Node = load(ADDON + "nodes/%s.gd" % script).new()
	add_child(node)
	node.failed.connect(func(_message: String) -> void: get_tree().quit(1))
	return node


# The addon's work in a frame is in handlers of process_frame, which it connects as it needs them.
# Handlers run in the order of connection, so these two enclose them if the second is kept last.
func _time_first_use(use: Callable) -> float:
	get_tree().process_frame.connect(_begin_frame)
	var time := _time(use)
	get_tree().process_frame.connect(_end_frame)
	return time


# From the call that starts training on, so that uploading and the first steps count.
func _watch(node: Node, frames: int) -> Dictionary:
	_main_thread.clear()
	var device := PackedFloat64Array()
	while device.size() < frames:
		await get_tree().process_frame
		if node.get_device_time_ms() > 0.0:
			device.append(node.get_device_time_ms())
	return {"main_thread": _main_thread.duplicate(), "device": device}


func _time_each_frame(work: Callable, frames := 100) -> PackedFloat64Array:
	var times := PackedFloat64Array()
	for frame in frames:
		await get_tree().process_frame
		times.append(_time(work))
	return times


func _time(work: Callable) -> float:
	var began := Time.get_ticks_usec()
	work.call()
	return _since(began)


func _since(began: int) -> float:
	return (Time.get_ticks_usec() - began) / 1000.0


func _floats(name: String) -> PackedFloat32Array:
	return FileAccess.get_file_as_bytes("res://%s.bin" % name).to_float32_array()


func _begin_frame() -> void:
	_frame_began = Time.get_ticks_usec()


func _end_frame() -> void:
	_main_thread.append(_since(_frame_began))
	_keep_last.call_deferred()


func _keep_last() -> void:
	get_tree().process_frame.disconnect(_end_frame)
	get_tree().process_frame.connect(_end_frame)
