extends "game_part.gd"
## The process's memory, while nodes come and go and a network predicts.

const KINDS: Array[String] = ["network", "logistic_regression", "shader", "brain"]
const ROWS := [[0, 0], [0, 1], [1, 0], [1, 1]]
const LABELS := [0, 1, 1, 1]
const SHADER := """#version 450
layout(binding = 0) buffer Values { float values[]; };
void main() { values[gl_GlobalInvocationID.x] += 1; }
"""

var _device: String


class Walker:
	extends "res://addons/kompute/nodes/agent.gd"

	func _observe() -> Variant:
		return Vector2(randf(), randf())

	func _act(row: PackedFloat32Array) -> void:
		add_reward(row[0])


func _measure(settings: Dictionary) -> Dictionary:
	_device = settings.device
	var network := _new_node("network")
	var levels := PackedFloat64Array()
	var deadline: float = Time.get_ticks_msec() + settings.minutes * 60_000
	while levels.size() <= settings.rounds or Time.get_ticks_msec() < deadline:
		for index in int(settings.nodes):
			await _live_and_die(KINDS[index % KINDS.size()])
			for turn in int(settings.predictions) - 2:
				network.predict(PackedFloat32Array([index, turn]))
			network.predict_classes(ROWS)
			await network.predict_async(ROWS)
		levels.append(_resident_megabytes())
	return {"levels": levels}


func _live_and_die(kind: String) -> void:
	var node := _new_node(kind)
	if kind == "shader":
		node.set_buffer(0, PackedFloat32Array([1, 2, 3]))
		await node.run_async(3)
	elif kind == "brain":
		for agent in node.rollout:
			node.add_child(Walker.new())
		await node.progress
	else:
		node.train(ROWS, LABELS)
		await node.progress
		await node.predict_async(ROWS)
	node.queue_free()


# Those that train are freed in the middle of it.
func _new_node(kind: String) -> Node:
	var node := _add_node(kind)
	node.device = _device
	match kind:
		"network":
			node.model = load(ADDON + "nodes/model.gd").mlp([2, 16, 2])
			node.epochs = 0
		"logistic_regression":
			node.solver = "gd"
			node.iterations = 100_000_000
		"shader":
			node.code = SHADER
			node.device = "vulkan" if _device == "cpu" else _device
		"brain":
			node.observations = PackedStringArray(["place[2]"])
			node.actions = PackedStringArray(["move"])
			node.hidden_layers = PackedInt32Array([8])
			node.rollout = 8
			node.epochs = 1
			node.decision_interval = 1
	return node


# Godot's own count leaves out Python and the driver.
func _resident_megabytes() -> float:
	var status := FileAccess.open("/proc/self/status", FileAccess.READ)
	var line := status.get_line()
	while not line.begins_with("VmRSS"):
		line = status.get_line()
	return line.to_int() * 1024 / 1e6
