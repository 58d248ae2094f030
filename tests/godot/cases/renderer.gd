extends "network_case.gd"
## Baked plans on the renderer, and plain GDScript. test_renderer.py supplies the files.

const Slice := preload("res://addons/kompute/executors/renderer/slice.gd")

var given: Dictionary


func test_matching_kpcore(kinds):
	given = JSON.parse_string(FileAccess.get_file_as_string("res://given.json"))
	await _train_logistic_regressions()
	for kind in kinds.split(","):
		renew()
		network.device = "auto"
		check_equal(network.load_model("res://%s.kpmodel" % kind), OK)
		for key in given[kind].settings:
			network.set(key, given[kind].settings[key])
		await learn(_rows(kind), PackedFloat32Array(given[kind].targets))
		check_equal(network.get_device_used(), "renderer")
		check_close(network.get_loss_history(), given[kind].losses, 1e-3)
		check_equal(network.save_model("res://%s_from_godot.kpmodel" % kind), OK)
		network.device = "renderer"
		check_equal(network.load_model("res://%s_trained.kpmodel" % kind), OK)
		check_close(network.predict(_rows(kind)), given[kind].outputs)
		check_close(await network.predict_async(_rows(kind)), given[kind].outputs)
	await _check_an_imported_model()
	await _check_what_needs_python()


func test_plain_gdscript():
	given = JSON.parse_string(FileAccess.get_file_as_string("res://given.json"))
	check(RenderingServer.get_rendering_device() == null, "there is no device")
	model.feature_count = 5
	check_equal(model.load_model("res://logistic.kpmodel"), OK)
	check_close(model.predict_proba(_rows("dense")), given.chances)
	await check_training_fails(ROWS, LABELS, "No Python is set up.*no RenderingDevice")
	model.device = "renderer"
	await check_training_fails(ROWS, LABELS, 'device is "renderer", but.*no RenderingDevice')
	check_close(await model.predict_proba_async(_rows("dense")), given.chances)
	device = "auto"
	renew()
	check_equal(network.load_model("res://dense_trained.kpmodel"), OK)
	check_close(network.predict(_rows("dense")), given.dense.outputs)
	check_close(await network.predict_async(_rows("dense")), given.dense.outputs)
	check_equal(network.predict([0, 0, NAN, 0, 0]), PackedFloat32Array())
	check_logged(network, "Row 0, value 2 is NaN")
	await check_refused(_rows("dense"), given.dense.targets, "No Python.*no RenderingDevice")
	check_close(network.predict(_rows("dense")), given.dense.outputs)
	check_equal(network.load_model("res://imported.kpmodel"), OK)
	check_close(network.predict(_rows("dense")), given.imported.scores)
	await _check_an_imported_model()
	check_equal(network.load_model("res://seeing_trained.kpmodel"), OK)
	check_close(network.predict(_rows("seeing")), given.seeing.outputs)
	network.device = "renderer"
	check_equal(await network.predict_async(_rows("seeing")), PackedFloat32Array())
	check_logged(network, 'device is "renderer", but')


func test_a_stale_plan_is_refused_until_python_comes():
	var config := "res://addons/kompute/python.cfg"
	DirAccess.rename_absolute(config, config + ".away")
	model.device = "renderer"
	await check_training_fails(ROWS, LABELS, "builtin.kpplan.*plan format 7.*plays format 4.*Baking")
	device = "renderer"
	renew()
	network.load_model("res://stored.kpmodel")
	check(await network.prepare_async(), "it warms up")
	var on_gpu := network.predict([1, 2, 3])
	network.device = "auto"
	check_close(on_gpu, network.predict([1, 2, 3]))
	check_equal(on_gpu.size(), 2)
	DirAccess.rename_absolute(config + ".away", config)
	await fit()
	check_equal(model.get_device_used(), "renderer")
	await _check_moving_between_back_ends()
	await _check_the_budget()
	await _check_that_freed_nodes_free_their_buffers()
	await _check_a_hidden_window()


func test_many_turns_in_one_submission():
	device = "renderer"
	renew()
	await network.predict_async(CORNERS)
	var local: RefCounted = load(SERVICE).shared().executors.renderer()._local
	var slices := range(200).map(func(_index): return Slice.new())
	# The first holds the device up until the rest are waiting.
	var queued := Semaphore.new()
	slices[0].commands.append(func(_rd, _slice): queued.wait())
	for slice in slices:
		local.submit(slice)
	queued.post()
	for slice in slices:
		slice.progress.wait()
		check_equal(slice.error, "")


