extends RefCounted
## A node that is kept busy with long calls, and the account of those calls and of its signals.

const NODES := "res://addons/kompute/nodes/%s.gd"
const ROWS := [[0, 0], [0, 1], [1, 0], [1, 1]]
const LABELS := ["same", "other", "other", "same"]
const SHADER := """#version 450
layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer B { float a[]; };
void main() { for (int n = 0; n < 20000; n++) a[gl_GlobalInvocationID.x] += sin(a[0]); }
"""

var kind: String
var learns: bool
var node: Node
var faults: Array[String] = []
var begun := 0
var finished := 0
var has_progressed := false
## The awaits that have not resumed.
var waiting := 0

var _random: RandomNumberGenerator
var _dataset: Resource
# The calls up to this one were stopped, and may give nothing but finished(false).
var _stopped := 0
var _is_calling := false


class Walker:
	extends "res://addons/kompute/nodes/agent.gd"

	func _observe() -> Variant:
		return PackedFloat32Array([randf(), randf()])

	func _act(row: PackedFloat32Array) -> void:
		add_reward(row[0])


func _init(new_kind: String, device: String, random: RandomNumberGenerator):
	kind = new_kind
	learns = kind != "shader"
	_random = random
	node = load(NODES % kind).new()
	node.device = "vulkan" if kind == "shader" and device == "cpu" else device
	node.finished.connect(_on_finished)
	node.failed.connect(func(message): faults.append(message))
	if learns:
		node.gpu_budget_ms = 5.0
		node.progress.connect(_on_news.unbind(2))
		node.trained.connect(_on_news)
	call("_set_up_" + kind)


## Makes a long call, and one that is awaited. Most would never end by themselves.
func begin():
	_is_calling = true
	if learns:
		_stopped = begun
	call("_begin_" + kind, _random.randf() < 0.8)
	_is_calling = false
	begun += 1
	_await(node.finished)


func stop():
	_is_calling = true
	if kind == "brain":
		node.mode = "play"
	elif kind in ["network", "vision"] and _random.randf() < 0.3:
		node.model = _new_model()
	else:
		node.cancel()
	_is_calling = false
	if learns:
		_stopped = begun


func is_alive() -> bool:
	return is_instance_valid(node) and not node.is_queued_for_deletion()


func is_settled() -> bool:
	return waiting == 0 and (finished >= begun or not is_instance_valid(node))


func _set_up_logistic_regression():
	node.solver = "gd"


func _begin_logistic_regression(is_endless: bool):
	node.iterations = 100_000_000 if is_endless else 3
	if node.is_trained():
		_await(node.predict_async(ROWS))
	node.train(ROWS, LABELS)


func _set_up_network():
	node.model = _new_model()
	_dataset = load(NODES % "dataset").new()
	_dataset.add_batch(ROWS, LABELS)


func _begin_network(is_endless: bool):
	node.epochs = 0 if is_endless else 2
	if _random.randf() < 0.5:
		node.train(ROWS, LABELS)
	else:
		node.train(_dataset)
		_dataset.add(ROWS[0], LABELS[0])
	_await(node.predict_async(ROWS))


func _set_up_vision():
	node.model = _new_model()
	node.source = ImageTexture.create_from_image(Image.create_empty(4, 4, false, Image.FORMAT_RGB8))
	node.resolution = Vector2i(8, 8)
	node.updates_texture = true


func _begin_vision(is_endless: bool):
	node.epochs = 0 if is_endless else 2
	node.learn_to_paint()
	_await(node.look_async())


func _set_up_brain():
	node.observations = ["place[2]"]
	node.actions = ["move"]
	node.hidden_layers = [4]
	node.rollout = 8
	node.epochs = 1
	node.decision_interval = 1
	node.threaded = _random.randf() < 0.7
	for index in 8:
		node.add_child(Walker.new())


func _begin_brain(_is_endless: bool):
	# Learning begins again only if the mode changes.
	node.mode = "play"
	node.mode = "reinforce"
	node.decide()
	_await(node.prepare_async())


func _set_up_shader():
	node.code = SHADER
	node.set_buffer(0, PackedFloat32Array([1, 2, 3, 4]))


func _begin_shader(_is_endless: bool):
	node.run_async(4)
	_await(node.get_buffer_async(0))


func _new_model() -> Resource:
	return load(NODES % "model").mlp([2, 3])


func _await(answer: Signal):
	waiting += 1
	await answer
	waiting -= 1


func _on_news():
	has_progressed = true
	_require(finished < begun, "news with no call under way")
	_require(_stopped < begun, "news of a call that was stopped")


func _on_finished(ok: bool):
	has_progressed = true
	finished += 1
	_require(finished <= begun, "finished once too often")
	_require(not (ok and finished <= _stopped), "a call that was stopped succeeded")


func _require(holds: bool, fault: String):
	if _is_calling or not Thread.is_main_thread():
		faults.append("a signal came inside a call, or on another thread")
	if not holds:
		faults.append(fault)
