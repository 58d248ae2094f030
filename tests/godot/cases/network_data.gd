extends "network_case.gd"
## Models, data sets and the plot, and what KomputeNetwork does with odd input.
## The `alone_` cases use no network, and run without Python.

const DatasetFile := preload("res://addons/kompute/files/dataset_file.gd")
const Plot := preload("res://addons/kompute/nodes/loss_plot.gd")


func test_without_python():
	await run_all("alone_")
	check(not get_tree().has_meta(&"_kompute_service"), "nothing asked for Python")
	await check_refused(CORNERS, PARITY, "Python")


func that_rows_come_in_any_shape():
	var one := network.predict(PackedFloat32Array([1, 2]))
	check_equal(one.size(), 3)
	for row in [[1, 2], [[true, 2.0]], Vector2(1, 2), [Vector2i(1, 2)], PackedInt64Array([1, 2])]:
		check_equal(network.predict(row), one)
	check_close(network.predict(PackedVector2Array([Vector2(1, 2), Vector2(1, 2)])), one + one)
	var rows := PackedFloat32Array([1, 2])
	var answer := network.predict_async(rows)
	rows[0] = 7.0
	check_equal(await answer, one)
	check_close(network.predict([Vector2(1, 2), Vector2(1, 2)]), one + one)
	var mixed := Dataset.new()
	mixed.add([Vector2(1, 2), 3, Vector3i(4, 5, 6)], 0)
	check_equal(mixed.get_row(0), PackedFloat32Array([1, 2, 3, 4, 5, 6]))
	check_equal(network.run({"x": [1, 2]}).values(), [one])
	check_equal((await network.run_async({&"x": [1, 2]})).values(), [one])


func that_repeated_predictions_follow_the_model():
	var row := PackedFloat32Array([1, 2])
	var first := network.predict(row)
	check_equal(network.predict(row), first)
	await learn()
	check(network.predict(row) != first, "it has learned")
	check_equal(network.predict(row), network.predict([1, 2]))
	network.load_model("res://from_python.kpmodel")
	check_equal(network.predict(row), PackedFloat32Array([4, 3]))
	network.device = "tpu"
	check_equal(network.predict(row), PackedFloat32Array())
	check_logged(network, "tpu")


func that_bad_rows_are_refused():
	network.predict([0, 0])
	for item in [
		[[1, 2, 3, 4], "4 values, but 2"],
		[PackedFloat32Array([1, 2, 3]), "whole rows of 2"],
		[PackedFloat32Array(), "empty"],
		[[[1, 2], [3]], "ragged"],
		[[1, "2"], "String"],
		[[1, NAN], "NaN"],
		[null, "Nil"],
	]:
		check_equal(network.predict(item[0]), PackedFloat32Array())
		check_logged(network, item[1])
		check_equal(await network.predict_async(item[0]), PackedFloat32Array())
		check_logged(network, item[1])
	check_equal(network.run({"obs": [1, 2]}), {})
	check_logged(network, "obs.*x")


func that_bad_training_loses_nothing():
	await learn()
	var before := network.predict(CORNERS)
	await check_refused(CORNERS, [0, 1], "4 rows but 2 targets")
	await check_refused(CORNERS, null, "targets are of type Nil")
	await check_refused(CORNERS, [0, 1, 2, 3], "label 3")
	await check_refused(CORNERS, ["a", "b", "a", "b"], '"b" is one too many')
	await check_refused(CORNERS, ["a", 1, 2, 3], "Label 1")
	await check_refused([[0, INF]], [0], "infinity")
	await check_refused(Dataset.new(), null, "empty")
	var wide := Dataset.new()
	wide.add([1, 2, 3], 0)
	await check_refused(wide, null, "3 values.*\\[2\\]")
	await check_refused(wide, [0], "its own targets")
	var odd := {"loss": "l7", "optimizer": "lion", "epochs": -1, "patience": 3, "device": "tpu"}
	odd.merge({"gpu_budget_ms": 0.0, "learning_rate": -1.0, "batch_size": 0})
	for key in odd:
		var usual = network.get(key)
		network.set(key, odd[key])
		await check_refused(CORNERS, PARITY, key)
		network.set(key, usual)
	check_equal(network.predict(CORNERS), before)
	check_equal(network.get_labels(), PackedStringArray(["same", "other"]))


