extends "case.gd"
## The rows, labels, settings and files that KomputeLogisticRegression takes, and those it refuses.


func test_every_shape_of_rows_gives_the_same_model():
	await fit()
	var wanted := model.predict_proba(ROWS)
	var flat := []
	for row in ROWS:
		flat.append_array(row)
	var vectors := ROWS.map(func(row): return Vector2(row[0], row[1]))
	var typed: Array[Vector2] = []
	typed.assign(vectors)
	model.feature_count = 2
	for rows in [
		ROWS.map(func(row): return PackedFloat32Array(row)),
		ROWS.map(func(row): return PackedFloat64Array(row)),
		ROWS.map(func(row): return PackedInt32Array(row)),
		ROWS.map(func(row): return Vector2i(row[0], row[1])),
		typed,
		PackedVector2Array(vectors),
		PackedFloat32Array(flat),
		PackedFloat64Array(flat),
		PackedInt64Array(flat),
		PackedByteArray(flat),
	]:
		await fit(rows)
		var found := model.predict_proba(rows)
		for index in wanted.size():
			check(absf(found[index] - wanted[index]) < 1e-4, rows)


func test_three_features_and_flags():
	var points := PackedVector3Array([Vector3(1, 1, -900), Vector3(1, 1, 900)])
	await fit(points, [3, -4])
	check_equal(model.predict([[true, true, 800], [1, 1, -800.0]]), PackedInt32Array([-4, 3]))


func test_every_kind_of_label():
	for labels in [
		[false, false, false, true, true, true],
		[0.0, 0.0, 0.0, 1.0, 1.0, 1.0],
		PackedInt32Array(LABELS),
		PackedInt64Array(LABELS),
		PackedByteArray(LABELS),
		PackedFloat32Array(LABELS),
	]:
		await fit(ROWS, labels)
		check_equal(model.predict(ROWS), PackedInt32Array(LABELS))
	var words := ["敵", "敵", &"敵", "", "", ""]
	for labels in [words, PackedStringArray(words)]:
		await fit(ROWS, labels)
		check_equal(model.predict(ROWS), PackedStringArray(words))
		check_equal(model.get_classes(), PackedStringArray(["", "敵"]))
	check_equal(model.predict([]), PackedStringArray())
	check_error("empty")


func test_data_may_change_once_train_returns():
	var nested := ROWS.map(func(row): return PackedFloat32Array(row))
	var labels := LABELS.duplicate()
	model.train(nested, labels)
	for row in nested:
		row.fill(NAN)
	labels.reverse()
	check(await model.finished, "nested rows were copied")
	check_equal(model.predict(ROWS), PackedInt32Array(LABELS))
	var data := clouds(300)
	model.train(data[0], data[1])
	data[0].fill(Vector2.INF)
	data[1].clear()
	check(await model.finished, "packed rows were copied")


func test_the_penalty_shrinks_confidence():
	model.l2 = 0.001
	await fit()
	var bold := model.predict_proba(ROWS)[0]
	model.l2 = 10.0
	await fit()
	check(model.predict_proba(ROWS)[0] < bold - 0.1, "a strong penalty is less sure")


func test_bad_training_data_loses_nothing():
	await fit()
	var before := model.predict_proba(ROWS)
	for bad in [
		[[[0, NAN], [1, 1]], [0, 1], "NaN"],
		[PackedVector2Array([Vector2.ZERO, Vector2.INF]), [0, 1], "infinit"],
		[[[0, 0], [1]], [0, 1], "ragged: row 1 has 1 features and row 0 has 2"],
		[[], [], "rows are empty"],
		[PackedVector2Array(), [], "rows are empty"],
		[[[], []], [0, 1], "Row 0 is empty"],
		[[[0, "1"], [1, 1]], [0, 1], "Row 0 holds a value of type String"],
		[[[0, 0], [1, null]], [0, 1], "Row 1 holds a value of type Nil"],
		[[1.0, 2.0], [0], "2 rows but 1 labels"],
		[null, LABELS, "rows are of type Nil"],
		[self, LABELS, "rows are of type Object"],
		[PackedFloat32Array([1, 2, 3, 4]), [0, 1], "Set feature_count"],
		[ROWS, [1, 1, 1, 1, 1, 1], "class"],
		[ROWS, [0, 1], "6.*2|2.*6"],
		[ROWS, [], "6.*0|0.*6"],
		[ROWS, "abcdef", "labels are of type String"],
		[ROWS, [0, 0, 0, 1, 1, "1"], "Label 5 is of type String"],
		[ROWS, ["a", "a", "a", "b", "b", 1], "Label 5 is of type int"],
		[ROWS, [0, 0, 0, 1, 1, 0.5], "Label 5 is 0.5"],
		[ROWS, [0, 0, 0, 1, 1, NAN], "Label 5 is nan"],
		[ROWS, [0, 0, 0, 1, 1, 1 << 40], "not a 32-bit integer"],
	]:
		await check_training_fails(bad[0], bad[1], bad[2])
		check_equal(model.predict_proba(ROWS), before)


