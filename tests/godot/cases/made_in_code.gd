extends Node
## A whole game, whose nodes are all made in code. test_first_export.py plays and exports it.

const SAVES := ["user://guard.kpmodel", "user://walker.kpmodel"]
const NODES := "res://addons/kompute/nodes/"


class Walker:
	extends "res://addons/kompute/nodes/agent.gd"

	var steps := 0

	func _observe() -> Variant:
		return [randf()]

	func _act(_row: PackedFloat32Array) -> void:
		steps += 1
		add_reward(get_action("side"))


func _ready():
	var unit := float(OS.get_cmdline_user_args()[0])
	print("METHOD ", RenderingServer.get_current_rendering_method())
	await predict()
	await guard(unit)
	await walk()
	get_tree().quit()


func add(kind: String) -> Node:
	var node: Node = load(NODES + kind + ".gd").new()
	node.gpu_budget_ms = 100.0
	add_child(node)
	return node


func predict():
	var network := add("network")
	network.model = load("res://double.onnx")
	print("DOUBLED ", await network.predict_async([1, 2]))


func guard(unit: float):
	var network := add("network")
	network.model = load(NODES + "model.gd").mlp([2, 8, 2])
	network.epochs = 30
	network.learning_rate = 0.05
	if FileAccess.file_exists(SAVES[0]):
		network.load_model(SAVES[0])
	network.train([[0, 0], [0, unit]], ["low", "high"])
	if await network.finished:
		print("GUARD ", network.predict_classes([[0, 0], [0, unit]]))
		network.save_model(SAVES[0])


func walk():
	var brain := add("brain")
	brain.observations = ["place"]
	brain.actions = ["side: 2 choices"]
	brain.hidden_layers = [8]
	brain.rollout = 16
	brain.batch_size = 16
	brain.decision_interval = 1
	if FileAccess.file_exists(SAVES[1]):
		await brain.load_model_async(SAVES[1])
	var walker := Walker.new()
	brain.add_child(walker)
	if await brain.prepare_async():
		var updates := []
		brain.progress.connect(func(update, _loss): updates.append(update))
		while walker.steps < 40 or (brain.is_training() and not updates):
			await get_tree().physics_frame
		print("WALKED, AND ", "LEARNED" if updates else "ONLY PLAYED")
		brain.save_model(SAVES[1])