func that_bad_models_are_explained():
	var flat := Layers.mlp([2, 4]).add_layer("conv2d")
	for item in [
		[null, "no model"],
		[Layers.new(), "no layers"],
		[Layers.new().add_layer("relu"), "input_shape"],
		[Layers.mlp([2, 4, 2], "rleu"), "Layer 1 .*rleu.*relu"],
		[Layers.mlp([2]).add_layer("linear", {"size": 3}), 'no setting "size".*units'],
		[Layers.mlp([2, 0]), "Layer 0 \\(linear"],
		[flat, "conv2d.*\\(batch, 4\\)"],
	]:
		network.model = item[0]
		await check_refused(CORNERS, PARITY, item[1])
		check_equal(network.predict([0, 0]), PackedFloat32Array())
		check_logged(network, item[1])
		check_equal(await network.prepare_async(), false)
		check(network.save_model("user://never.kpmodel") != OK, "there is nothing to save")
		check(item[0] == flat or "linear" in item[1] or _warns(item[1]), "the editor warns")
	check(not FileAccess.file_exists("user://never.kpmodel"), "no file is left")


func _warns(pattern: String) -> bool:
	var warnings := " ".join(network._get_configuration_warnings())
	return RegEx.create_from_string(pattern).search(warnings) != null


func that_every_kind_of_layer_trains():
	var made := Layers.new()
	made.input_shape = [1, 6, 6]
	for kind in ["conv2d", "upsample", "max_pool2d", "avg_pool2d", "flatten"]:
		made.add_layer(kind)
	var used := made.layers.map(func(layer): return layer.kind) + ["embedding"]
	# These need rows of steps, which sequences.gd gives them.
	used += ["gru", "lstm", "conv1d"]
	for kind in Layers.LAYER_KINDS:
		if kind not in used:
			made.add_layer(kind)
	network.model = made.add_layer("linear", {"units": 2.0})
	network.epochs = 1
	await learn([range(36)], ["a"])
	check_equal(made.get_inputs(), {"x": [-1, 1, 6, 6]})
	check_equal(made.get_outputs().values(), [[-1, 2]])
	check_equal(made.get_layer_summaries().size(), Layers.LAYER_KINDS.size() - 3)
	network.model = Layers.mlp([1]).add_layer("embedding").add_layer("flatten")
	await learn([3], [range(8)])
	check_equal(network.model.get_parameter_count(), 16 * 8)


func that_files_cross_to_python_and_back():
	check_equal(network.load_model("res://from_python.kpmodel"), OK)
	check_equal(network.predict_classes([[0, 0], [4, 4]]), PackedStringArray(["low", "high"]))
	var before := network.predict(CORNERS)
	for item in [["logistic", "not a network"], ["flipped", "checksum"], ["missing", "open"]]:
		check(network.load_model("res://%s.kpmodel" % item[0]) != OK, item[0])
		check_logged(network, item[1])
	check_equal(network.predict(CORNERS), before)
	network.model = Layers.mlp([2, 16, 2], "tanh")
	await learn()
	check_equal(network.model.save_file("res://from_godot.kpmodel"), OK)
	check(network.save_model("user://no/folder.kpmodel") != OK, "a missing folder is refused")
	check_logged(network, "folder does not exist")
	var dataset := Dataset.new()
	dataset.add_batch(CORNERS, PARITY)
	dataset.add([2, 2], 'é "\t\u000b\u0001')
	check_equal(dataset.save_file("res://from_godot.kpdata"), OK)


func that_the_plot_follows_its_source():
	var plot := Plot.new()
	plot.source = network
	add_child(plot)
	await learn()
	check_equal(plot.get_points()[-1], Vector2(60, network.get_loss_history()[-1]))
	await learn_forever()
	check_equal(plot.get_points().size(), 1)
	plot.free()


func alone_a_plot_shows_the_scores_of_a_run():
	var plot := Plot.new()
	var run: Node = load("res://addons/kompute/nodes/training_run.gd").new()
	plot.source = run
	run.progress.emit(100)
	run.evaluated.emit(3.0)
	run.evaluated.emit(5.0)
	check_equal(plot.get_points(), PackedVector2Array([Vector2(1, 3), Vector2(2, 5)]))
	plot.free()
	run.free()


func alone_a_long_plot_stays_small():
	var plot := Plot.new()
	for step in 10_000:
		plot.add_value(NAN if step == 5 else -2.0)
	check(plot.get_points().size() <= 256, plot.get_points().size())
	check(plot.get_points()[-1].x > 9900 and plot.get_points()[0].y == -2.0, "it spans the run")
	plot.free()