func test_many_nodes_train_at_once():
	device = "renderer"
	var outcomes := []
	for count in 200:
		var node := new_network()
		node.model = Layers.mlp([2, 2])
		node.epochs = 2
		add_child(node)
		node.finished.connect(outcomes.append)
		node.train(CORNERS, PARITY)
	while outcomes.size() < 200:
		await frames(1)
	check_equal(outcomes.count(true), 200)


func _rows(kind: String) -> PackedFloat32Array:
	return given[kind].rows


func _train_logistic_regressions():
	model.feature_count = 5
	model.gpu_budget_ms = 50.0
	await fit(_rows("dense"), given.dense.targets)
	check_equal(model.get_device_used(), "renderer")
	check("Python is not in use" in model.get_device_reason(), model.get_device_reason())
	model.save_model("res://many_from_godot.kpmodel")
	await fit(_rows("dense"), given.dense.targets.map(func(label): return "ü" if label else "a"))
	model.save_model("res://two_from_godot.kpmodel")
	model.solver = "gd"
	model.learning_rate = 1e-6
	model.iterations = 9
	model.l2 = 0.5
	await fit(_rows("dense"), given.dense.targets)
	model.save_model("res://gd_from_godot.kpmodel")
	model.device = "renderer"
	model.load_model("res://logistic.kpmodel")
	# More rows than one pass or one frame's transfer takes, right after a different model's.
	var rows := PackedFloat32Array()
	for turn in 100:
		rows.append_array(_rows("dense"))
	check_close((await model.predict_proba_async(rows)).slice(-270), given.chances)
	check_close(model.predict_proba(rows).slice(-270), given.chances)


func _check_an_imported_model():
	network.load_model("res://imported.kpmodel")
	check_close(await network.predict_async(_rows("dense")), given.imported.scores)
	var outputs: Dictionary = await network.run_async({"obs": _rows("dense"), "state": [7]})
	check_close(outputs.scores, given.imported.scores)
	check_equal(outputs.best, PackedInt64Array(given.imported.best))
	check_equal(outputs.state_out, PackedFloat32Array([7]))
	check_equal(await network.run_async({"sight": [1]}), {})
	check_logged(network, 'inputs are .*sight.*takes .*"obs", "state"')


func _check_what_needs_python():
	var devices: Array = await network.list_devices_async()
	check_equal(devices.map(func(item): return item.id), ["renderer"])
	network.load_model("res://seeing.kpmodel")
	network.normalize = false
	network.batch_size = 5
	await check_refused(_rows("seeing"), _rows("seeing").slice(0, 24), "batch_size 5.*needs Python")
	network.model = Layers.mlp([2, 7, 3])
	await check_refused(CORNERS, PARITY, "No plan is baked for this network's layers.*needs Python")
	model.feature_count = 1025
	var wide := PackedFloat32Array()
	wide.resize(2050)
	await check_training_fails(wide, [0, 1], "1025 features.*too many for the renderer")
	model.device = "vulkan"
	await check_training_fails(wide, [0, 1], "No Python is set up")
	model.feature_count = 5
	check_close(model.predict_proba(_rows("dense")), given.chances)


func _check_moving_between_back_ends():
	var before := model.predict_proba(ROWS)
	for next in ["cpu", "renderer"]:
		model.device = next
		await check_training_fails(ROWS, [1, 1, 1, 1, 1, 1], "one class")
		check_close(model.predict_proba(ROWS), before)
		await fit()
		check_equal(model.get_device_used(), next)


func _check_that_freed_nodes_free_their_buffers():
	var used := []
	for turn in 4:
		await frames(1)
		renew_model()
		model.device = "renderer"
		model.iterations = 2
		await fit()
		await model.predict_async(ROWS)
		await frames(6)
		var rd: RenderingDevice = load(SERVICE).shared().executors.renderer()._local.rd
		used.append(rd.get_memory_usage(RenderingDevice.MEMORY_BUFFERS))
	check_equal(used[3], used[1])
	await fit(centres(), [0, 1, 2])


func _check_the_budget():
	model.solver = "gd"
	model.iterations = 60
	var taken := 0
	# The first turn makes the pipelines. The second's budget leaves one dispatch a frame.
	for budget in [500.0, 0.001]:
		var began := Engine.get_process_frames()
		model.gpu_budget_ms = budget
		await fit.callv(clouds(300))
		taken = Engine.get_process_frames() - began
	check(taken >= model.iterations, taken)
	check(model.get_device_time_ms() > 0.0, "the device's time is measured")


func _check_a_hidden_window():
	RenderingServer.render_loop_enabled = false
	check_equal(await model.predict_async(centres()), PackedInt32Array([0, 1, 2]))
	RenderingServer.render_loop_enabled = true