func test_bad_settings_lose_nothing():
	await fit()
	var before := model.predict_proba(ROWS)
	for bad in [
		["device", "quantum"],
		["device", "vulkan:99"],
		["solver", "guess"],
		["iterations", -1],
		["learning_rate", NAN],
		["l2", -2.0],
		["gpu_budget_ms", 0.0],
		["gpu_budget_ms", NAN],
	]:
		var good: Variant = model.get(bad[0])
		model.set(bad[0], bad[1])
		await check_training_fails(ROWS, LABELS, bad[0])
		check_equal(model.predict_proba(ROWS), before)
		model.set(bad[0], good)


func test_bad_rows_for_prediction():
	await fit()
	model.feature_count = 2
	for bad in [
		[[[1, 2, 3]], "3.*2|2.*3"],
		[[[1, NAN]], "NaN"],
		[PackedFloat32Array([1, 2, 3]), "3 values do not make whole rows of 2"],
		["far", "rows are of type String"],
	]:
		check_equal(model.predict(bad[0]), PackedInt32Array())
		check_error(bad[1])
		check_equal(await model.failed, model.get_last_error())
		check_equal(model.predict_proba(bad[0]), PackedFloat32Array())
		check_equal(await model.predict_async(bad[0]), PackedInt32Array())
		await frames(1)
	check_equal(events.count("failed"), 12)
	check_equal(model.predict(ROWS), PackedInt32Array(LABELS))


func test_predicting_before_training():
	for frame in 5:
		check_equal(model.predict(ROWS), PackedInt32Array())
		await frames(1)
	check_error("not trained yet. Call train")
	check_equal(await model.predict_async(ROWS), PackedInt32Array())
	check_equal(model.predict_proba(ROWS), PackedFloat32Array())
	check_equal(model.save_model("user://none.kpmodel"), FAILED)
	check(not model.is_trained(), "there are no weights")
	await fit()
	check(model.is_trained(), "there are weights")


func test_saving_and_loading():
	await fit(ROWS, ["a", "a", "a", "ü", "ü", "ü"])
	for path in ["user://mödel.kpmodel", "res://model.kpmodel"]:
		check_equal(model.save_model(path), OK)
		var copy := Model.new()
		check_equal(copy.load_model(path), OK)
		check_equal(copy.predict(ROWS), model.predict(ROWS))
		check_equal(copy.predict_proba(ROWS), model.predict_proba(ROWS))
		copy.free()
	await train_forever(model)
	check_equal(model.load_model("res://model.kpmodel"), OK)
	check_equal(await model.finished, false)
	check_equal(model.get_classes(), PackedStringArray(["a", "ü"]))


func test_loading_from_a_pack():
	await fit()
	model.save_model("user://model.kpmodel")
	var packer := PCKPacker.new()
	packer.pck_start("user://models.pck")
	packer.add_file("res://packed/model.kpmodel", "user://model.kpmodel")
	packer.flush()
	ProjectSettings.load_resource_pack("user://models.pck")
	await fit(centres(), [4, 5, 6])
	check_equal(model.load_model("res://packed/model.kpmodel"), OK)
	check_equal(model.predict(ROWS), PackedInt32Array(LABELS))


func test_bad_files_lose_nothing():
	await fit()
	model.save_model("user://good.kpmodel")
	var good := FileAccess.get_file_as_bytes("user://good.kpmodel")
	await train_forever(model)
	for content in [PackedByteArray(), good.slice(0, -3), "no model at all".to_utf8_buffer()]:
		var file := FileAccess.open("user://bad.kpmodel", FileAccess.WRITE)
		file.store_buffer(content)
		file.close()
		check_equal(model.load_model("user://bad.kpmodel"), FAILED)
		check_error("Could not load user://bad.kpmodel.*damaged")
	check_equal(model.load_model("user://absent.kpmodel"), ERR_FILE_NOT_FOUND)
	check_error("user://absent.kpmodel: File not found")
	check_equal(model.save_model("user://no/such/folder.kpmodel"), FAILED)
	check_error("folder does not exist")
	await model.progress
	check_equal(model.predict(centres()), PackedInt32Array([0, 1, 2]))
