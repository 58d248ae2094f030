extends "keeping_case.gd"
## A model holds what was learned, and `finished` belongs to the latest training.
## The `drawing_` cases run only on the renderer.

const Agent := preload("res://addons/kompute/nodes/agent.gd")
const Brain := preload("res://addons/kompute/nodes/brain.gd")
const Compute := preload("res://addons/kompute/nodes/shader.gd")
const Vision := preload("res://addons/kompute/nodes/vision.gd")
const DOUBLING := """#version 450
layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer B { float a[]; };
void main() { a[0] *= 2.0; }
"""


class Walker:
	extends Agent

	func _observe() -> Variant:
		return PackedFloat32Array([randf()])

	func _act(row: PackedFloat32Array) -> void:
		add_reward(row[0])


func test_on(chosen: String, pattern: String):
	device = chosen
	# No node has been used yet, so these calls wait for the host to compile.
	renew()
	await that_finished_is_the_latest_trainings()
	await frames(1)
	await run_all(pattern)


func that_each_way_of_reading_a_model_gives_the_latest_weights():
	var layers := network.model
	var start := live_height(network)
	climb(network)
	var epochs := 0
	for way: Callable in [_read, _duplicated, _saved, _as_resource]:
		epochs = await beyond(network, epochs + 3)
		var found: float = way.call(layers)
		check_height(found, start + epochs, live_height(network), way.get_method())
	check_equal(layers.get_parameter_count(), 2)
	check(network.is_training(), "it still trains")


func that_a_model_outlasts_its_training_and_its_node():
	for stop in ["cancel", "free", "queue_free"]:
		renew()
		var layers := network.model
		var start := live_height(network)
		climb(network)
		var epochs := await beyond(network, 3)
		await frames(1)
		network.call(stop)
		await frames(int(stop == "queue_free"))
		var kept := _saved(layers)
		check_height(kept, start + epochs, INF, stop)
		await frames(3)
		check_equal(_read(layers), kept)


func that_nodes_share_a_model_while_it_trains_and_a_copy_stays():
	var other := climber(Network.new(), network.model)
	add_child(other)
	var start := live_height(other)
	climb(network)
	var epochs := await beyond(network, 3)
	var copy: Layers = network.model.duplicate()
	var copied := _read(copy)
	epochs = await beyond(network, ceili(copied - start) + 3)
	check_height(live_height(other), start + epochs, INF, "the other node")
	check_equal(_read(copy), copied)
	other.free()


func that_a_cleared_model_is_beyond_the_reach_of_its_training():
	climb(network)
	await beyond(network, 0)
	network.model.clear_weights()
	check(not await network.finished, "it is cancelled")
	await frames(3)
	check_equal(network.model.content, PackedByteArray())


func that_a_files_weights_outlast_a_new_seed():
	check_equal(network.save_model("user://seeded.kpmodel"), OK)
	check_equal(network.load_model("user://seeded.kpmodel"), OK)
	network.model.seed = 7
	check_equal(_read(network.model), height_at("user://seeded.kpmodel"))


func that_a_property_can_be_given_its_value():
	await _check_properties_of(network)


func that_a_change_inside_the_layers_counts_once_they_are_assigned():
	climb(network, 2)
	await network.finished
	var trained := network.model.content
	network.model.layers[0].units = 3
	network.model.seed = network.model.seed
	check_equal(network.model.content, trained)
	network.model.layers = network.model.layers
	check_equal(network.predict(ROW).size(), 3)


func that_finished_is_the_latest_trainings():
	var heard := []
	climb(network)
	_listen(network, heard)
	climb(network)
	climb(network, 5)
	check(await network.finished, "the latest succeeds")
	check_equal(network.get_loss_history().size(), 5)
	check_equal(heard, [false])
	check_equal(events, [false, false, "trained", true])


func that_finished_is_the_latest_for_logistic_regression():
	model.device = device
	model.train(ROWS, LABELS)
	model.train(ROWS, ["a", "a", "a", "b", "b", "b"])
	check(await model.finished, "the latest succeeds")
	check_equal(model.predict([[4, 4]]), PackedStringArray(["b"]))


