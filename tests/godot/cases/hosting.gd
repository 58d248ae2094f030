extends "case.gd"
## The tests arrange each case's Python, driver or neighbours beforehand.


func test_training_works(device):
	model.device = device
	await fit()
	check(model.get_device_used().begins_with(device), model.get_device_used())
	check_equal(model.predict(ROWS), PackedInt32Array(LABELS))


func test_python_starts_on_first_use():
	await frames(5)
	check(not model.is_trained(), "asking does not start Python")
	check("libpython" not in _mapped_files(), "Python is not loaded yet")
	await fit()
	check("libpython" in _mapped_files(), "Python is loaded")


func test_start_fails(pattern):
	await check_training_fails(ROWS, LABELS, pattern + ".*kpcore godot install")
	check_equal(await model.predict_async(ROWS), PackedInt32Array())
	check_error("not trained")
	model.device = "cpu"
	check_equal(model.load_model("res://project.godot"), FAILED)
	check_error(pattern)
	check_equal(model.predict(ROWS), PackedInt32Array())
	check_error("not trained")


func test_mending_needs_no_restart():
	var config := "res://addons/kompute/python.cfg"
	DirAccess.rename_absolute(config, config + ".away")
	check_equal(model._get_configuration_warnings().size(), 1)
	await check_training_fails(ROWS, LABELS, "No Python is set up")
	DirAccess.rename_absolute(config + ".away", config)
	check_equal(model._get_configuration_warnings().size(), 0)
	await fit()


func test_quitting_while_python_starts():
	model.train(ROWS, LABELS)
	await frames(3)
	check(model.is_training(), "the game quits now")


func test_no_driver():
	model.device = "vulkan"
	await check_training_fails(ROWS, LABELS, "driver")
	model.device = "auto"
	await fit()
	check_equal(model.get_device_used(), "cpu")
	var devices: Array = await model.list_devices_async()
	check_equal(devices.map(func(device): return device.id), ["cpu"])


func test_a_smaller_budget_takes_more_frames():
	model.device = "vulkan"
	model.solver = "gd"
	model.iterations = 30
	var data := clouds(300)
	var slices := []
	for budget in [0.03, 500.0]:
		events.clear()
		model.gpu_budget_ms = 0.03
		model.train(data[0], data[1])
		await model.progress
		check(model.get_device_time_ms() > 0.0, "the device time is known")
		model.gpu_budget_ms = budget
		await model.finished
		slices.append(events.count("progress"))
	check(slices[0] > slices[1], slices)


func test_files_cross_to_python_and_back():
	check_equal(model.load_model("res://from_python.kpmodel"), OK)
	check_equal(model.predict([[0, 0], [5, 5]]), PackedStringArray(["low", "high"]))
	check_equal(model.load_model("res://wide_labels.kpmodel"), FAILED)
	check_error("does not fit a PackedInt32Array")
	model.solver = "gd"
	model.learning_rate = 0.05
	model.iterations = 17
	await fit()
	check_equal(model.save_model("res://from_godot.kpmodel"), OK)


func test_training_beside_the_renderer():
	check(RenderingServer.get_rendering_device() != null, "Godot draws with Vulkan")
	model.device = "vulkan"
	await train_forever(model)
	var drawn := Engine.get_frames_drawn()
	for report in 5:
		await model.progress
	check(Engine.get_frames_drawn() > drawn, "frames keep coming")
	check(model.get_device_used().begins_with("vulkan"), model.get_device_used())
	check_equal(model.predict(centres()), PackedInt32Array([0, 1, 2]))


func _mapped_files() -> String:
	var output := []
	OS.execute("cat", ["/proc/%d/maps" % OS.get_process_id()], output)
	return output[0]