func alone_a_data_set_holds_samples():
	var dataset := Dataset.new()
	dataset.capacity = 3
	dataset.add(PackedVector2Array([Vector2(1, 2), Vector2(3, 4)]), Vector2(5, 6))
	dataset.add_batch(PackedFloat32Array(range(8)), PackedFloat32Array(range(4)))
	check_equal(dataset.get_row(0), PackedFloat32Array([1, 2, 3, 4]))
	check_equal(dataset.get_target(-1), PackedFloat32Array([2, 3]))
	check(dataset.add([1, 2, 3, 4], [0, 0]) != OK, "it is full")
	check_logged(dataset, "3 of 3")
	dataset.capacity = 2
	check_logged(dataset, "too small")
	dataset.ring = true
	for item in [
		[[1, 2], [0, 0], "2 values.*4"],
		[[1, 2, 3, NAN], [0, 0], "Value 3 of the rows is nan"],
		[[1, 2, 3, 4], [0, 1e39], "targets is inf"],
		[[1, 2, 3, 4], 0, "targets have 1"],
		[[1, 2, 3, 4], "label", "all strings or all numbers"],
		[[1, 2, 3, 4], null, "Nil"],
		[[], 0, "empty"],
	]:
		check(dataset.add(item[0], item[1]) != OK, item)
		check_logged(dataset, item[2])
	check_equal(dataset.get_row(3), PackedFloat32Array())
	check_logged(dataset, "no sample 3")
	for turn in 11:
		dataset.add([turn, 0, 0, 0], [turn, 1])
		check_equal([dataset.size(), dataset.get_row(-1)[0]], [3, float(turn)])
	dataset.save_file("user://ring.kpdata")
	var again := Dataset.new()
	check_equal(again.load_file("user://ring.kpdata"), OK)
	check_equal([again.size(), again.capacity, again.ring], [3, 3, true])
	check_equal(again.get_target(0), PackedFloat32Array([8, 1]))
	dataset.clear()
	dataset.save_file("user://ring.kpdata")
	check_equal([again.load_file("user://ring.kpdata"), again.size()], [OK, 0])
	check_equal(again.add(7, "any"), OK)


func alone_copies_and_resource_files_have_the_samples():
	var dataset := Dataset.new()
	dataset.capacity = 7
	dataset.add([12345], "rich")
	var copies := [dataset.duplicate(), dataset.duplicate(true)]
	for path in ["user://dataset.tres", "user://dataset.res"]:
		check_equal(ResourceSaver.save(dataset, path), OK)
		copies.append(ResourceLoader.load(path, "", ResourceLoader.CACHE_MODE_IGNORE))
	dataset.add([0], "poor")
	for copy in copies:
		check_equal([copy.capacity, copy.size()], [7, 1])
		check_equal([copy.get_row(0), copy.get_target(0)], [PackedFloat32Array([12345]), "rich"])


func alone_the_stored_data_set_opens_and_damage_is_refused():
	var dataset := Dataset.new()
	check_equal(dataset.load_file("res://dataset-v1.kpdata"), OK)
	check_equal([dataset.size(), dataset.count_label("other")], [5, 2])
	check_equal([dataset.get_row(1), dataset.get_target(1)], [PackedFloat32Array([0, 1]), "other"])
	var whole := FileAccess.get_file_as_bytes("res://dataset-v1.kpdata")
	var samples := DatasetFile.pack(DatasetFile.unpack(whole, "it").value)
	for index in whole.size():
		var flipped := whole.duplicate()
		flipped[index] ^= 0x11
		for content in [whole.slice(0, index), flipped]:
			var found := DatasetFile.unpack(content, "it")
			check(found.failed or DatasetFile.pack(found.value) == samples, index)
	for item in [["newer.kpdata", "version 2"], ["logistic.kpmodel", "not a .kpdata"]]:
		check(dataset.load_file("res://" + item[0]) != OK, item[0])
		check_logged(dataset, item[1])
	check_equal(dataset.size(), 5)


func alone_the_inspector_edits_layers():
	var made := Layers.new()
	made.set("layer_count", 2)
	made.set("layer_0/units", 5)
	made.set("layer_1/kind", "dropout")
	check_equal(made.get("layer_1/rate"), 0.5)
	check(made.get_property_list().any(func(item): return item.name == "layer_1/rate"), "listed")
	made.content = FileAccess.get_file_as_bytes("res://from_python.kpmodel")
	ResourceSaver.save(made, "user://model.tres")
	for copy in [load("user://model.tres"), made.duplicate()]:
		check_equal(copy.layers, [{"kind": "linear", "units": 5}, {"kind": "dropout"}])
		check_equal(copy.get_labels(), PackedStringArray(["low", "high"]))
	made.set("layer_0/units", 6)
	check(made.content.is_empty(), "other layers need other weights")
