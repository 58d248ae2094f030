extends "network_case.gd"
## The renderer as other drivers and versions of Godot present it. test_other_drivers.py edits
## the addon, so that each fault comes while the Engine has metadata of its name.

const RendererShader := preload("res://addons/kompute/executors/renderer/shader.gd")
const Subject := preload("churn_subject.gd")


func test_no_timestamps():
	Engine.set_meta("no_timestamps", true)
	model.device = "renderer"
	model.solver = "gd"
	model.iterations = 20
	var taken := []
	for budget in [500.0, 500.0, 0.001]:
		var began := Engine.get_process_frames()
		model.gpu_budget_ms = budget
		await fit.callv(clouds(300))
		taken.append(Engine.get_process_frames() - began)
	check(taken[2] > model.iterations and taken[2] > taken[1], taken)
	var local: RefCounted = load(SERVICE).shared().executors.renderer()._local
	check(not local._has_timestamps, "it has noticed")
	check(local.scale != local.SOFTWARE_SCALE, "its waits have corrected the baked costs")
	check(model.get_device_time_ms() > 0.0, "they stand in for the device's time")


func test_faults():
	device = "renderer"
	for item in [
		["wrong_push_size", "dropped some of the work.*push constant"],
		["silent_drop", "nothing came of it.*driver dropped"],
		["refusal", "refused the kernel network/.*Godot says: .+"],
	]:
		renew()
		# Kernels are kept, so each turn needs some of its own.
		network.model = Layers.mlp([2, 3 + item[0].length(), 2])
		Engine.set_meta(item[0], true)
		await check_refused(CORNERS, PARITY, item[1])
		check(network.model.content.is_empty(), "nothing counts as learned")
		if item[0] != "silent_drop":
			check_equal(await network.predict_async(CORNERS), PackedFloat32Array())
			check_logged(network, item[1])
		if item[0] != "refusal":
			model.device = device
			await check_training_fails(ROWS, LABELS, item[1])
			await _check_a_brain_fails(item[1])
		Engine.remove_meta(item[0])
		await frames(1)
	await fit()


func test_the_fused_kernel():
	device = "renderer"
	var histories := []
	for fault in ["usual", "as_on_a_gpu", "refusal_of_fused"]:
		Engine.set_meta(fault, true)
		renew()
		network.epochs = 5
		network.batch_size = 64 if fault != "refusal_of_fused" else 32
		await learn()
		check_equal("fused" in network.get_device_reason(), fault == "as_on_a_gpu")
		histories.append(network.get_loss_history())
		check_close(histories[-1], histories[0])
		await frames(1)


func test_push_constants_get_the_padding_that_a_godot_wants():
	check_equal([4, 16, 44].map(RendererShader.push_size.bind(0x040603)), [16, 16, 48])
	check_equal([4, 16, 44].map(RendererShader.push_size.bind(0x040700)), [4, 16, 44])


func _check_a_brain_fails(pattern: String):
	var brain: Node = Subject.new("brain", device, RandomNumberGenerator.new()).node
	brain.failed.connect(func(message): print("EXPECTED ", message))
	add_child(brain)
	await brain.failed
	check_logged(brain, pattern)
	await frames(2)
	brain.free()