func that_a_training_begun_by_a_handler_is_the_one_awaited():
	climb(network, 1)
	await network.trained
	climb(network, 4)
	check(await network.finished, "it succeeds")
	check_equal(network.get_loss_history().size(), 4)


func that_no_await_hangs():
	for stop in ["cancel", "free"]:
		var heard := []
		for turn in 3:
			climb(network)
			_listen(network, heard)
		network.call(stop)
		await frames(3)
		check_equal(heard, [false, false, false])


func that_a_brains_model_is_up_to_date():
	var brain := Brain.new()
	brain.observations = ["place"]
	brain.actions = ["move"]
	brain.hidden_layers = [4]
	brain.rollout = 16
	brain.epochs = 1
	brain.decision_interval = 1
	brain.gpu_budget_ms = 100.0
	brain.device = device
	add_child(brain)
	for index in 8:
		brain.add_child(Walker.new())
	await brain.progress
	var kept := brain.model
	var copy: Layers = kept.duplicate()
	var first := copy.content
	check(not first.is_empty(), "it has a model from the first update")
	for update in 2:
		await brain.progress
	check(brain.model == kept and kept.content != first, "the same model learns on")
	await frames(1)
	brain.cancel()
	check_equal(brain.save_model("user://brain.kpmodel"), OK)
	brain.free()
	check_equal(kept.content, FileAccess.get_file_as_bytes("user://brain.kpmodel"))
	check_equal(copy.content, first)


func drawing_vision_keeps_what_it_paints():
	var layers := Layers.mlp([2, 3])
	var vision := Vision.new()
	vision.model = layers
	vision.source = ImageTexture.create_from_image(Image.create(4, 4, false, Image.FORMAT_RGB8))
	vision.resolution = Vector2i(4, 4)
	vision.epochs = 0
	add_child(vision)
	vision.learn_to_paint()
	vision.epochs = 1
	vision.learn_to_paint()
	check(await vision.finished, "the latest succeeds")
	var first := layers.content
	vision.epochs = 0
	vision.learn_to_paint()
	await beyond(vision, 0)
	await frames(1)
	vision.free()
	check(first and layers.content and layers.content != first, "the model has the later weights")


func drawing_vision_can_be_given_its_values():
	var vision := climber(Vision.new(), Layers.mlp([1, 1]))
	add_child(vision)
	await _check_properties_of(vision)
	vision.queue_free()


func drawing_a_shader_can_be_given_its_values():
	var shader := Compute.new()
	shader.device = device
	shader.code = DOUBLING
	add_child(shader)
	shader.set_buffer(0, PackedFloat32Array([3]))
	var answer := shader.run_async(1)
	set_each_property_to_its_value(shader)
	check(await answer, "it runs")
	set_each_property_to_its_value(shader)
	check_equal(await shader.get_buffer_async(0), PackedFloat32Array([6]))
	shader.free()


func _check_properties_of(node: Network):
	var start := live_height(node)
	var epochs := 0
	climb(node)
	for turn in 3:
		set_each_property_to_its_value(node)
		set_each_property_to_its_value(node.model)
		check(node.is_training(), "it still trains")
		if node.is_training():
			epochs = await beyond(node, epochs)
	node.cancel()
	var kept := node.model.content
	var losses := node.get_loss_history()
	set_each_property_to_its_value(node)
	set_each_property_to_its_value(node.model)
	check_height(height_in(kept), start + epochs, INF, "the model")
	check_equal(node.model.content, kept)
	check_equal(node.get_loss_history(), losses)


func _listen(node: Node, heard: Array):
	heard.append(await node.finished)


func _read(layers: Layers) -> float:
	return height_in(layers.content)


func _duplicated(layers: Layers) -> float:
	return _read(layers.duplicate(true))


func _saved(layers: Layers) -> float:
	check_equal(layers.save_file("user://kept.kpmodel"), OK)
	return height_at("user://kept.kpmodel")


func _as_resource(layers: Layers) -> float:
	check_equal(ResourceSaver.save(layers, "user://kept.tres"), OK)
	return _read(ResourceLoader.load("user://kept.tres", "", ResourceLoader.CACHE_MODE_IGNORE))
