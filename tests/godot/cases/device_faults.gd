extends "network_case.gd"
## The GPU is reset, or runs out of memory, under each kind of node.
## The `slowly_` cases run only with --full.

const Subject := preload("churn_subject.gd")
const MESSAGES := {"lose": "DEVICE_LOST.*reset the GPU", "fill": "OUT_OF_DEVICE_MEMORY.*less data"}

var _fault: String


func test_all(fault: String, pattern: String):
	_fault = fault
	device = "vulkan"
	await _tell_driver("mend")
	await run_all(pattern)


func new_network() -> Network:
	var node := super()
	node.model = Layers.mlp([2, 3])
	return node


func that_a_network_fails_clearly_and_goes_on_from_its_last_weights():
	var untrained := network.predict(CORNERS)
	await learn_forever()
	await _tell_driver(_fault)
	await _until_ended(network)
	check_equal(events, ["failed", false])
	await _check_and_mend(network)
	check(not network.model.content.is_empty(), "the model has what was learned")
	var kept := network.predict(CORNERS)
	check(kept.size() == untrained.size() and kept != untrained, kept)

	await _tell_driver(_fault)
	# After a reset, a prediction opens a new device by itself.
	if _fault == "fill":
		check_equal(await network.predict_async(CORNERS), PackedFloat32Array())
		await _check_and_mend(network)
	check_close(network.predict(CORNERS), kept)
	network.epochs = 2
	await learn()
	check(network.get_device_used().begins_with("vulkan"), network.get_device_used())


func that_auto_goes_on_unharmed():
	network.device = "auto"
	await learn_forever()
	check(network.get_device_used().begins_with("vulkan"), network.get_device_used())
	# A GPU that was reset gets a second chance.
	while network.get_device_used() != "cpu" and network.is_training():
		await _tell_driver(_fault)
		check_equal(network.predict(CORNERS).size(), 12)
		await network.progress
	check("VK_ERROR" in network.get_device_reason(), network.get_device_reason())
	check_equal(events, [])
	await _tell_driver("mend")


func slowly_a_logistic_regression_keeps_the_weights_that_it_had():
	model.device = device
	await fit()
	await train_forever(model)
	await _tell_driver(_fault)
	await _until_ended(model)
	await _check_and_mend(model)
	check_equal(model.predict(ROWS), PackedInt32Array(LABELS))
	model.iterations = 3
	await fit()


func that_a_shader_names_the_buffers_that_are_gone():
	var shader: Node = Subject.new("shader", device, null).node
	add_child(shader)
	shader.code = Subject.SHADER.replace("sin(a[0])", "1")
	check(shader.run(1), "it runs")
	await _tell_driver(_fault)
	check(not shader.run(1), "it fails")
	await _check_and_mend(shader)
	if _fault == "lose":
		check_equal(await shader.get_buffer_async(0), PackedFloat32Array())
		check_logged(shader, "buffers \\[0\\] went with it.*set_buffer")
		shader.set_buffer(0, PackedFloat32Array([20001, 2, 3, 4]))
	check(shader.run(2), "it runs again")
	check_equal(shader.get_buffer(0), PackedFloat32Array([40001, 20002, 3, 4]))


func that_a_summator_keeps_its_total():
	var summator: Node = load(Subject.NODES % "summator").new()
	add_child(summator)
	summator.add(5)
	await _tell_driver(_fault)
	summator.add(100)
	await _check_and_mend(summator)
	summator.add(2)
	check_equal(summator.get_total(), 7.0)


func slowly_a_brain_has_its_agents_act_again():
	var brain: Node = Subject.new("brain", device, RandomNumberGenerator.new()).node
	# The device must not be taken from under a decision that is still running.
	brain.threaded = false
	brain.failed.connect(func(message): print("EXPECTED ", message))
	add_child(brain)
	await brain.progress
	brain.mode = "play"
	await brain.finished
	await _until_it_decides(brain)
	brain.decision_interval = 0
	await _tell_driver(_fault)
	brain.decision_interval = 1
	if _fault == "fill":
		await brain.failed
		await _check_and_mend(brain)
	await _until_it_decides(brain)
	if _fault == "lose":
		check(brain.get_last_error().is_empty(), "a decision is made again on a new device")
	brain.mode = "reinforce"
	await brain.progress
	brain.queue_free()


func _until_it_decides(brain: Node):
	var decisions: int = brain.get_decision_count()
	while brain.get_decision_count() == decisions:
		await frames(1)


func _until_ended(node: Node):
	while node.is_training():
		await frames(1)


func _check_and_mend(node: Node):
	check_logged(node, MESSAGES[_fault])
	await _tell_driver("mend")


# Between two frames, and so between two slices of training.
func _tell_driver(order: String):
	while load(SERVICE).shared().executors.gpu._running:
		OS.delay_msec(1)
	ask_python("faults." + order)
	await frames(1)
