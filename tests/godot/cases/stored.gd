extends "network_case.gd"
## The files of tests/fixtures. values-v1.json has what they must give.

const Brain := preload("res://addons/kompute/nodes/brain.gd")
const Brains := preload("brain.gd")

var values: Dictionary = JSON.parse_string(
	FileAccess.get_file_as_string("res://fixtures/values-v1.json")
)


func test_predicting(chosen):
	device = chosen
	model.device = device
	for name in ["logistic", "binary"]:
		check_equal(model.load_model("res://fixtures/%s-v1.kpmodel" % name), OK)
		_check_outputs(name, model.predict_proba)
	check_equal(model.get_classes(), PackedInt32Array([-3, 7]))
	renew()
	for name in ["baked", "imported-dense"]:
		check_equal(network.load_model("res://fixtures/%s-v1.kpmodel" % name), OK)
		_check_outputs(name, network.predict)
	network.device = "auto"
	network.model = Layers.mlp([3, 2])
	_check_outputs("start", network.predict)
	var brain := _brain("play")
	brain.decide()
	var actions := PackedFloat32Array()
	for puppet in brain.get_children():
		actions.append_array(puppet.row)
	check_close(actions, values.predicted.policy.outputs)
	_check_descriptions()


func test_a_saved_scene_and_resource():
	var level: Node = load("res://fixtures/scene-v1.tscn").instantiate()
	add_child(level)
	network = level.get_node("Trained")
	check_equal(level.get_node("Plot").source, network)
	for stored in [network.model, load("res://fixtures/model-v1.tres")]:
		network.model = stored
		check_close(network.predict(values.saved.rows), values.saved.outputs)
		check_equal(network.predict_classes(values.saved.rows), PackedStringArray(PARITY))
		await learn(values.saved.rows, PARITY)
		check_equal(network.get_loss_history().size(), 3)
	check_equal(level.get_node("Untrained").loss, "huber")
	check_close(
		level.get_node("Untrained").predict(values.predicted.start.rows),
		values.predicted.start.outputs
	)
	model = level.get_node("Logistic")
	await fit(PackedFloat32Array([0, 0, 4, 4]), [0, 1])
	check_equal(model.get_loss_history().size(), 7)
	check_equal(level.get_node("Brain").get_agent_count(), 1)
	check(level.get_node("Brain").decide(), "the brain decides")
	check_equal(level.get_node("Vision").resolution, Vector2i(8, 4))
	var shader := level.get_node("Shader")
	shader.set_buffer(0, PackedFloat32Array([1]))
	check(shader.run(1) and shader.get_buffer(0)[0] == 2.0, "the shader runs")
	level.get_node("Summator").add(2)
	check_equal(level.get_node("Summator").get_total(), 2.0)
	check_equal(level.get_node("ModelML").get_params(), [])
	check_equal([level.get_meta("dataset").capacity, level.get_meta("dataset").ring], [7, true])


func test_training():
	device = "renderer"
	renew()
	network.load_model("res://fixtures/baked-v1.kpmodel")
	network.batch_size = 4
	network.learning_rate = 0.01
	network.epochs = 3
	await learn(_numbers())
	check_close(network.get_loss_history(), values.train.losses)


func test_everything():
	test_predicting("renderer")
	await test_training()
	model.solver = "gd"
	model.iterations = 4
	await fit(values.builtin.rows, values.builtin.labels)
	check_close(model.get_loss_history(), values.builtin.losses)
	var brain := _brain("imitate")
	brain.decide()
	while brain.get_device_used().is_empty():
		await frames(1)
	brain.get_child(0).is_demonstrator = true
	brain.decide()
	# There is at most one update a frame, so the first is always reported.
	var report: Array = await brain.progress
	check_close(report, [1, values.learn.losses[0]], 1e-3)


func _check_outputs(name: String, predict: Callable):
	check_close(predict.call(values.predicted[name].rows), values.predicted[name].outputs)


func _check_descriptions():
	var stored := Layers.new()
	for item in [["network", 2, 54], ["imported", 3, 69]]:
		check_equal(stored.load_file("res://fixtures/%s-v1.kpmodel" % item[0]), OK)
		check_equal(stored.get_inputs(), {"x": [-1, 1, 4, 4]})
		check_equal(
			[stored.get_outputs().y, stored.get_parameter_count()], [[-1, item[1]], item[2]]
		)
	var dataset := _numbers()
	check_equal([dataset.size(), dataset.capacity, dataset.ring], [8, 8, true])
	for index in 8:
		check_close(dataset.get_row(index), values.numbers.rows[index])
		check_close(dataset.get_target(index), values.numbers.targets[index])


func _numbers() -> Dataset:
	var dataset := Dataset.new()
	check_equal(dataset.load_file("res://fixtures/numbers-v1.kpdata"), OK)
	return dataset


func _brain(mode: String) -> Brain:
	var brain := Brain.new()
	var settings := {"mode": mode, "device": device, "decision_interval": 0, "gpu_budget_ms": 50.0}
	settings.merge({"rollout": 8, "batch_size": 4, "examples": 4})
	for key in settings:
		brain.set(key, settings[key])
	add_child(brain)
	check_equal(brain.load_model("res://fixtures/policy-v1.kpmodel"), OK)
	for index in 4:
		var puppet := Brains.Puppet.new()
		puppet.seen = values.predicted.policy.rows[index]
		puppet.shown = values.learn.shown
		brain.add_child(puppet)
	return brain
